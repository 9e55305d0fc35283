import jax
import pytest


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
