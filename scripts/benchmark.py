"""Set up `.venv` and run a benchmark: `speed [TITLE]` or `digits`. Each has its own `--help`."""

import subprocess
import sys

import environments

if __name__ == "__main__":
    if sys.argv[1:2] not in (["speed"], ["digits"]):
        sys.exit(__doc__)
    command = [environments.project("train"), "-m", f"scripts.benchmarks.{sys.argv[1]}"]
    sys.exit(subprocess.call([*command, *sys.argv[2:]], cwd=environments.ROOT))
