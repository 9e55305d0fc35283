"""Damage inference models at random for some minutes, and open each under caps on memory and time.

It fails if any gives more than a clear refusal. Run it in the project's environment, on Linux, as
`python -m scripts.fuzz_programs`.
"""

import argparse
import collections
import itertools
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import jax.numpy as jnp

from tests.support.program_files import PUBLISHED, unpack_recorded
from tests.support.program_fuzzing import fuzz
from tests.support.recorded_programs import FORMATS, recorded

SECONDS_A_CASE = 10
BYTES = 1 << 30
MAX_SAMPLE_BYTES = 130_000


class TooSlow(BaseException):
    """Not an `Exception`, so that nothing takes it for a damaged file."""


def too_slow(*_: object) -> None:
    raise TooSlow(f"over {SECONDS_A_CASE} seconds of CPU time")


def cap_memory() -> None:
    """JAX's threads have reserved their memory by now, so the cap is on what comes after."""
    jnp.zeros(1).block_until_ready()
    pages = int(Path("/proc/self/statm").read_text().split()[5])
    cap = pages * resource.getpagesize() + BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))


def sample_programs(folder: Path) -> list[Path]:
    """The small models of the tests, and the shared ones if they are there."""
    unpack_recorded(folder)
    for kind in FORMATS:
        for name, record in recorded(kind).items():
            for file, content in record["files"].items():
                content.tofile(folder / f"ops_{name}_{kind}{Path(file).suffix}")
    files = [*sorted(folder.iterdir()), *sorted(PUBLISHED.parent.glob("exported/*/*"))]
    programs = (file for file in files if file.suffix in (".json", ".pdmodel"))
    return [file for file in programs if file.stat().st_size < MAX_SAMPLE_BYTES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=180, help="of CPU time in all")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    os.nice(15)
    cap_memory()
    signal.signal(signal.SIGPROF, too_slow)
    outcomes: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as samples, tempfile.TemporaryDirectory() as folder:
        programs = sample_programs(Path(samples))
        end = time.process_time() + options.seconds
        for seed in itertools.count(options.first_seed):
            if time.process_time() > end:
                break
            program, trace = programs[seed % len(programs)], seed // len(programs) % 5 == 0
            signal.setitimer(signal.ITIMER_PROF, SECONDS_A_CASE)
            try:
                outcomes[fuzz(program, Path(folder), seed, trace)] += 1
            except KeyboardInterrupt:
                break
            except (Exception, TooSlow) as error:
                outcomes["failed"] += 1
                print(f"Seed {seed}, {program.parent.name}/{program.name}:", file=sys.stderr)
                traceback.print_exception(error, limit=-3)
        signal.setitimer(signal.ITIMER_PROF, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{outcomes.total():,} cases from {len(programs)} models: {dict(outcomes)}.")
    print(f"They took {time.process_time():.0f} s of CPU time, and at most {peak} MiB.")
    sys.exit(outcomes["failed"] > 0)


if __name__ == "__main__":
    main()
