"""Check and time the library on a GPU within eight minutes, installing nothing. See `--help`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    from scripts.checks.device.command import main

    sys.exit(main())
