"""That the compile check can fail, and that libtpu stays off the network."""

import os
import sys
from types import SimpleNamespace

import pytest

from scripts.checks.compilers import check, programs, targets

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
