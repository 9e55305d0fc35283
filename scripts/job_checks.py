"""Check what docs/distributed.md claims: `agreement`, `kills`, `launcher`, `cost`, `stall`,
`memory` or `traffic`. Each has its own `--help`, sets up `.venv`, and talks over loopback only.
"""

import subprocess
import sys

import environments

CHECKS = ("agreement", "kills", "launcher", "cost", "stall", "memory", "traffic")

if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or [None]
    if name not in CHECKS:
        sys.exit(__doc__)
    command = [environments.project("train"), "-m", f"scripts.checks.jobs.{name}", *arguments]
    sys.exit(subprocess.call(command, cwd=environments.ROOT))
