"""Take models and a sparse run from live Paddle 2.6 and 3.3 to paddlejax and back, and have
transformers and timm open what `save_pretrained` writes.

Paddle 2.6 needs Python 3.11 or 3.12, for which it has wheels.
"""

import argparse
import subprocess
import sys
import tempfile

import environments

PEERS = "paddle2", "paddle", "torch"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="append", choices=PEERS, help="default: all")
    peers, ours = parser.parse_args().peer or PEERS, environments.project("dev")
    for peer in peers:
        theirs = environments.peer(peer)
        steps = [
            (theirs, "in_paddle", "leave"),
            (ours, "in_paddlejax"),
            (theirs, "in_paddle", "return"),
        ]
        with tempfile.TemporaryDirectory() as folder:
            for python, module, *arguments in (
                [(ours, "to_torch"), (theirs, "in_torch")] if peer == "torch" else steps
            ):
                command = [python, "-m", f"scripts.checks.round_trips.{module}", *arguments, folder]
                if subprocess.call(command, cwd=environments.ROOT):
                    sys.exit(1)
