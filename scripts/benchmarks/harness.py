"""Timing libraries side by side: a process for each, taking turns so that noise hits all alike."""

import importlib
import json
import os
import subprocess
import sys
import time

import numpy as np

from scripts import environments

ROUNDS = 7
ROUND_SECONDS = 0.4


class Worker:
    """A library's process, which prepares one workload at a time and runs it on request."""

    def __init__(self, library):
        python = environments.peer(library) if library in environments.PEERS else sys.executable
        # Paddle uses one core unless told otherwise.
        settings = {"OMP_NUM_THREADS": str(os.cpu_count()), **os.environ}
        self._process = subprocess.Popen(
            [python, "-m", "scripts.benchmarks.harness", library],
            cwd=environments.ROOT,
            env=settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"The worker died during {request}.")
        return json.loads(answer)

    def close(self):
        self._process.communicate()


def race(workload, arguments, libraries, tolerance, rounds=ROUNDS):
    """Each library's median seconds and further facts, once their outputs are seen to agree."""
    workers = {library: Worker(library) for library in libraries}
    try:
        facts = {
            name: worker.ask("prepare", workload, arguments) for name, worker in workers.items()
        }
        ours = facts[libraries[0]]["check"]
        for name in libraries[1:]:
            np.testing.assert_allclose(facts[name]["check"], ours, tolerance, err_msg=name)
        seconds = {name: [] for name in workers}
        for _ in range(rounds):
            for name, worker in workers.items():
                time.sleep(0.25)  # Until the previous library's threads stop spinning.
                seconds[name] += worker.ask("time")
    finally:
        for worker in workers.values():
            worker.close()
    return {name: {"seconds": float(np.median(seconds[name])), **facts[name]} for name in workers}


def _serve(library):
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Libraries print, too.
    workloads = importlib.import_module(f"scripts.benchmarks.with_{library}")
    for line in sys.stdin:
        command, *request = json.loads(line)
        if command == "prepare":
            run, answer = getattr(workloads, request[0])(*request[1])
            run()
        else:
            answer = []
            while sum(answer) < ROUND_SECONDS:
                started = time.perf_counter()
                run()
                answer.append(time.perf_counter() - started)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
