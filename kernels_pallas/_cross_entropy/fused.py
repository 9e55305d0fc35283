"""Differentiating and sharding the two kernels, each of which is a forward and a backward pass."""

import functools
import importlib
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import jax
import numpy as np

from kernels_pallas import _dispatch, _sharding
from kernels_pallas._cross_entropy import terms, xla

_Pair = tuple[jax.Array, jax.Array]
_ONE_DERIVATIVE = (
    "The cross-entropy kernels have one derivative, in reverse mode."
    " For jvp or higher derivatives pass implementation='xla'."
)
_DTYPES = {
    "mosaic_gpu": ("float32", "bfloat16", "float16"),
    "mosaic_tpu": ("float32", "bfloat16"),  # TPUs cannot load float16.
}


def refusal(implementation: str, dtype: np.dtype) -> str | None:
    """Why this kernel cannot serve, or None if it can."""
    if implementation == "mosaic_gpu" and not _dispatch.has_mosaic_gpu():
        oldest = ".".join(map(str, _dispatch.MOSAIC_GPU_JAX))
        return f"needs jax {oldest} or later, not {jax.__version__}"
    if dtype.name not in _DTYPES[implementation]:
        return f"takes {', '.join(_DTYPES[implementation])} logits, not {dtype}"
    return None


def loss_terms(logits: jax.Array, targets: jax.Array, **options: Any) -> _Pair:
    try:
        return _loss_terms(logits, targets, **options)
    except (TypeError, NotImplementedError) as error:
        if "forward-mode" in str(error) or "custom_lin" in str(error):  # From jvp or jacfwd.
            raise NotImplementedError(_ONE_DERIVATIVE) from error
        raise


@functools.partial(jax.jit, static_argnames=("smooth", "implementation", "interpret"))
def _loss_terms(
    logits: jax.Array, targets: jax.Array, *, smooth: bool, implementation: str, interpret: bool
) -> _Pair:
    if reason := refusal(implementation, logits.dtype):
        raise NotImplementedError(f"{implementation} {reason}. Pass implementation='xla'.")
    if logits.size == 0:
        return xla.loss_terms(logits, targets, smooth=smooth)
    # Loaded on demand: Pallas is slow to import, and an older jax lacks what the GPU kernel uses.
    backend = importlib.import_module(f"{__package__}.{implementation.removeprefix('mosaic_')}")

    def on_shard(logits: jax.Array, targets: jax.Array) -> _Pair:
        rows = math.prod(targets.shape)
        loss, spread = _rows(backend, smooth, interpret, logits.reshape(rows, -1), targets.ravel())
        return loss.reshape(targets.shape), spread.reshape(targets.shape)

    return _sharding.map_over_shards(on_shard, logits, targets)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1, 2))
def _rows(
    backend: ModuleType, smooth: bool, interpret: bool, logits: jax.Array, targets: jax.Array
) -> _Pair:
    return _forward(backend, smooth, interpret, logits, targets)[0]


def _forward(
    backend: ModuleType, smooth: bool, interpret: bool, logits: jax.Array, targets: jax.Array
) -> tuple[_Pair, tuple[jax.Array, jax.Array, terms.RowSums]]:
    picked = terms.target_logits(logits, targets)
    row_sums = functools.partial(backend.row_sums, smooth=smooth, interpret=interpret)
    sums = _call(row_sums, logits, terms.origin_of(picked))
    return terms.from_sums(sums, picked, targets, logits.shape[-1]), (logits, targets, sums)


def _backward(
    backend: ModuleType,
    smooth: bool,
    interpret: bool,
    residuals: tuple[jax.Array, jax.Array, terms.RowSums],
    cotangents: _Pair,
) -> tuple[jax.Array, None]:
    logits, targets, sums = residuals
    of_loss, of_spread = cotangents
    row = terms.RowGradient(
        sums.maximum, of_loss / sums.sum_exp, of_spread / logits.shape[-1], of_loss + of_spread
    )
    gradient = functools.partial(backend.gradient, interpret=interpret)
    return _call(gradient, logits, targets, row), None


_rows.defvjp(_forward, _backward)


def _call(kernel: Callable[..., Any], *arguments: Any) -> Any:
    """Run a kernel whose arguments and results all lead with the rows, and teach JAX about it."""

    @jax.custom_batching.custom_vmap
    def over_rows(*arguments: Any) -> Any:
        return _sharding.varying_like(arguments[0], kernel(*arguments))

    @over_rows.def_vmap
    def as_more_rows(size: int, batched: Any, *arguments: Any) -> tuple[Any, Any]:
        def merged(x: jax.Array, has_batch: bool) -> jax.Array:
            return jax.lax.collapse(x if has_batch else jax.lax.broadcast(x, (size,)), 0, 2)

        results = over_rows(*jax.tree.map(merged, arguments, tuple(batched)))
        results = jax.tree.map(lambda x: x.reshape(size, -1, *x.shape[1:]), results)
        return results, jax.tree.map(lambda _: True, results)

    guarded = jax.custom_jvp(lambda *arguments: over_rows(*arguments))

    @guarded.defjvp
    def refuse(primals: Any, tangents: Any) -> NoReturn:
        raise NotImplementedError(_ONE_DERIVATIVE)

    return guarded(*arguments)
