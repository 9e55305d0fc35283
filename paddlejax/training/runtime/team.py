"""Keeping a job's processes in step, so that all go on or all stop with the same message."""

import atexit
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import jax

from paddlejax import distributed
from paddlejax.distributed import _internal as exchange
from paddlejax.training.runtime.errors import Stopped, UserError

_ERRORS = (UserError, OSError)


@contextlib.contextmanager
def joined(timeout: float) -> Iterator[None]:
    """Be part of the job, if there is one. Only its first process gives notes."""
    try:
        distributed.init_parallel_env(timeout=timeout)
    except (ValueError, RuntimeError) as error:
        raise UserError(str(error)) from error
    if jax.process_count() == 1:
        yield
        return
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # JAX has set a handler that only takes note.
    if jax.default_backend() == "cpu":
        # Only process 0 finds its programs there, and its cached step hangs beside a fresh one.
        jax.config.update("jax_enable_compilation_cache", False)
    if jax.process_index():
        logging.getLogger("paddlejax").setLevel(logging.ERROR)
    try:
        if len({len(jax.local_devices(rank)) for rank in range(jax.process_count())}) > 1:
            raise UserError("The job's processes must each have the same number of devices.")
        _connect_silently()
        yield
    except Stopped:
        raise
    except BaseException as error:
        if exchange.is_shared(error):
            raise
        # At exit JAX waits for the other processes, which are dead or waiting for this one.
        atexit.register(_exit_at_once, 2 if isinstance(error, _ERRORS) else 1)
        if "Gloo" in str(error):
            raise Stopped(
                "A process of the job was lost. Start the job again to resume.", 1
            ) from error
        raise


def _connect_silently() -> None:
    """Gloo greets on standard output, in every process, during the first exchange."""
    sys.stdout.flush()
    output = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
            exchange.gather(None)
    finally:
        os.dup2(output, 1)
        os.close(output)


def _exit_at_once(status: int) -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)


def fail(message: str) -> NoReturn:
    """End the job for a reason that every process has seen."""
    raise exchange.shared(UserError(message))


def everywhere() -> contextlib.AbstractContextManager[None]:
    """A block that every process runs. If it fails in one, it fails in all."""
    return exchange.failing_together(_ERRORS)


def on_first(action: Callable[[], Any]) -> Any:
    """The result in process 0, which alone runs the action, as JSON reads it back."""
    return exchange.on_first(action, _ERRORS)


def check_same(facts: Mapping[str, Any]) -> None:
    """Refuse a job whose processes were started differently."""
    first, *others = exchange.gather(facts)
    for rank, other in enumerate(others, 1):
        if names := [name for name in first if other.get(name) != first[name]]:
            fail(
                f"Processes 0 and {rank} differ in {', '.join(names)}. Start every process with"
                " the same command, on the same data."
            )
