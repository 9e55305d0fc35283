"""Softmax in Mosaic GPU. A row that fits in registers is read once, and a longer one twice."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._rows import running
from kernels_pallas._rows.gpu import Windows
from kernels_pallas._runtime.sharding import output_like
from kernels_pallas._softmax import terms


def softmax(x: jax.Array, *others: Any, interpret: bool) -> jax.Array:
    windows = Windows.of(x)

    def kernel(x_ref: Any, scale_ref: Any, mask_ref: Any, last_key_ref: Any, y_ref: Any) -> None:
        scale = windows.load(scale_ref)
        load = _loader(windows, last_key_ref)
        last_key = None if last_key_ref is None else windows.load(last_key_ref)

        def scores_at(start: Any) -> jax.Array:
            mask = None if mask_ref is None else windows.load(mask_ref, start)
            if last_key is not None:
                mask = windows.columns(start) <= last_key
            return terms.scores(load(x_ref, start), scale, mask)

        normalise = _normalise_in_registers if windows.fit_in_registers else _normalise_online
        normalise(windows, scores_at, y_ref)

    result = output_like(x, x.shape, x.dtype)
    return windows.launch(kernel, result, x, *others, interpret=interpret)


def _normalise_in_registers(windows: Windows, scores_at: Any, y_ref: Any) -> None:
    scores = {start: scores_at(start) for start in windows.starts}
    fresh = (windows.once(start, window, -jnp.inf) for start, window in scores.items())
    maximum = windows.across(terms.floor(functools.reduce(jnp.maximum, fresh).max(-1)))
    weights = {start: jnp.exp(window - maximum) for start, window in scores.items()}
    factor = windows.across(terms.reciprocal(_row_sum(windows, weights)))
    for start, window in weights.items():
        windows.store(y_ref, start, window * factor)


def _normalise_online(windows: Windows, scores_at: Any, y_ref: Any) -> None:
    def add(start: Any, lanes: Any) -> Any:
        scores = windows.once(start, scores_at(start), -jnp.inf)
        return running.add_to_lanes(lanes[0], lanes[1], scores)

    maximum, sum_exp = windows.join_lanes(*windows.fold(add, windows.empty_lanes()))
    factor = terms.reciprocal(sum_exp)
    windows.for_each(
        lambda start: windows.store(y_ref, start, jnp.exp(scores_at(start) - maximum) * factor)
    )


def gradient(y: jax.Array, *others: Any, interpret: bool) -> jax.Array:
    windows = Windows.of(y)

    def kernel(y_ref: Any, cotangent_ref: Any, scale_ref: Any, last_key_ref: Any, out: Any) -> None:
        scale = windows.load(scale_ref)
        load = _loader(windows, last_key_ref)

        def pair_at(start: Any) -> tuple[jax.Array, jax.Array]:
            return load(y_ref, start), load(cotangent_ref, start)

        def write(start: Any, y: jax.Array, cotangent: jax.Array, mean: jax.Array) -> None:
            windows.store(out, start, scale * y * (cotangent - mean))

        def add(start: Any, lanes: jax.Array) -> jax.Array:
            return lanes + windows.once(start, jnp.multiply(*pair_at(start)), 0.0)

        if windows.fit_in_registers:
            pairs = {start: pair_at(start) for start in windows.starts}
            products = {start: y * cotangent for start, (y, cotangent) in pairs.items()}
            mean = windows.across(_row_sum(windows, products))
            for start, pair in pairs.items():
                write(start, *pair, mean)
        else:
            mean = windows.fold(add, windows.full(0)).sum(-1)
            windows.for_each(lambda start: write(start, *pair_at(start), mean))

    result = output_like(y, y.shape, y.dtype)
    return windows.launch(kernel, result, y, *others, interpret=interpret)


def _loader(windows: Windows, last_key_ref: Any) -> Any:
    """`windows.load`, which leaves a window unread if it lies wholly above the diagonal."""
    if last_key_ref is None:
        return windows.load
    last_key = windows.load_last_row(last_key_ref)
    return lambda ref, start: windows.load(ref, start, needed=start <= last_key)


def _row_sum(windows: Windows, held: dict[int, jax.Array]) -> jax.Array:
    fresh = (windows.once(start, window, 0.0) for start, window in held.items())
    return functools.reduce(jnp.add, fresh).sum(-1)
