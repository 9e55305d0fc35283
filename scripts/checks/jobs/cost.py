"""Time the checkpoints of one `paddlejax train`, to which all arguments go.

Background time is counted in full, as if nothing ran beside it, so the share is an upper bound.
"""

import sys
import tempfile
import time
from contextlib import AbstractContextManager
from unittest import mock

from paddlejax.cli import main


def timed(owner: object, name: str, seconds: list[float]) -> AbstractContextManager[object]:
    function = getattr(owner, name)

    def wrapper(*arguments: object) -> None:
        started = time.perf_counter()
        function(*arguments)
        seconds.append(time.perf_counter() - started)

    return mock.patch.object(owner, name, wrapper)


if __name__ == "__main__":
    started = time.perf_counter()
    from paddlejax.io._checkpoints import files as checkpoint_files
    from paddlejax.training.results.progress import Keeper

    waits: list[float] = []
    writes: list[float] = []
    with (
        tempfile.TemporaryDirectory() as out,
        timed(Keeper, "save", waits),
        timed(checkpoint_files, "write", writes),
    ):
        if status := main(["train", "--out", out, *sys.argv[1:]]):
            sys.exit(status)
        total = time.perf_counter() - started
    print(
        f"{len(writes)} checkpoints in {total:.1f} s. Training waited {sum(waits):.2f} s, and"
        f" writing took {sum(writes):.2f} s beside it: {sum(waits + writes) / total:.1%} together."
    )
