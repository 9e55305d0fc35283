"""Train in two processes that Paddle's own launcher starts. Linux only.

The launcher looks up the host's address, so it runs in a network namespace with loopback alone.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import environments
from tests.support import processes
from tests.training import runs


def launch(paddle: str, folder: Path) -> bool:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This network namespace holds more than loopback.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    launcher = [paddle, "-m", "paddle.distributed.launch", "--nproc_per_node", "2"]
    train = [sys.executable, "-m", "paddlejax", "train", runs.make_folder(folder / "data", 52)]
    subprocess.run(
        [*launcher, *train, "--out", "run", "--epochs", "2"],
        cwd=folder,
        env=processes.environment(),
        check=True,
    )
    devices = json.loads((folder / "run/metrics.json").read_text())["devices"]
    wrote = ["Wrote" in (folder / f"log/workerlog.{rank}").read_text() for rank in (0, 1)]
    print(f"The run had {devices} devices. Results printed, by process: {wrote}")
    return (devices, wrote) == (2, [True, False])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paddle", help="the Python that has Paddle (default: set one up)")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        paddle = Path(options.paddle or environments.peer("paddle")).absolute()
        again = [
            sys.executable,
            "-m",
            "scripts.checks.jobs.launcher",
            "--inside",
            "--paddle",
            paddle,
        ]
        sys.exit(subprocess.call(["unshare", "--map-root-user", "--net", *again]))
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if launch(options.paddle, Path(folder)) else 1)
