"""Peak memory of an epoch over 5,000 and 50,000 image files. Linux only.

The model has a single block, so that the data would dominate if it were held.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import processes
from tests.training import runs

SIDE = 48  # Too large for 5,000 images to be cached.


def linked_folder(root: Path, originals: list[Path], count: int) -> Path:
    for i in range(count):
        original = originals[i % len(originals)]
        (folder := root / original.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / f"{i:06}.png").hardlink_to(original)
    return root


def peak_bytes(data: Path, out: Path) -> int:
    train = [*runs.ONE_BLOCK, "paddlejax", "train", data, "--out", out, "--epochs", "1"]
    process = subprocess.Popen(
        [sys.executable, *train, "--augment", "crop"],
        env=processes.environment(),
        stdout=sys.stderr,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("Training failed.")
    return usage.ru_maxrss * 1024


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        originals = sorted(runs.make_folder(folder / "originals", 500, SIDE, 10).rglob("*.png"))
        print("| Images | Their pixels, MB | Peak memory, MB |\n|---|---|---|")
        for count in (5_000, 50_000):
            data = linked_folder(folder / f"data-{count}", originals, count)
            peak = peak_bytes(data, folder / f"run-{count}")
            print(f"| {count:,} | {count * SIDE**2 * 3 / 1e6:.0f} | {peak / 1e6:.0f} |", flush=True)
