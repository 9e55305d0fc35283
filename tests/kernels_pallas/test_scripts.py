"""That the compile check can fail, that libtpu stays off the network, and the benchmark's check."""

import os
import sys
from types import SimpleNamespace

import pytest

from scripts.benchmarks import kernels as benchmark
from scripts.benchmarks.kernel_cases import Case
from scripts.compilers import check, programs, targets

SOUND = targets.GpuKernel(registers=40, spilled_bytes=0, shared_bytes=2048, loads_16_bytes=True)


@pytest.mark.parametrize(
    ("hlo", "kernels", "faults"),
    [
        ("kernel", [SOUND], []),
        ("fusion", [SOUND], ["calls 0 kernels, not 1"]),
        ("kernel", [], ["ptxas reported on 0 kernels only"]),
        ("kernel", [SOUND._replace(spilled_bytes=8)], ["spills 8 bytes"]),
        ("kernel", [SOUND._replace(shared_bytes=5000)], ["needs 5000 bytes of shared memory"]),
        ("kernel", [SOUND._replace(loads_16_bytes=False)], ["has no 16-byte load"]),
    ],
)
def test_the_compile_check_names_each_fault(hlo, kernels, faults):
    card = SimpleNamespace(
        kernel="mosaic_gpu", max_shared_bytes=4096, is_kernel_call="kernel".__eq__
    )
    program = programs.Program("any", None, (), min_kernel_calls=1, wide_loads=True)
    assert check.faults(card, program, hlo, kernels) == faults


def test_libtpu_is_not_loaded_where_the_network_cannot_be_left(monkeypatch, tmp_path):
    def denied(flags):
        raise PermissionError

    monkeypatch.setattr(os, "unshare", denied, raising=False)
    for flag in ("CLONE_NEWNET", "CLONE_NEWUSER"):
        monkeypatch.setattr(os, flag, 0, raising=False)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(targets, "_device", lambda name: pytest.fail("libtpu would have loaded"))
    monkeypatch.delitem(sys.modules, "jax")
    with pytest.raises(SystemExit, match="Refusing to load libtpu"):
        targets.Target("v5e", str(tmp_path))


def test_the_benchmark_times_only_results_that_agree(monkeypatch):
    monkeypatch.setattr(benchmark, "_ROUNDS", 1)
    case = Case("softmax", (2, 2, 8, 8), "padding", backward=True)
    assert benchmark.race(case, "float32", None, None)[0].keys() == {"paddlejax", "plain XLA"}
    monkeypatch.setattr(benchmark.kernels, "masked_softmax", lambda x, mask: x)
    with pytest.raises(AssertionError, match="paddlejax"):
        benchmark.race(case, "float32", None, None)
