"""Build the CPU kernels with no warnings, and run them at seeded random shapes under each watcher.

Each build must agree with the library in use. The plain one must also give the same bits with one
thread as with three.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from kernels_pallas._runtime.native import build
from scripts.checks.native import recording

_LACKS_THE_INSTRUCTIONS = 3
_STRICT = (*build.Toolchain().command, "-Werror")
_SANITIZED = (*_STRICT, "-O1", "-fno-sanitize-recover=all")


class Check(NamedTuple):
    toolchain: build.Toolchain
    runner: tuple[str, ...]
    seeds: int


CHECKS = {
    "plain": Check(build.Toolchain(_STRICT), (), 32),
    "address": Check(build.Toolchain((*_SANITIZED, "-fsanitize=address,undefined")), (), 32),
    # ThreadSanitizer cannot start where addresses are randomised widely.
    "thread": Check(build.Toolchain((*_SANITIZED, "-fsanitize=thread")), ("setarch", "-R"), 4),
    "neon": Check(
        build.Toolchain(("aarch64-linux-gnu-g++", "-Werror"), "aarch64"),
        ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"),
        4,
    ),
}


def _disagreements(calls: list[recording.Call], output: bytes) -> list[str]:
    values, wrong = np.frombuffer(output, np.float32), []
    for call in calls:
        for expected in jax.tree.leaves(call.outputs):
            found, values = values[: expected.size], values[expected.size :]
            largest = abs(expected[np.isfinite(expected)]).max(initial=1e-2)
            if not np.allclose(found, expected.ravel(), 0, 1e-4 * largest):
                wrong.append(f"{call.name} of {[x.shape for x in jax.tree.leaves(call.inputs)]}")
    return wrong


def _never_called(recorded: list[list[recording.Call]]) -> set[str]:
    listing = Path(build.__file__).with_name("kernels.cc").read_text()
    called = {call.name for calls in recorded for call in calls}
    return set(re.findall(r"DO\((\w+)\)", listing)) - called


def check(name: str, recorded: list[list[recording.Call]]) -> None:
    toolchain, runner, seeds = CHECKS[name]
    if name == "neon" and not all(map(shutil.which, (toolchain.command[0], runner[0]))):
        print(
            "SKIPPED: neon, which needs Debian's g++-aarch64-linux-gnu and qemu-user.", flush=True
        )
        return
    calls = [call for seed in recorded[:seeds] for call in seed]
    with tempfile.TemporaryDirectory() as folder:
        program, data = Path(folder, "replay"), recording.encoded(calls)
        toolchain.link(Path(__file__).with_name("replay.cc"), program)
        for instructions in build.INSTRUCTION_SETS[toolchain.architecture]:
            outputs = []
            for threads in ("3", "1") if name == "plain" else ("3",):
                command = [*runner, str(program), instructions, threads]
                result = subprocess.run(command, input=data, stdout=subprocess.PIPE)
                outputs.append(result.stdout)
            if result.returncode == _LACKS_THE_INSTRUCTIONS:
                print(f"SKIPPED: {name}, {instructions}, which this CPU lacks.", flush=True)
                continue
            result.check_returncode()
            if wrong := _disagreements(calls, outputs[0]):
                sys.exit(f"{name}, {instructions}: other results from {'; '.join(wrong)}")
            if len(set(outputs)) > 1:
                sys.exit(f"{name}, {instructions}: the results depend on the number of threads.")
            print(f"{name}, {instructions}: {len(calls)} calls agree.", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(CHECKS)}. Default: all")
    parser.add_argument("--seeds", type=int, help="at most so many, of each operation")
    options = parser.parse_args()
    names = options.checks or list(CHECKS)
    if unknown := set(names) - set(CHECKS):
        parser.error(f"no check is named {', '.join(unknown)}")
    seeds = range(max(CHECKS[name].seeds for name in names))[: options.seeds]
    recorded = [recording.record([seed]) for seed in seeds]
    if missing := _never_called(recorded):
        sys.exit(f"No case calls {', '.join(sorted(missing))}. Add one, or give more seeds.")
    for name in names:
        check(name, recorded)
