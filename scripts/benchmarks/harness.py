"""Timing libraries side by side: a process for each, taking turns so that noise hits all alike."""

import contextlib
import functools
import importlib.util
import json
import os
import queue
import subprocess
import sys
import threading
import time

import numpy as np

from scripts import environments

_SLOW_SECONDS = 2  # Such a call gets one turn.
_ENVIRONMENTS = {"torch.compile": "torch", "pytorch-crf": "torch"}


class Unavailable(Exception):
    """A library could not do the work. `status` is "failed", "absent", "crashed" or "hung"."""

    def __init__(self, reason, status="failed"):
        super().__init__(reason)
        self.status = status


class Worker:
    """A library's process, which starts on demand, and holds one workload at a time.

    A request that outlasts `deadline`, a `time.monotonic()`, ends the process. With `install`, a
    peer that this Python lacks gets an environment of its own. `log` is a file for all it prints.
    """

    def __init__(self, library, platform, *, install=True, variables=os.environ, log=None):
        self.platform, self.deadline, self.log = platform, None, log
        self._library, self._install, self._variables = library, install, variables
        self._process = None

    def ask(self, *request):
        if self._process is None or self._process.poll() is not None:
            self._start()
        process = self._process
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request), file=process.stdin, flush=True)
        try:
            line = self._answers.get(
                timeout=self.deadline and max(0, self.deadline - time.monotonic())
            )
        except queue.Empty:
            self.close()
            raise Unavailable("it gave no answer in time", "hung") from None
        if not line.endswith("\n"):
            self.close()
            raise Unavailable(f"its process died with status {process.returncode}", "crashed")
        answer = json.loads(line)
        if "error" in answer:
            if self.platform != "cpu" and answer["status"] != "absent":
                self.close()  # After an error in CUDA, every later call of that process fails too.
            raise Unavailable(answer["error"], answer["status"])
        return answer

    def close(self):
        """End the process, which prints its stack if it is busy. One stuck in a driver is left."""
        process, self._process = self._process, None
        if process:
            for end in (process.stdin.close, process.terminate, process.kill):
                with contextlib.suppress(BrokenPipeError, subprocess.TimeoutExpired):
                    end()
                    process.wait(1)

    def _start(self):
        self.close()
        name, python = _ENVIRONMENTS.get(self._library, self._library), sys.executable
        if name in environments.PEERS and not importlib.util.find_spec(name):
            python = self._install and _peer_python(name)
            if not python:
                reason = "pip could not install it" if self._install else f"needs {name}"
                raise Unavailable(reason, "absent")
        defaults = {
            "OMP_NUM_THREADS": str(os.cpu_count()),  # Paddle uses one core unless told otherwise.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # They share the card.
        }
        self._process = subprocess.Popen(
            [python, "-m", "scripts.benchmarks.worker", self._library, self.platform],
            cwd=environments.ROOT,
            env=defaults | dict(self._variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )
        self._answers = queue.SimpleQueue()
        pipe = self._process.stdout
        threading.Thread(target=_forward, args=(pipe, self._answers), daemon=True).start()


def _forward(pipe, lines):
    with pipe:
        for line in pipe:
            lines.put(line)
    lines.put("")


@functools.cache
def _peer_python(name):
    """None if pip fails, which is remembered: with no network each attempt is slow."""
    try:
        return environments.peer(name)
    except SystemExit:
        return None


def race(workers, row, turns):
    """Each library's median seconds and further facts, or why it is `missing`.

    The first must succeed, and every other's output must agree with its own.
    """
    results, ours = {}, next(iter(workers))
    for name, worker in workers.items():
        try:
            results[name] = prepare(worker, row)
        except Unavailable as error:
            if name == ours:
                raise
            results[name] = {"missing": str(error)}
    checks = {name: result.pop("check") for name, result in results.items() if "check" in result}
    for name, found in checks.items():
        if not agrees(found, checks[ours], row.tolerance):
            raise AssertionError(f"{name} disagrees with {ours} by more than {row.tolerance}")
    for name, facts in take_turns({name: workers[name] for name in checks}, turns).items():
        results[name] |= facts
    return results


def prepare(worker, row):
    """Have a worker compile a row's work and run it once. Returns its facts, with the `check`."""
    return worker.ask("prepare", row.workload, row.arguments, row.settings._asdict())


def agrees(found, expected, tolerance):
    """Within `tolerance` of each value plus its output's root mean square. An output is a row."""
    found, expected = np.atleast_2d(found, expected)
    floor = np.sqrt(np.mean(np.square(expected), -1, keepdims=True))
    return found.shape == expected.shape and bool(
        np.all(abs(found - expected) <= tolerance * (abs(expected) + floor))
    )


def take_turns(workers, turns):
    """For each prepared worker, the median seconds of a step, and on a CPU its peak memory."""
    seconds = {name: [] for name in workers}
    for _ in range(turns):
        for name, taken in seconds.items():
            if not (taken and taken[0] > _SLOW_SECONDS):
                if workers[name].platform == "cpu":
                    time.sleep(0.2)  # Until the previous library's threads stop spinning.
                taken += workers[name].ask("time")["seconds"]
    finished = {name: worker.ask("finish") for name, worker in workers.items()}
    return {
        name: {"seconds": float(np.median(seconds[name])) / facts.pop("steps"), **facts}
        for name, facts in finished.items()
    }
