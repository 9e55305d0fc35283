"""Compile ResNet-50's step for simulated CPU devices, and count the bytes in its collectives."""

import argparse
import sys

import jax

from paddlejax.training.classifier import Classifier
from tests.support.collectives import count_step

COUNTS = (8, 64)
if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", max(COUNTS))
    classes = tuple(map(str, range(1000)))
    resnet = Classifier("resnet50", "float32", classes, (224, 224, 3), (0, 255), (0,), (1,))
    print("| Devices | State | All-reduce | All-gather | Others | Split weights |")
    print("|---|---|---|---|---|---|")
    strays = 0
    for shard in (False, True):
        for count in COUNTS:
            totals, split = count_step(resnet, jax.devices()[:count], shard)
            reduced, gathered = totals.pop("all-reduce"), totals.pop("all-gather", 0)
            sizes = " | ".join(f"{size:,}" for size in (reduced, gathered, totals.total(), split))
            print(f"| {count} | {'`--shard`' if shard else 'replicated'} | {sizes} |", flush=True)
            strays += gathered > split
    sys.exit("More than the split weights is gathered." if strays else 0)
