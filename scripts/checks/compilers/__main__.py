"""Runs in a compiler's environment. `scripts/compile.py` starts it."""

import importlib
import sys
import tempfile

from scripts.checks.compilers.targets import Target

if __name__ == "__main__":
    task, chip, only = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        target = Target(chip, scratch)  # Before the task's module, which imports jax.
        sound = importlib.import_module(f"scripts.checks.compilers.{task}").run(target, only)
    sys.exit(0 if sound else 1)
