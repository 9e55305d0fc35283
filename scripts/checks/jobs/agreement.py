"""Take ten steps of ResNet-20, pruned at step 0, on several devices, and compare with one."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.support import processes
from tests.training.ten_steps import difference

TOLERANCE = 1e-4
JOBS = {"4 devices": (1, 4, False), "2 processes": (2, 1, False), "2 x 2, `--shard`": (2, 2, True)}


def state_after(
    folder: Path, batch_size: int, size: int, devices: int, shard: bool
) -> dict[str, np.ndarray]:
    layout = str(size * devices) + "-shard" * shard
    command = ["-m", "tests.training.ten_steps", folder, batch_size, layout]
    processes.run_job(command, size, devices=devices)  # A warm cache would hang a job.
    return dict(np.load(folder / f"{layout}.npz"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=64)
    batch_size = parser.parse_args().batch_size
    with tempfile.TemporaryDirectory() as folder:
        alone = state_after(Path(folder), batch_size, 1, 1, False)
        print("| Job | Largest difference from one device |\n|---|---|")
        differences = []
        for title, job in JOBS.items():
            differences.append(difference(state_after(Path(folder), batch_size, *job), alone))
            print(f"| {title} | {differences[-1]:.1e} |", flush=True)
    print("The masks are identical.")
    sys.exit(0 if np.max(differences) < TOLERANCE else f"That is more than {TOLERANCE}.")
