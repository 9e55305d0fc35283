"""Set up `.venv` and train a sparse, averaged ResNet-20 on the digits.

Arguments go to `paddlejax train`. Without `--out`, each run gets a new folder under `runs/`.
"""

import itertools
import subprocess
import sys
from pathlib import Path

import environments

if __name__ == "__main__":
    arguments = sys.argv[1:]
    if not any(argument.partition("=")[0] == "--out" for argument in arguments):
        folders = (Path("runs", str(number)) for number in itertools.count(1))
        arguments += ["--out", next(folder for folder in folders if not folder.exists())]
    sys.exit(
        subprocess.call([environments.project("train"), "-m", "paddlejax", "train", *arguments])
    )
