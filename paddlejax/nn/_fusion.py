"""Running a convolution, a batch norm and an activation as one operation.

Only layers of exactly our own types are joined, since a subclass may do anything.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._internal import ACTIVATIONS
from paddlejax.nn._activation import Hardswish, ReLU, ReLU6, Silu, Swish
from paddlejax.nn._batch_norm import BatchNorm, BatchNorm1D, BatchNorm2D, BatchNorm3D, SyncBatchNorm
from paddlejax.nn._conv import Conv1D, Conv2D
from paddlejax.nn.functional._norm import channel_axis

_ANY_RANK = BatchNorm, SyncBatchNorm
_NORMS = BatchNorm1D, BatchNorm2D, BatchNorm3D, *_ANY_RANK
_NORMS_AFTER: dict[type, tuple[type, ...]] = {
    Conv1D: (BatchNorm1D, *_ANY_RANK),
    Conv2D: (BatchNorm2D, *_ANY_RANK),
}
_NAMES: dict[type, str] = {
    ReLU: "relu",
    ReLU6: "relu6",
    Hardswish: "hardswish",
    Silu: "silu",
    Swish: "silu",
}


def conv_norm(
    conv: Any, norm: Any, x: Any, residual: jax.Array | None = None, activation: str | None = None
) -> jax.Array:
    """`activation(norm(conv(x)) + residual)`, for any two layers."""
    if _are_joined(conv, norm, x):
        return norm._normalized(conv._pending(x), residual, activation)
    y = norm(conv(x))
    return ACTIVATIONS[activation](y if residual is None else y + residual)


def in_turn(layers: Sequence[Callable[..., Any]], x: Any) -> Any:
    """Each layer applied to the result of the one before."""
    position = 0
    while position < len(layers):
        first, second, third = (*layers[position : position + 3], None, None)[:3]
        if _are_joined(first, second, x):
            activation = _NAMES.get(type(third)) if _takes_activation(second) else None
            x, taken = conv_norm(first, second, x, None, activation), 3 if activation else 2
        elif _takes_activation(first) and type(second) in _NAMES:
            x, taken = layers[position](x, activation=_NAMES[type(second)]), 2
        else:
            x, taken = layers[position](x), 1
        position += taken
    return x


def _takes_activation(norm: Any) -> bool:
    return type(norm) in _NORMS and getattr(norm, "act", None) is None


def _are_joined(conv: Any, norm: Any, x: Any) -> bool:
    return (
        type(norm) in _NORMS_AFTER.get(type(conv), ())
        and channel_axis(conv.data_format) == channel_axis(norm.data_format)
        and jnp.issubdtype(jnp.result_type(jnp.asarray(x), conv.weight.dtype), jnp.floating)
    )
