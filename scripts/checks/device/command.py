"""Check the library against float64 on a GPU, and time its kernels beside their peers.

It installs nothing, needs no network, and ends by its deadline. The exit status is 0 only if every
chosen row passed. docs/device.md has the details.
"""

import argparse
import importlib.metadata
import os
import re
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.checks.device import lanes, results, rows, schedule, tables
from scripts.environments import ROOT

_CLOSING_SECONDS = 8  # For ending processes that ignore a request to.
_MOST_JOBS = 12
_MOSAIC_GPU_JAX = (0, 11, 2)
_WGMMA_JAX = 0, 12


def main(arguments: Sequence[str] | None = None) -> int:
    started, parser = time.monotonic(), _parser()
    options = parser.parse_args(arguments)
    if min(options.jobs, options.row_seconds, options.seconds - _CLOSING_SECONDS) <= 0:
        parser.error(f"--jobs and --row-seconds must exceed 0, and --seconds {_CLOSING_SECONDS}")
    try:
        if options.table:
            print(tables.markdown(results.load(options.table)))
            return 0
        chosen = rows.choose(options.names, rehearsal() if options.rehearse else rows.Setup())
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if options.list:
        print(*(row.name for row in chosen), sep="\n")
        return 0

    path = options.out / "device.json"
    record = results.Results(path, [row.name for row in chosen], options.rehearse)
    deadline = started + options.seconds - _CLOSING_SECONDS
    run(chosen, record, deadline, options.row_seconds, options.jobs)
    statuses = record.statuses()
    print(f"\n{tables.markdown(results.load(path))}\n")
    summary = ", ".join(f"{count} {status}" for status, count in statuses.items())
    print(f"{summary}, in {time.monotonic() - started:.0f} s. Wrote {path}")
    return int(set(statuses) != {"passed"})


def run(
    chosen: Sequence[rows.Row],
    record: results.Results,
    deadline: float,
    row_seconds: float,
    jobs: int,
) -> None:
    """Checks for at most half of the time, then the timings alone, then any checks that remain."""
    platform = "cpu" if record.content["rehearsal"] else "gpu"
    if not _find_device(platform, record, min(deadline, time.monotonic() + row_seconds)):
        return
    checks: list[rows.Row] = [row for row in chosen if isinstance(row, rows.Check)]
    timings = [row for row in chosen if isinstance(row, rows.Timing)]

    def check(until: float) -> list[rows.Row]:
        checkers = [lanes.Checker(platform) for _ in range(jobs)]
        return schedule.run(checks, checkers, record.record, until, row_seconds)

    if timings:
        timer, halfway = lanes.Timer(platform), (time.monotonic() + deadline) / 2
        with ThreadPoolExecutor() as pool:
            pool.submit(timer.warm_up, min(halfway, time.monotonic() + row_seconds))
            checks = check(halfway)
        schedule.run(timings, [timer], record.record, deadline, row_seconds / 2)
    check(deadline)


def rehearsal() -> rows.Setup:
    """An older jax cannot interpret Mosaic GPU, so there the TPU's kernels or XLA stand in."""
    version = tuple(map(int, re.findall(r"\d+", importlib.metadata.version("jax"))))
    kernel = "mosaic_gpu" if version >= _MOSAIC_GPU_JAX else "mosaic_tpu"
    return rows.Setup(True, kernel, "mosaic_gpu" if version >= _WGMMA_JAX else "xla")


def _find_device(platform: str, record: results.Results, deadline: float) -> bool:
    checker = lanes.Checker(platform)
    probe = rows.Check("machine", "scripts.checks.device.parts.machine.describe", (platform,))
    found = checker.run(probe, deadline)
    checker.close()
    record.describe(found.get("machine", found))
    if found["status"] != "passed":
        print(found.get("log", ""), file=sys.stderr)
    return found["status"] == "passed"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add, default = parser.add_argument, " (default: %(default)s)"
    add("names", nargs="*", help="run the rows whose name holds one of these, such as kernels/")
    add("--out", type=Path, default=ROOT / "runs" / "device", help="the folder for device.json")
    add("--seconds", type=float, default=480, help="the deadline of the whole run" + default)
    add(
        "--row-seconds", type=float, default=180, help="that of a check, twice a timing's" + default
    )
    jobs = min(_MOST_JOBS, os.cpu_count() or 1)
    add("--jobs", type=int, default=jobs, help="checks that run side by side" + default)
    add("--rehearse", action="store_true", help="on the CPU: tiny shapes, interpreted kernels")
    add("--list", action="store_true", help="print the chosen rows' names, and run nothing")
    add("--table", type=Path, metavar="JSON", help="print an earlier run as Markdown")
    return parser
