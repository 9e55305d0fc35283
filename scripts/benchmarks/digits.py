"""Train on the digits with seeds 0 to 9, and print a Markdown table of every run."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from paddlejax.training.data import datasets


def validation_archive(path, seed):
    """The training digits split again, so that tuning never sees the held-out fifth."""
    train, validation = datasets.hold_out(datasets.for_training(None).train, seed)
    np.savez(
        path,
        x_train=train.pixels,
        y_train=train.labels,
        x_val=validation.pixels,
        y_val=validation.labels,
    )
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to paddlejax train.", allow_abbrev=False
    )
    parser.add_argument(
        "--validation", action="store_true", help="score a fifth of the training part"
    )
    parser.add_argument("--seeds", type=int, default=10, help="how many seeds, from 0")
    options, train_options = parser.parse_known_args()
    print("| Seed | Dense | Sparse | Averaged | Seconds |\n|---|---|---|---|---|")
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as out:
            data = [validation_archive(Path(out, "data.npz"), seed)] if options.validation else []
            command = [
                "paddlejax",
                "train",
                *data,
                "--out",
                out,
                "--seed",
                str(seed),
                *train_options,
            ]
            started = time.monotonic()
            run = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
            seconds = time.monotonic() - started
            if run.returncode:
                sys.exit(run.stderr)
            accuracy = json.loads(Path(out, "metrics.json").read_text())["accuracy"]
        scores = " | ".join("" if value is None else f"{value:.2%}" for value in accuracy.values())
        print(f"| {seed} | {scores} | {seconds:.0f} |", flush=True)
