"""One library's process. It answers `harness`, a line of JSON at a time.

The workload `topic.name` is the function `name` in `workloads/topic/with_<library>.py`. It runs its
work once, and returns a function to time and a dict with a `check`: numbers that sum up the output.
"""

import contextlib
import ctypes
import faulthandler
import gc
import importlib
import json
import os
import re
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

from scripts.benchmarks import inputs

# The length of a turn, and the calls that are queued before each wait. Waiting for an accelerator
# takes about as long as a short kernel, and a queue hides the cost of each launch.
_TURN_ON_CPU, _TURN_ON_ACCELERATOR = (0.3, 1), (0.1, 16)
_JAX_PRECISIONS = {"float32": "highest", "tf32": "tensorfloat32", "bfloat16": "bfloat16"}
_OURS = ("paddlejax", "kernels_pallas", "scripts", "tests")
_MODULES = {"torch.compile": "torch", "pytorch-crf": "torch", "plain JAX": "jax"}


class Library:
    """What differs between libraries, apart from their workloads."""

    def __init__(self, name, platform):
        self.module, self.platform = _MODULES.get(name, name), platform
        self.compile_seconds = Counter()
        if self.module == "torch":
            from scripts.benchmarks import torch_setup

            torch_setup.start(platform, compiled=name == "torch.compile")
            self.wait, self.set_precision = torch_setup.wait, torch_setup.set_precision
        elif self.module.startswith("paddle") and name != "paddlejax":
            import paddle

            paddle.set_device(platform)
            self.wait = lambda _: platform == "cpu" or paddle.device.synchronize()
            self.set_precision = lambda _: None  # The peer is Paddle's build for CPUs.
        elif self.module == "openvino":
            self.wait = self.set_precision = lambda _: (
                None
            )  # It runs on the CPU, and returns when done.
        else:
            import jax

            if jax.default_backend() != platform:
                raise RuntimeError(f"its jax has no {platform}")
            jax.monitoring.register_event_duration_secs_listener(self._on_event)
            self.wait = jax.block_until_ready
            self.set_precision = lambda precision: jax.config.update(
                "jax_default_matmul_precision", _JAX_PRECISIONS[precision]
            )

    def _on_event(self, event, seconds, fun_name="", **_):
        if event.startswith("/jax/core/compile/"):
            self.compile_seconds[re.sub(r"jit[(_]|\)", "", fun_name)] += seconds


def _resident_bytes(field):
    with contextlib.suppress(OSError):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return 0


def _forget_peak_memory():
    gc.collect()
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")


class Server:
    def __init__(self, name, platform):
        self._name, self._platform, self._library = name, platform, None

    def call(self, function, arguments):
        """Any function that returns a dict, by its dotted name."""
        module, _, name = function.rpartition(".")
        return getattr(importlib.import_module(module), name)(*arguments)

    def prepare(self, workload, arguments, settings):
        library = self._library = self._library or Library(self._name, self._platform)
        inputs.settings = inputs.Settings(**settings)
        if self._platform != "cpu":  # A CPU never rounds a matmul's operands.
            library.set_precision(inputs.settings.precision)
        topic, name = workload.split(".")
        module = f"scripts.benchmarks.workloads.{topic}.with_{library.module}"
        function = getattr(importlib.import_module(module), name)
        self._run = None
        _forget_peak_memory()
        self._baseline = _resident_bytes("VmRSS")
        library.compile_seconds.clear()
        self._run, facts = function(*arguments)
        self._steps = facts.pop("steps", 1)
        _forget_peak_memory()
        if library.compile_seconds:  # The largest program: the others set the inputs up.
            facts["compile_seconds"] = max(library.compile_seconds.values())
        return facts

    def time(self):
        length, calls = _TURN_ON_CPU if self._platform == "cpu" else _TURN_ON_ACCELERATOR
        seconds = []
        # A virtual machine's host takes back what is freed in a pause, and is slow to return it.
        self._library.wait(self._run())
        while calls * sum(seconds) < length:
            started = time.perf_counter()
            for _ in range(calls - 1):
                self._run()
            self._library.wait(self._run())
            seconds.append((time.perf_counter() - started) / calls)
        return {"seconds": seconds}

    def finish(self):
        peak, self._run = _resident_bytes("VmHWM") - self._baseline, None
        _forget_peak_memory()
        memory = {"peak_bytes": peak} if self._platform == "cpu" and self._baseline else {}
        return {"steps": self._steps, **memory}


def _absent_package(error):
    """The other people's package whose absence caused this error, if any."""
    while isinstance(error, ImportError):
        name = error.name or ""
        if isinstance(error, ModuleNotFoundError) and name and "." not in name:
            return None if name in _OURS else name
        error = error.__cause__ or error.__context__
    return None


def _answer(server, command, *request):
    try:
        return getattr(server, command)(*request)
    except Exception as error:
        if package := _absent_package(error):
            return {"error": f"needs {package}", "status": "absent"}
        traceback.print_exc()
        return {"error": f"{type(error).__name__}: {error}".splitlines()[0], "status": "failed"}


@contextlib.contextmanager
def _stack_if_terminated():
    """So that a hang says where it was. Windows has no such handler."""
    if os.name == "posix":
        faulthandler.register(signal.SIGTERM, chain=True)
    yield
    if os.name == "posix":
        faulthandler.unregister(signal.SIGTERM)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Libraries print, too.
    server = Server(*sys.argv[1:])
    faulthandler.enable()
    for request in map(json.loads, sys.stdin):
        with _stack_if_terminated():
            answer = _answer(server, *request)
        print(json.dumps(answer, default=lambda array: array.tolist()), file=answers, flush=True)
