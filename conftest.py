"""Settings for all tests, the examples in docstrings and docs included."""

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=20, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-kernel-skips", action="store_true", help="fail a kernel test that skips")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_kernel_test = "kernels_pallas" in item.path.parts
    if report.skipped and is_kernel_test and item.config.getoption("--no-kernel-skips"):
        report.outcome, report.longrepr = "failed", f"A kernel test skipped: {report.longrepr}"
    return report
