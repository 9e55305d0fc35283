"""Take ten steps of ResNet-20, pruned at step 0, on several devices, and compare with one."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.support import processes
from tests.training.ten_steps import difference

TOLERANCE = 1e-4
JOBS = {"4 devices": (1, 4, ""), "2 processes": (2, 1, ""), "2 x 2, `--shard`": (2, 2, "shard")}


def state_after(folder, batch_size, size, devices, shard):
    command = ["-m", "tests.training.ten_steps", folder / "state.npz", batch_size, shard]
    processes.run_job(command, size, devices=devices, cache=folder / "cache")
    return dict(np.load(folder / "state.npz"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=64)
    batch_size = parser.parse_args().batch_size
    with tempfile.TemporaryDirectory() as folder:
        alone = state_after(Path(folder), batch_size, 1, 1, "")
        print("| Job | Largest difference from one device |\n|---|---|")
        differences = []
        for title, job in JOBS.items():
            differences.append(difference(state_after(Path(folder), batch_size, *job), alone))
            print(f"| {title} | {differences[-1]:.1e} |", flush=True)
    print("The masks are identical.")
    sys.exit(0 if np.max(differences) < TOLERANCE else f"That is more than {TOLERANCE}.")
