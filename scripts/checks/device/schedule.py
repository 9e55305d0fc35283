"""Which row runs when, so that a run ends on time whatever its rows do."""

import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from scripts.checks.device.rows import Row, group

Result = dict[str, Any]


class Lane(Protocol):
    """Runs one row at a time, and returns a `status` by the `time.monotonic()` it is given."""

    def run(self, row: Any, deadline: float) -> Result: ...

    def close(self) -> None: ...


def run(
    rows: Sequence[Row],
    lanes: Sequence[Lane],
    record: Callable[[str, Result], None],
    deadline: float,
    row_seconds: float,
) -> list[Row]:
    """Run the rows side by side, and close the lanes. Returns those that the deadline left.

    Where one row hangs, the rest of its group may too. So the lanes spread over the groups, and a
    group that has hung goes last.
    """
    waiting, interrupted, lock = list(rows), [], threading.Lock()
    hangs: Counter[str] = Counter()
    running: Counter[str] = Counter()

    def take() -> Row | None:
        with lock:
            if not waiting or time.monotonic() >= deadline:
                return None
            row = min(waiting, key=lambda row: (hangs[group(row)], running[group(row)]))
            running[group(row)] += 1
            waiting.remove(row)
            return row

    def serve(lane: Lane) -> None:
        while row := take():
            started = time.monotonic()
            try:
                result = lane.run(row, min(deadline, started + row_seconds))
            except Exception as error:
                result = {"status": "failed", "detail": repr(error), "log": traceback.format_exc()}
            if result["status"] == "hung" and started + row_seconds > deadline:
                result |= {"status": "not run", "detail": "the deadline stopped it"}
                interrupted.append(row)
            with lock:
                running[group(row)] -= 1
                hangs[group(row)] += result["status"] == "hung"
            record(row.name, result | {"elapsed": round(time.monotonic() - started, 1)})
        lane.close()

    with ThreadPoolExecutor(len(lanes)) as pool:
        try:
            list(pool.map(serve, lanes))
        except KeyboardInterrupt:
            waiting.clear()
            raise
    return waiting + interrupted
