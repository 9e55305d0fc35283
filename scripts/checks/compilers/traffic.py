"""Bytes moved over the minimum, for XLA and for the kernel. Counted, not timed."""

import functools
import math
import re

import jax
import jax.numpy as jnp

import kernels_pallas as kernels
from tests.support.memory_reads import share_read

Shape = jax.ShapeDtypeStruct
_FREE = ("parameter", "tuple", "get-tuple-element", "bitcast", "constant", "opt-barrier")
_INSTRUCTION = re.compile(r"\s*(?:ROOT )?(%\S+) = (.*?) ([a-z][a-z-]*)\((.*)")
CASES = [
    *(("masked_softmax", (2**17 // keys, 1024, keys)) for keys in (4096, 4224, 16384)),
    *(("masked_softmax", (4096, keys)) for keys in (20480, 50257)),
    ("causal_softmax", (128, 1024, 1024)),
    *(("softmax_cross_entropy", (8192, classes)) for classes in (16384, 50257)),
]


def run(target, only):
    """Print a table's rows. Returns whether there are any."""
    chosen = [(name, shape) for name, shape in CASES if only in f"{name} {list(shape)}"]
    for name, shape in chosen:
        cells = " | ".join(f"{xla:.2f} / {ours:.2f}" for xla, ours in _ratios(target, name, shape))
        print(f"| {target.name} | {name} {list(shape)} | {cells} |", flush=True)
    return bool(chosen)


def _ratios(target, name, shape):
    """For the forward pass and then for both, XLA's figure and the kernel's."""
    x = Shape(shape, jnp.bfloat16)
    size = x.size * x.dtype.itemsize
    # A kernel treats all rows alike, so the interpreter needs few. A causal one needs all queries.
    rows = shape[-2] if "causal" in name else 128 if target.kernel == "mosaic_tpu" else 4
    sample = Shape((rows, shape[-1]), x.dtype)
    # The minimum is that of passes which each read their inputs and write their outputs once.
    minima = [(1, 0), (2, 1)] if "cross_entropy" in name else [(1, 1), (3, 2)]
    for function, (inputs, writes) in zip((_forward, _both), minima, strict=True):
        arguments = _arguments(name, x)
        xla, kernel = (
            target.compile(functools.partial(function, name, implementation=choice), *arguments)
            for choice in ("xla", target.kernel)
        )
        sampled = functools.partial(function, name, implementation=target.kernel, interpret=True)
        ones = jax.tree.map(lambda a: jnp.ones(a.shape, a.dtype), _arguments(name, sample))
        reads = share_read(jax.jit(sampled), *ones, results=writes)
        around = sum(2 * written for written, _ in _large_steps(kernel, size, target))
        plain = sum(written + read for written, read in _large_steps(xla, size, target))
        yield plain / size / (inputs + writes), (reads + writes + around / size) / (inputs + writes)


def _arguments(name, x):
    """The scores, a cotangent, and a padding mask or labels."""
    rows = x.shape[:-1]
    if "cross_entropy" in name:
        return x, Shape(rows, jnp.float32), [Shape(rows, jnp.int32)]
    return x, x, [] if "causal" in name else [Shape(x.shape[-1:], bool)]


def _forward(name, x, cotangent, others, **options):
    return getattr(kernels, name)(x, *others, **options)


def _both(name, x, cotangent, others, **options):
    y, pull_back = jax.vjp(lambda x: _forward(name, x, None, others, **options), x)
    # In training the cotangent depends on the result, so XLA cannot merge the two passes.
    y, cotangent = jax.lax.optimization_barrier((y, cotangent))
    return y, pull_back(cotangent)


def _large_steps(hlo, size, target):
    """The bytes that each step but a kernel writes and reads, of arrays that rival `size`."""
    # A gather reads one value of each row, however large its operand.
    lookups = [text.split()[0] for text in hlo.split("\n\n") if " gather(" in text]
    sizes = {}
    for line in hlo[hlo.index("\nENTRY") :].splitlines():
        if match := _INSTRUCTION.match(line):
            name, result, operation, rest = match.groups()
            arrays = re.findall(r"\b[a-z]+(\d+)\[([\d,]+)\]", result)
            each = (int(bits) // 8 * math.prod(map(int, s.split(","))) for bits, s in arrays)
            sizes[name] = sum(count for count in each if count >= size / 4)
            is_lookup = operation == "gather" or any(f"calls={c}," in f"{rest}," for c in lookups)
            if operation not in _FREE and not target.is_kernel_call(line) and not is_lookup:
                operands = set(re.findall(r"%[\w.-]+", rest))
                yield sizes[name], sum(sizes.get(operand, 0) for operand in operands)
