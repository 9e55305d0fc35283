"""Running a row in processes of its own, which may crash or hang without harm to this one."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from scripts.benchmarks import harness
from scripts.benchmarks import rows as benchmark
from scripts.checks.device.rows import BANDWIDTH, Check, Timing
from scripts.checks.device.schedule import Result

OURS = "paddlejax"
PEERS = ("plain JAX", "torch", "torch.compile")
_LOG_CHARACTERS = 6000
_TURNS = 3
# With any of these the run would not see what users get by default.
_CLEARED = (
    "JAX_DEFAULT_MATMUL_PRECISION",
    "JAX_ENABLE_X64",
    "NVIDIA_TF32_OVERRIDE",
    "PADDLEJAX_KERNELS",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "XLA_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
)


def _worker(library: str, platform: str, **own: str) -> harness.Worker:
    variables = {name: value for name, value in os.environ.items() if name not in _CLEARED}
    variables |= {
        "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
        "OMP_NUM_THREADS": "2",
        "OPENBLAS_NUM_THREADS": "2",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # A pool of compilers would compete with the timings.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    variables |= {"JAX_PLATFORMS": "cpu"} if platform == "cpu" else {}
    log = tempfile.NamedTemporaryFile(buffering=0)  # noqa: SIM115 (the worker holds it)
    return harness.Worker(library, platform, install=False, variables=variables | own, log=log)


def _begin(worker: harness.Worker, deadline: float) -> None:
    worker.log.seek(0)  # The process shares this position.
    worker.log.truncate()
    worker.deadline = deadline


def _failure(worker: harness.Worker, error: harness.Unavailable) -> Result:
    text = Path(worker.log.name).read_text(errors="replace")
    if len(text) > 2 * _LOG_CHARACTERS:  # A crash starts with its cause, and a traceback ends so.
        text = f"{text[:_LOG_CHARACTERS]}\n...\n{text[-_LOG_CHARACTERS:]}"
    return {"status": error.status, "detail": str(error), **({"log": text} if text else {})}


def _missing_kernels(row: Check | Timing, facts: Result) -> list[str]:
    calls = facts.get("kernel_calls", 0)
    return [f"it calls {calls} kernels, not {row.kernel_calls}"] * (calls < row.kernel_calls)


def _verdict(faults: list[str]) -> Result:
    return {"status": "failed", "detail": "; ".join(faults)} if faults else {"status": "passed"}


class Checker:
    """One process, which runs check after check, and is replaced when it fails."""

    def __init__(self, platform: str) -> None:
        self._worker = _worker(OURS, platform)

    def run(self, row: Check, deadline: float) -> Result:
        _begin(self._worker, deadline)
        try:
            facts = self._worker.ask("call", row.function, row.arguments)
        except harness.Unavailable as error:
            return _failure(self._worker, error)
        errors = facts["errors"]
        wrong = [f"{name} is {e:.3g} tolerances off" for name, e in errors.items() if not e <= 1]
        return _verdict(wrong + _missing_kernels(row, facts)) | facts

    def close(self) -> None:
        self._worker.close()


class Timer:
    """A process for each library. They compile side by side, and are then timed in turn."""

    def __init__(self, platform: str) -> None:
        # Queued calls may each hold their results, and two of the four processes are JAX's.
        share = {"XLA_CLIENT_MEM_FRACTION": "0.3"}
        self._workers = {name: _worker(name, platform, **share) for name in (OURS, *PEERS)}
        self._given_up: dict[str, Result] = {}
        self._bandwidth: float | None = None

    def warm_up(self, deadline: float) -> None:
        """Load the peers and their compilers, which is slow, while the checks still run."""
        self._prepare(PEERS, benchmark.softmax((1, 1, 8, 8), "causal", True), deadline)

    def run(self, row: Timing, deadline: float) -> Result:
        work, now = row.work, time.monotonic()
        peers = [name for name in PEERS if name in work.peers]
        names = [OURS, *(name for name in peers if name not in self._given_up)]
        # A peer that hangs leaves the others time for their turns.
        libraries = self._prepare(names, work, now + 0.85 * (deadline - now))
        libraries |= {name: self._given_up[name] for name in peers if name not in names}
        checks = {name: facts.pop("check") for name, facts in libraries.items() if "check" in facts}
        if OURS not in checks:
            return libraries[OURS]
        for name, found in checks.items():
            agrees = harness.agrees(found, checks[OURS], work.tolerance)
            libraries[name] |= _verdict([] if agrees else [f"its output differs from {OURS}'s"])
            self._workers[name].deadline = deadline
        try:
            times = harness.take_turns({name: self._workers[name] for name in checks}, _TURNS)
        except harness.Unavailable as error:
            return {"status": error.status, "detail": f"while timing: {error}"}
        for name, facts in times.items():
            libraries[name]["seconds"] = facts["seconds"]
        self._given_up |= {
            name: {"status": "not run", "detail": f"it hung in {row.name}"}
            for name in peers
            if libraries[name]["status"] == "hung"
        }
        return self._result(row, libraries)

    def close(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(harness.Worker.close, self._workers.values()))

    def _prepare(self, names: Any, work: benchmark.Row, deadline: float) -> dict[str, Result]:
        def prepare(name: str) -> Result:
            worker = self._workers[name]
            _begin(worker, deadline)
            try:
                return harness.prepare(worker, work)
            except harness.Unavailable as error:
                return _failure(worker, error)

        with ThreadPoolExecutor(len(names)) as pool:
            return dict(zip(names, pool.map(prepare, names), strict=True))

    def _result(self, row: Timing, libraries: dict[str, Result]) -> Result:
        work, ours = row.work, libraries[OURS]
        rate = work.bytes / ours["seconds"]
        if row.name == BANDWIDTH:
            self._bandwidth = rate
        faults = [
            f"{name}: {facts['detail']}"
            for name, facts in libraries.items()
            if facts["status"] not in ("passed", "absent")
        ]
        return _verdict(_missing_kernels(row, ours) + faults) | {
            "title": work.title,
            "settings": work.settings._asdict(),
            "bytes": work.bytes,
            "flops": work.flops,
            "share_of_bandwidth": self._bandwidth and rate / self._bandwidth,
            "libraries": libraries,
        }
