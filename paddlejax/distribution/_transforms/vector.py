"""Transforms of whole vectors and arrays."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from paddlejax.distribution._arguments import ROUNDING_ALLOWED, Shape, as_shape, check_rank
from paddlejax.distribution._ends import inner_ends
from paddlejax.distribution._special.split import Split
from paddlejax.distribution._transforms.base import Transform


class ReshapeTransform(Transform):
    """Reshapes the last axes. The log-determinant is 0.

    Args:
        in_event_shape: The last axes of the input.
        out_event_shape: What they become. It must have the same size.

    >>> ReshapeTransform((6,), (2, 3)).forward_shape((10, 6))
    (10, 2, 3)
    """

    static_fields = ("in_event_shape", "out_event_shape")

    def __init__(self, in_event_shape: Sequence[int], out_event_shape: Sequence[int]) -> None:
        self.in_event_shape = as_shape("in_event_shape", in_event_shape)
        self.out_event_shape = as_shape("out_event_shape", out_event_shape)
        if math.prod(self.in_event_shape) != math.prod(self.out_event_shape):
            raise ValueError(
                f"in_event_shape {self.in_event_shape} and out_event_shape {self.out_event_shape} "
                "must have the same size."
            )

    @property
    def domain_event_rank(self) -> int:
        return len(self.in_event_shape)

    @property
    def codomain_event_rank(self) -> int:
        return len(self.out_event_shape)

    @property
    def _affine(self) -> bool:
        return True

    def _forward(self, x: Array) -> Array:
        return x.reshape(self._forward_shape(x.shape))

    def _inverse(self, y: Array) -> Array:
        return y.reshape(self._inverse_shape(y.shape))

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        return jnp.zeros(_before(self.in_event_shape, x.shape), x.dtype)

    def _forward_shape(self, shape: Shape) -> Shape:
        return _before(self.in_event_shape, shape) + self.out_event_shape

    def _inverse_shape(self, shape: Shape) -> Shape:
        return _before(self.out_event_shape, shape) + self.in_event_shape


def _before(event_shape: Shape, shape: Shape) -> Shape:
    batch = shape[: len(shape) - len(event_shape)]
    if batch + event_shape != shape:
        raise ValueError(f"ReshapeTransform needs a shape that ends in {event_shape}, got {shape}.")
    return batch


class SoftmaxTransform(Transform):
    """`y = exp(x) / Σ exp(x)` over the last axis. It is not one-to-one: `inverse` gives `ln y`.

    >>> SoftmaxTransform().forward([7.0, 7.0]).tolist()
    [0.5, 0.5]
    """

    @property
    def domain_event_rank(self) -> int:
        return 1

    @property
    def _injective(self) -> bool:
        return False

    def _forward(self, x: Array) -> Array:
        return jax.nn.softmax(x)

    def _inverse(self, y: Array) -> Array:
        return jnp.log(y)


class StickBreakingTransform(Transform):
    """The centred stick-breaking bijection, from `K` reals to `K + 1` probabilities.

    Break `k`, for `k` from 0 to `K - 1`, takes the share `z[k]` of the length `r[k]` that remains:

        z[k] = sigmoid(x[k] - ln(K - k))
        r[0] = 1,  r[k + 1] = r[k] (1 - z[k])
        y[k] = r[k] z[k],  y[K] = r[K]
        ln |det ∂y[:K]/∂x| = Σ ln(z[k] r[k + 1])

    The offset maps zeros to equal probabilities. The products are taken in log space. Stan
    Development Team, "Stan Reference Manual" 2.26, "Unit simplex".

    >>> jax.jit(StickBreakingTransform().forward)([0.0, 0.0])
    Array([0.333..., 0.333..., 0.333...], dtype=float32)
    """

    @property
    def domain_event_rank(self) -> int:
        return 1

    def _forward(self, x: Array) -> Array:
        breaks, log_left = _breaks(x)
        return jnp.exp(jnp.concatenate([log_left[..., :-1] + breaks.log_p, log_left[..., -1:]], -1))

    def _inverse(self, y: Array) -> Array:
        later = lax.cumsum(y[..., 1:], y.ndim - 1, reverse=True)
        return jnp.log(y[..., :-1]) - jnp.log(later) + _log_pieces_left(later)

    def _forward_log_det_jacobian(self, x: Array) -> Array:
        breaks, log_left = _breaks(x)
        return (breaks.log_p + log_left[..., 1:]).sum(-1)

    def _forward_shape(self, shape: Shape) -> Shape:
        return *shape[:-1], shape[-1] + 1

    def _inverse_shape(self, shape: Shape) -> Shape:
        check_rank(type(self).__name__, "the output", shape, 1)
        return *shape[:-1], shape[-1] - 1

    def _into_image(self, y: Array) -> tuple[Array, Array]:
        outside = (y <= 0).any(-1) | (abs(y.sum(-1) - 1) > ROUNDING_ALLOWED)
        return jnp.where(outside[..., None], 1 / y.shape[-1], y), outside.astype(jnp.int32)

    def _map_ends(self, ends: Array) -> Array:
        return inner_ends(0, 1, self.forward_shape(ends.shape[1:]), ends.dtype)


def _log_pieces_left(x: Array) -> Array:
    return jnp.log(jnp.arange(x.shape[-1], 0, -1, x.dtype))


def _breaks(x: Array) -> tuple[Split, Array]:
    """The share that each break takes, and the log length of the stick before and after each."""
    breaks = Split.from_logit(x - _log_pieces_left(x))
    return breaks, jnp.pad(breaks.log_q.cumsum(-1), [(0, 0)] * (x.ndim - 1) + [(1, 0)])
