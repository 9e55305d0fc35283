"""Time each fused op on JAX's default device, beside plain XLA, torch and torch.compile."""

import argparse
import functools
import importlib.util
import os
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

import kernels_pallas as kernels
from paddlejax.nn import functional as F
from scripts import environments
from scripts.benchmarks import harness
from scripts.benchmarks.kernel_cases import Contender, cases

_ROUNDS = 7
_SLOW_SECONDS = 5  # Such a case gets one round.
_KERNELS = {"gpu": "mosaic_gpu", "tpu": "mosaic_tpu"}


def _ours(case, **options):
    if case.operation == "fused_matmul_bias":
        return F.fused_matmul_bias
    function = {
        "softmax": kernels.causal_softmax if case.mask == "causal" else kernels.masked_softmax,
        "cross_entropy": kernels.softmax_cross_entropy,
        "linear_cross_entropy": kernels.linear_cross_entropy,
    }[case.operation]
    return functools.partial(function, **options)


def _plain(case):
    """What one would write without this library, in float32 arithmetic."""

    def softmax(x, mask):
        wide = x.astype(jnp.float32)
        scores = jnp.where(mask, wide, -jnp.inf) if mask.dtype == bool else wide + mask
        return jax.nn.softmax(scores).astype(x.dtype)

    def cross_entropy(logits, labels):
        wide, chosen = logits.astype(jnp.float32), jnp.arange(logits.shape[-1]) == labels[:, None]
        return jax.nn.logsumexp(wide, -1) - jnp.where(chosen, wide, 0).sum(-1)

    return {
        "copy": lambda x: x + 1,
        "causal": lambda x: softmax(x, jnp.tri(x.shape[-1], dtype=bool)),
        "cross_entropy": cross_entropy,
        "fused_matmul_bias": lambda x, weight, bias: x @ weight + bias,
        "linear_cross_entropy": lambda x, weight, labels: cross_entropy(x @ weight, labels),
    }.get(case.mask or case.operation, softmax)


def _in_jax(case, function, arrays):
    """The contender, and the bytes of its temporaries."""

    def passes(learned, others, cotangent):
        if not case.backward:
            return [function(*learned, *others)]
        y, pull_back = jax.vjp(lambda *learned: function(*learned, *others), *learned)
        # In training the cotangent depends on the result, so XLA cannot merge the two passes.
        y, cotangent = jax.lax.optimization_barrier((y, cotangent.astype(y.dtype)))
        return [y, *pull_back(cotangent)]

    compiled = jax.jit(passes).lower(*arrays).compile()
    contender = Contender(
        lambda: compiled(*arrays),
        jax.block_until_ready,
        lambda y, index: np.asarray(y[index], np.float64),
        jax.default_backend() == "cpu",
    )
    return contender, compiled.memory_analysis().temp_size_in_bytes


class _Torch(harness.Worker):
    """torch's process: of this Python if that has torch, and else of `.venv-torch`."""

    def __init__(self):
        python = sys.executable if importlib.util.find_spec("torch") else environments.peer("torch")
        command = [python, "-m", "scripts.benchmarks.kernels_in_torch"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, cwd=environments.ROOT, text=True, **pipes)


def race(case, dtype, torch, torch_device):
    """Each contender's median seconds, once their outputs agree, and the temporaries of JAX's."""
    functions = {"plain XLA": _plain(case)}
    if case.operation != "copy":
        functions["paddlejax"] = _ours(case)
        if kernel := _KERNELS.get(jax.default_backend()):
            functions["its xla"] = _ours(case, implementation="xla")
            functions["its kernel"] = _ours(case, implementation=kernel)
    arrays = jax.tree.map(
        lambda array: jnp.asarray(array, dtype if array.dtype == np.float32 else None),
        case.arrays(),
    )
    firsts, rounds, temporaries = {}, {}, {}
    for name, function in functions.items():
        contender, temporaries[name] = _in_jax(case, function, arrays)
        firsts[name], rounds[name] = contender.first(), contender.round
    for name in ("torch", "torch.compile") if torch else ():
        firsts[name] = torch.ask("first", name, case, dtype, torch_device)
        rounds[name] = functools.partial(torch.ask, "round", name)

    tolerance = 1e-4 if dtype == "float32" else 5e-2
    for name, (_, samples) in firsts.items():
        for found, expected in zip(samples, firsts["plain XLA"][1], strict=True):
            floor = tolerance * np.sqrt(np.mean(np.square(expected)))
            np.testing.assert_allclose(found, expected, tolerance, floor, False, err_msg=name)

    slow = jax.default_backend() == "cpu" and firsts["plain XLA"][0] > _SLOW_SECONDS
    seconds = {name: [firsts[name][0]] if slow and name in functions else [] for name in rounds}
    for _ in range(1 if slow else _ROUNDS):
        for name, take_round in rounds.items():
            time.sleep(0.05)  # Until the previous library's threads stop spinning.
            seconds[name] += take_round()
    return {name: float(np.median(values)) for name, values in seconds.items()}, temporaries


def _milliseconds(seconds):
    return f"{1000 * seconds:.0f}" if seconds >= 0.1 else f"{1000 * seconds:.3g}"


def _row(case, names, seconds, temporaries, rate, copy_rate):
    cells = [case.title, f"{rate:.1f} ({rate / copy_rate:.0%})" if rate else ""]
    for name in names:
        cell = f"{_milliseconds(seconds[name])}" if name in seconds else ""
        if name != "paddlejax" and "paddlejax" in seconds:
            cell += f" ({seconds[name] / seconds['paddlejax']:.2f}x)"
        if case.operation == "linear_cross_entropy" and name in temporaries:
            cell += f", {temporaries[name] / 1e6:.0f} MB of temporaries"
        cells.append(cell)
    return f"| {' | '.join(cells)} |"


def _main(only):
    platform = jax.default_backend()
    dtype = "float32" if platform == "cpu" else "bfloat16"
    device = "cuda" if platform == "gpu" else platform
    worker = None if platform == "tpu" else _Torch()
    torch = worker if worker and worker.ask("serves", device) else None
    names = ["paddlejax", *(["its xla", "its kernel"] if platform in _KERNELS else []), "plain XLA"]
    names += ["torch", "torch.compile"] if torch else []
    print(
        f"jax {jax.__version__}, {jax.devices()[0].device_kind}, {os.cpu_count()} cores, {dtype}."
        f" Medians in ms (another's time over ours).{'' if torch else ' torch cannot run here.'}\n"
    )
    print("| Work | GB/s (share of a copy's) |", " | ".join(names), "|")
    print("|---" * (len(names) + 2) + "|")
    copy, *others = cases(platform == "cpu")
    rates = []
    for case in [copy, *(case for case in others if only in case.title)]:
        seconds, temporaries = race(case, dtype, torch, device)
        ours = seconds.get("paddlejax", seconds["plain XLA"])
        rates.append(case.values_moved * jnp.dtype(dtype).itemsize / ours / 1e9)
        print(_row(case, names, seconds, temporaries, rates[-1], rates[0]), flush=True)
    if worker:
        worker.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the rows whose title holds this")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch needs the card too.
    _main(parser.parse_args().only)
