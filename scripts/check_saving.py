"""Have live Paddle's predictor run inference models whose weights were changed and saved here."""

import subprocess
import sys
import tempfile

import environments

if __name__ == "__main__":
    ours, theirs = environments.project("dev"), environments.peer("paddle")
    with tempfile.TemporaryDirectory() as folder:
        for python, module in ((ours, "in_paddlejax"), (theirs, "in_paddle")):
            command = [python, "-m", f"scripts.checks.saving.{module}", folder]
            if subprocess.call(command, cwd=environments.ROOT):
                sys.exit(1)
