"""Take models and a sparse run from live Paddle 2.6 and 3.3 to paddlejax, and back.

Run it with Python 3.11 or 3.12, for which Paddle 2.6 has wheels.
"""

import subprocess
import sys
import tempfile

import environments

if __name__ == "__main__":
    ours = environments.project("dev")
    for peer in ("paddle2", "paddle"):
        theirs = environments.peer(peer)
        with tempfile.TemporaryDirectory() as folder:
            for python, *module in [
                (theirs, "scripts.checks.round_trips.in_paddle", "leave"),
                (ours, "scripts.checks.round_trips.in_paddlejax"),
                (theirs, "scripts.checks.round_trips.in_paddle", "return"),
            ]:
                if subprocess.call([python, "-m", *module, folder], cwd=environments.ROOT):
                    sys.exit(1)
