"""Softmax in the kernels of `cpu.cc`, which read each row from memory once."""

from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._dtypes import widened
from kernels_pallas._runtime.native import library


def softmax(x: jax.Array, scale: jax.Array, mask: Any, last_key: Any, *, interpret: bool) -> Any:
    if mask is not None:
        mask = jnp.broadcast_to(mask, (*mask.shape[:-1], x.shape[-1]))
    operands = widened((x, scale, mask, last_key))
    return library.call("softmax", [x.shape], *operands)[0].astype(x.dtype)


def gradient(y: jax.Array, vector: jax.Array, scale: Any, last_key: Any, *, interpret: bool) -> Any:
    operands = widened((y, jnp.broadcast_to(vector, y.shape), scale, last_key))
    return library.call("softmax_jacobian", [y.shape], *operands)[0].astype(y.dtype)
