"""Compile the kernels and the library for GPUs and TPUs, by their real compilers, with no device.

Needs Linux on x86-64 and Python 3.12 or later. Sets up `.venv-cuda`, `.venv-tpu` and, to compile
attention on the oldest jax that has Mosaic GPU, `.venv-cuda-oldest`.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import environments
from checks.compilers.targets import GPUS, TPUS

# libtpu has an environment to itself, because jax would load it in any process that finds it.
NVIDIA = ["nvidia-cuda-nvcc", "nvidia-cuda-nvdisasm"]
COMPILERS = {
    "cuda": ["jax[cuda13-local]", *NVIDIA],
    "cuda-oldest": ["jax[cuda13-local]==0.11.2", *NVIDIA],
    # Unbounded, pip answers a missing libtpu by trying every jax back to 2021.
    "tpu": ["jax[tpu]>=0.10.2"],
}


def failures(platform, chips, task, only):
    requirements = ["--no-compile", "--upgrade", "-e", ".", "pillow", *COMPILERS[platform]]
    command = [
        environments.environment(f".venv-{platform}", requirements),
        "-m",
        "scripts.checks.compilers",
    ]
    return [c for c in chips if subprocess.call([*command, task, c, only], cwd=environments.ROOT)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip", action="append", choices=[*GPUS, *TPUS], help="default: all")
    parser.add_argument("--only", default="", help="take the programs whose title holds this")
    parser.add_argument(
        "--traffic", action="store_true", help="count the bytes that XLA and the kernels move"
    )
    options = parser.parse_args()
    if sys.version_info < (3, 12):
        parser.error("the compilers need Python 3.12 or later")
    task = "traffic" if options.traffic else "check"
    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(failures, platform, chips, task, options.only)
            for platform, known in (("cuda", GPUS), ("tpu", TPUS))
            if (chips := [chip for chip in known if chip in (options.chip or known)])
        ]
    failed = [chip for job in jobs for chip in job.result()]
    on_oldest = options.only if "attention" in options.only else "attention" * (not options.only)
    if on_oldest and task == "check" and "h100" in (options.chip or GPUS):
        print("On jax 0.11.2:", flush=True)
        failed += [f"{c} on jax 0.11.2" for c in failures("cuda-oldest", ["h100"], task, on_oldest)]
    sys.exit(f"Failed for {', '.join(failed)}." if failed else 0)
