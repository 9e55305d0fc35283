"""Settings for all tests, the examples in docstrings and docs included."""

import gc

import hypothesis
import jax
import jax.extend.backend
import pytest

from tests.support.helpers import COMPILATION_CACHE

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=20, database=None
)
hypothesis.settings.load_profile("seeded")
gc.set_threshold(100_000)  # Tracing makes many objects, and collecting often slows it down.
# Compiling takes most of the tests' time. Workers, subprocesses and later runs share the programs.
jax.config.update("jax_compilation_cache_dir", str(COMPILATION_CACHE))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(autouse=True, scope="module")
def _forget_compiled_programs():
    """Thousands of them would slow every later test, but a few are worth keeping."""
    yield
    if len(jax.extend.backend.get_backend().live_executables()) > 400:
        jax.clear_caches()


def pytest_configure(config):
    config.addinivalue_line("markers", "full_size: too slow to interpret, so for a GPU or a TPU")


def pytest_collection_modifyitems(items):
    if jax.default_backend() == "cpu":
        items[:] = [item for item in items if not item.get_closest_marker("full_size")]
    else:  # The tests' tolerances are those of float32.
        jax.config.update("jax_default_matmul_precision", "highest")


def pytest_addoption(parser):
    parser.addoption("--no-kernel-skips", action="store_true", help="fail a kernel test that skips")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_kernel_test = "kernels_pallas" in item.path.parts
    if report.skipped and is_kernel_test and item.config.getoption("--no-kernel-skips"):
        report.outcome, report.longrepr = "failed", f"A kernel test skipped: {report.longrepr}"
    return report
