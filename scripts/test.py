"""Set up an environment and run the tests. Other arguments go to pytest."""

import argparse
import importlib.util
import os
import subprocess
import sys

import environments

# Something of each package, against its independent reference where it has one.
QUICK = [
    "README.md",
    "tests/test_package.py",
    "tests/asp/test_masks.py",
    "tests/distribution/test_kl.py",
    "tests/formats/test_export_format.py",
    "tests/formats/test_stored_formats.py",
    "tests/io/test_load.py",
    "tests/io/test_save.py",
    "tests/kernels_pallas/test_attention.py::test_a_few_queries_against_a_long_cache",
    "tests/kernels_pallas/test_cross_entropy.py::test_xla_values_and_gradients",
    "tests/kernels_pallas/test_softmax.py::test_kernel_keeps_nan_in_its_row",
    "tests/kernels_pallas/test_softmax.py::test_xla_values_and_gradients",
    "tests/nn/test_against_paddle.py",
    "tests/nn/test_fusion.py",
    "tests/optimizer/test_momentum.py",
    "tests/text/test_conll.py",
    "tests/training/test_parts.py",
]
ON_DEVICE = [
    "tests/kernels_pallas/test_attention.py",
    "tests/kernels_pallas/test_cross_entropy.py",
    "tests/kernels_pallas/test_derivatives.py",
    "tests/kernels_pallas/test_linear_cross_entropy.py",
    "tests/kernels_pallas/test_softmax.py",
    "tests/nn/test_against_paddle.py",
    "tests/nn/test_attention.py",
    "tests/text/test_crf.py",
    "tests/optimizer",
    "tests/asp",
    "tests/distribution",
]
OLDEST_MOSAIC_GPU = ["--no-compile", "-e", ".", "jax==0.11.2", "pytest", "hypothesis"]


def workers(most: int) -> list[str]:
    return ["-n", "auto", f"--maxprocesses={most}", "--dist=worksteal"]


def on_device(parser: argparse.ArgumentParser) -> list[str]:
    """pytest's arguments, once this Python's jax is seen to have a GPU or a TPU."""
    probe = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    platform = subprocess.run(probe, stdout=subprocess.PIPE, text=True).stdout.strip()
    if platform not in ("gpu", "tpu"):
        parser.error(
            f"--device needs a Python whose jax has a GPU or a TPU, unlike {sys.executable}"
        )
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    shared = platform == "gpu" and importlib.util.find_spec("xdist")  # A TPU serves one process.
    return [*(workers(8) if shared else []), *ON_DEVICE]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--versions",
        choices=["oldest", "newest", "mosaic"],
        help="use .venv-oldest, or .venv-newest, where no kernel test may skip; or only lower the"
        " kernels in .venv-mosaic, on the oldest jax that has Mosaic GPU",
    )
    where.add_argument(
        "--device",
        action="store_true",
        help="run the numerical tests on this Python's GPU or TPU, installing nothing."
        " scripts/device.py is the check that takes eight minutes",
    )
    parser.add_argument(
        "--quick", action="store_true", help="run a part of each package's tests, in three minutes"
    )
    options, arguments = parser.parse_known_args()
    if options.versions in ("newest", "mosaic") and sys.version_info < (3, 12):
        parser.error("these versions of jax need Python 3.12 or later")
    if options.quick and (options.device or options.versions == "mosaic"):
        parser.error("--device and --versions mosaic choose their own tests, so drop --quick")
    settings = [*workers(4), *(QUICK if options.quick else [])]
    if options.device:
        python, settings = sys.executable, on_device(parser)
    elif options.versions == "oldest":
        pins = environments.lower_bounds()
        python = environments.environment(".venv-oldest", ["-e", ".[dev]", *pins])
    elif options.versions == "newest":
        python = environments.environment(".venv-newest", ["--upgrade", "-e", ".[dev]"])
        settings.append("--no-kernel-skips")
    elif options.versions == "mosaic":
        python = environments.environment(".venv-mosaic", OLDEST_MOSAIC_GPU)
        settings = ["--no-kernel-skips", "tests/kernels_pallas/test_lowering.py"]
    else:
        python = environments.project("dev")
    # Each of the many processes that tests start would compile every module that it imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [python, "-m", "pytest", "-q", *settings, *arguments]
    sys.exit(subprocess.call(command, cwd=environments.ROOT))
