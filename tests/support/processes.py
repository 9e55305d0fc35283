"""Real processes of a job, which talk over loopback only."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# For a program that is compiled once and barely runs. It spares LLVM's passes, not XLA's own.
UNOPTIMIZED = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
_LAUNCHERS = ("PADDLE_", "PADDLEJAX_CLUSTER", "MASTER_", "SLURM_", "OMPI_", "TPU_", "MEGASCALE_")


def is_launcher_variable(name):
    return name.startswith(_LAUNCHERS)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(devices=1, cache=None, **variables):
    """That of a process alone on its CPU devices. Those with one `cache` compile a program once."""
    kept = {name: value for name, value in os.environ.items() if not is_launcher_variable(name)}
    kept |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": str(ROOT)}
    if cache:
        kept["JAX_COMPILATION_CACHE_DIR"] = str(cache)
        kept["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    return kept | {name: str(value) for name, value in variables.items()}


def job_variables(size):
    """What Paddle's launcher would tell each process."""
    master = {"PADDLE_MASTER": f"127.0.0.1:{free_port()}", "PADDLE_TRAINERS_NUM": size}
    return [{}] if size == 1 else [{**master, "PADDLE_TRAINER_ID": rank} for rank in range(size)]


@contextlib.contextmanager
def started(arguments, variables, **options):
    """A Python process for each set of `variables`. None of them outlives the block."""
    processes = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=environment(**options, **own),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for own in variables
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            if not process.stdout.closed:
                process.communicate()


def results(processes, timeout=900):
    """Each one's `CompletedProcess`."""
    outputs = [process.communicate(timeout=timeout) for process in processes]
    return [
        subprocess.CompletedProcess(process.args, process.returncode, *output)
        for process, output in zip(processes, outputs, strict=True)
    ]


def run_job(arguments, size=1, **options):
    """The results of a job that must succeed."""
    with started(arguments, job_variables(size), **options) as processes:
        finished = results(processes)
    assert not any(result.returncode for result in finished), [r.stderr for r in finished]
    return finished
