"""Time how long a checkpoint holds up ResNet-50's training step."""

import argparse
import statistics
import tempfile
import time

import jax
import numpy as np

from paddlejax import io
from paddlejax.training.classifier import Classifier
from paddlejax.training.recipe import Recipe
from paddlejax.training.settings import Settings
from paddlejax.training.step import Trainer

BATCH, SIDE, ROUNDS = 8, 224, 5

if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    classes = tuple(map(str, range(1000)))
    resnet = Classifier("resnet50", "float32", classes, (SIDE, SIDE, 3), (0, 255), (0,), (1,))
    trainer = Trainer(resnet, Recipe.of(Settings(batch_size=BATCH), 1_281_167))
    state = trainer.state_of(trainer.initial_model())
    batch = np.zeros((BATCH, SIDE, SIDE, 3), np.uint8), np.zeros(BATCH, np.int32)
    seconds: dict[str, list[float]] = {"step": [], "save": [], "write": []}
    with tempfile.TemporaryDirectory() as folder, io.Checkpoints(folder, keep=1) as checkpoints:
        for step in range(1 + ROUNDS):
            times = [time.perf_counter()]
            state, _ = jax.block_until_ready(trainer.step(state, *batch))
            times.append(time.perf_counter())
            checkpoints.save(step, state.to_checkpoint())
            times.append(time.perf_counter())
            checkpoints.wait()
            for part, spent in zip(
                seconds.values(), np.diff([*times, time.perf_counter()]), strict=True
            ):
                part.append(spent)
    median = {name: statistics.median(spent[1:]) for name, spent in seconds.items()}
    sizes = [leaf.nbytes for leaf in jax.tree.leaves(state)]
    print(
        f"{len(sizes)} arrays, {sum(sizes) / 1e6:.0f} MB. A step takes {median['step']:.2f} s. save"
        f" holds it up for {median['save']:.2f} s, then writes for {median['write']:.2f} s."
    )
