"""Give published inference programs seeded weights, and compare paddlejax with live Paddle.

Outputs must agree within 1e-4 of the largest. So must the gradients of programs that are named
with --train, which Paddle can do only for PIR.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import environments

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="a folder or a tar file, with a folder each")
    parser.add_argument("--train", action="append", default=[], metavar="NAME")
    arguments = parser.parse_args()
    ours, theirs = environments.project("dev"), environments.peer("paddle")
    with tempfile.TemporaryDirectory() as folder:
        for python, module, *rest in [
            (ours, "seeding", arguments.programs.resolve(), *arguments.train),
            (theirs, "in_paddle", *arguments.train),
            (ours, "comparing"),
        ]:
            command = [python, "-m", f"scripts.checks.programs.{module}", folder, *rest]
            if subprocess.call(command, cwd=environments.ROOT):
                sys.exit(1)
