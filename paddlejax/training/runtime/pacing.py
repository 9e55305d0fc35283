"""Deciding, alike in every process, when to save and when to stop."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

import jax
import numpy as np
from jax.sharding import Mesh

from paddlejax import distributed
from paddlejax._core.paths import PyTree

_LEAST_SECONDS = 10.0
_BYTES_PER_SECOND = 2e6  # A hundredth of what a modest disk takes.
_ARRAYS_PER_SECOND = 10  # A fiftieth of what Orbax takes, however small they are.
_SECONDS_PER_SECOND_WAITED = 50


class StopRequested(Exception):
    """A process of the job has received this signal."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


class Pacer:
    """A checkpoint is due every `every` steps, or else as often as costs little."""

    def __init__(self, mesh: Mesh | None, every: int | None, state: PyTree) -> None:
        self._mesh, self._every = mesh, every
        sizes = [leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state)]
        self._least_seconds = max(
            _LEAST_SECONDS, sum(sizes) / _BYTES_PER_SECOND, len(sizes) / _ARRAYS_PER_SECOND
        )
        self._due_at = time.monotonic() + self._least_seconds
        self._last_wait = 0.0
        self._signal = 0
        self._pending: jax.Array | None = None
        self._just_saved = False

    def poll(self, step: int, latest: jax.Array) -> bool:
        """Whether to save after this step. Raises `StopRequested` after a signal.

        `latest` is a result of the program that was started last.
        """
        number, is_time = self._agreed(latest, self._signal, time.monotonic() >= self._due_at)
        is_time, self._just_saved = is_time and not self._just_saved, False
        if number:
            raise StopRequested(number)
        return step % self._every == 0 if self._every else bool(is_time)

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        wait = time.monotonic() - started
        usual_wait, self._last_wait = min(wait, self._last_wait), wait  # One slow save says little.
        pause = max(self._least_seconds, _SECONDS_PER_SECOND_WAITED * usual_wait)
        self._due_at, self._just_saved = time.monotonic() + pause, True

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        def note(number: int, _: object) -> None:
            if number == self._signal == signal.SIGINT:
                raise KeyboardInterrupt
            self._signal = number

        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGTERM, signal.SIGINT) if is_main else ()
        earlier = {
            n: signal.signal(n, note) for n in numbers if signal.getsignal(n) != signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def _agreed(self, latest: jax.Array, *votes: int) -> list[int]:
        """The highest of each vote. Accelerators give the previous call's, so that none waits."""
        if self._mesh is None or jax.process_count() == 1:
            return list(votes)
        own = np.tile(np.array(votes, np.int32), (jax.local_device_count(), 1))
        everyone = distributed.shard_batch(own, self._mesh)
        if jax.default_backend() == "cpu":
            # Unlike an accelerator, a CPU has no stream to keep independent programs in order.
            latest.block_until_ready()
            return _highest(everyone).block_until_ready().tolist()
        earlier, self._pending = self._pending, _highest(everyone)
        return [0] * len(votes) if earlier is None else np.asarray(earlier).tolist()


@jax.jit
def _highest(votes: jax.Array) -> jax.Array:
    return votes.max(0)
