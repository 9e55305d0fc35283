"""A lock on a folder, which the system releases when its holder dies."""

import contextlib
import os
import sys
import time
from pathlib import Path

LOCK_FILE = ".paddlejax.lock"


def try_lock(folder: Path) -> contextlib.ExitStack | None:
    """What holds the lock until it is closed, or None if another does."""
    path = folder / LOCK_FILE
    with contextlib.ExitStack() as held:
        descriptor = held.enter_context(path.open("ab")).fileno()
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # Closing is not enough if a forked worker has inherited the file.
                held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            if not os.path.samestat(os.fstat(descriptor), path.stat()):  # Its holder removed it.
                return None
        except (BlockingIOError, PermissionError, FileNotFoundError):
            return None
        except OSError:  # Some cluster file systems have no locks.
            pass
        return held.pop_all()


def lock(folder: Path) -> contextlib.ExitStack:
    """Wait for the lock."""
    while (held := try_lock(folder)) is None:
        time.sleep(0.01)
    return held
