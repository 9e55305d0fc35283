"""SIGKILL a run of ResNet-20 at seeded random moments, and compare its end with one left alone."""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.support import processes
from tests.training import runs

OPTIONS = ["--batch-size", 8, "--augment", "crop", "--dtype", "bfloat16", "--checkpoint-every", 7]


def kill_early(command: list[object], seconds: float, size: int, cache: Path) -> None:
    """While the job starts, reads its checkpoint or compiles."""
    with processes.started(command, processes.job_variables(size), cache=cache):
        time.sleep(seconds)


def check(folder: Path, kills: int, size: int, chance: random.Random) -> bool:
    data, cache = runs.make_folder(folder / "data", 52), folder / "cache"
    whole, out = folder / "whole", folder / "killed"

    def command(out: Path) -> list[object]:
        return ["-m", "paddlejax", "train", data, "--out", out, "--epochs", 6 * kills, *OPTIONS]

    processes.run_job(command(whole), size, cache=cache)
    mid_save = 0
    for kill in range(kills):
        moment = chance.choices(["start", "steps", "save"], [1, 2, 3])[0]
        if moment == "start":
            kill_early(command(out), chance.uniform(0, 6), size, cache)
        else:
            delay = chance.uniform(0, 0.05 if moment == "save" else 0.15)
            where = {"mid_save": moment == "save", "delay": delay, "victim": kill % size}
            runs.kill_once(command(out), out, **where, size=size, cache=cache)
            mid_save += runs.is_saving(out)
        print(f"Kill {kill + 1}, during {moment}: step {runs.newest_step(out)} is safe", flush=True)
    processes.run_job(command(out), size, cache=cache)
    is_same = runs.outcome(out) == runs.outcome(whole)
    print(f"{mid_save} of {kills} kills left half a checkpoint. Bit-identical: {is_same}")
    return is_same and mid_save > 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--processes", type=int, default=1, help="they take turns to be killed")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        passed = check(Path(folder), options.kills, options.processes, random.Random(options.seed))
    sys.exit(0 if passed else 1)
