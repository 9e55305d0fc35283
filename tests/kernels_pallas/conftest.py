import importlib

import jax
import pytest


@pytest.fixture(params=["mosaic_gpu", "mosaic_tpu"])
def kernel(request):
    if request.param == "mosaic_gpu" and jax.__version_info__ < (0, 11, 2):
        pytest.skip("Mosaic GPU needs jax 0.11.2")
    return request.param


@pytest.fixture
def races_found(kernel):
    """Asks the interpreter about its last run, because before jax 0.12 a race only prints."""
    package = "mosaic_gpu" if kernel == "mosaic_gpu" else "mosaic"
    module = importlib.import_module(f"jax._src.pallas.{package}.interpret.interpret_pallas_call")
    return lambda: (module.get_races() if kernel == "mosaic_gpu" else module.races).races_found
