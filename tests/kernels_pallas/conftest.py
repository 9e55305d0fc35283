from types import SimpleNamespace

import jax
import pytest
from jax._src.cudnn import fused_attention_stablehlo

from kernels_pallas._attention import cudnn
from kernels_pallas._runtime import dispatch

CHIPS = {
    "h100": SimpleNamespace(device_kind="NVIDIA H100", compute_capability="9.0"),
    "a100": SimpleNamespace(device_kind="NVIDIA A100", compute_capability="8.0"),
    "amd": SimpleNamespace(device_kind="AMD Instinct MI300X", compute_capability="gfx942"),
    "v5e": SimpleNamespace(device_kind="TPU v5 lite"),
}
TARGETS = {
    "mosaic_gpu": ("cuda", "@mosaic_gpu"),
    "mosaic_tpu": ("tpu", "@tpu_custom_call"),
    "cudnn": ("cuda", "__cudnn$fmha"),
}


def stand_in_for_cudnn(monkeypatch):
    """JAX will not trace a call of cuDNN until it has seen the library's version."""
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91000)
    monkeypatch.setattr(cudnn, "unavailable", cudnn.unavailable.__wrapped__)


@pytest.fixture(params=["mosaic_gpu", "mosaic_tpu"])
def kernel(request):
    if request.param == "mosaic_gpu" and jax.__version_info__ < (0, 11, 2):
        pytest.skip("Mosaic GPU needs jax 0.11.2")
    return request.param


@pytest.fixture
def on_kernel(kernel, capfd):
    """Options that run a kernel on its own hardware if that is present, and else interpreted."""
    native = {"gpu": "mosaic_gpu", "tpu": "mosaic_tpu"}.get(jax.default_backend())
    if native not in (None, kernel):
        pytest.skip("The other platform's kernel is interpreted on machines with a CPU only")
    yield {"implementation": kernel, "interpret": native is None}
    assert "RACE DETECTED" not in capfd.readouterr().out  # Before jax 0.12, a race only prints.


@pytest.fixture
def pretend(monkeypatch):
    """Make a chip the default device."""
    return lambda chip: monkeypatch.setattr(dispatch, "default_device", lambda: CHIPS[chip])
