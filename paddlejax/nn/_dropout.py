"""Dropout."""

from collections.abc import Sequence
from typing import Any

import jax
from flax import nnx
from jax.typing import ArrayLike

from paddlejax._core.checks import check_number
from paddlejax.nn import functional
from paddlejax.nn._stateless import frozen


class Dropout(nnx.Module):
    """`functional.dropout` with its own stream of keys. A call returns an array like its input.

    `eval()`, on this layer or a model around it, switches it off.

    Args:
        p: The probability of dropping a value.
        axis, mode: As for `functional.dropout`.
        rngs: Its `dropout` stream is forked. It is needed only to train with `p` above 0.

    >>> import jax.numpy as jnp
    >>> layer = Dropout(0.5, rngs=nnx.Rngs(0))
    >>> sorted(set(layer(jnp.ones(64)).tolist()))
    [0.0, 2.0]
    >>> layer.eval()
    >>> set(layer(jnp.ones(64)).tolist())
    {1.0}
    """

    def __init__(
        self,
        p: float = 0.5,
        axis: int | Sequence[int] | None = None,
        mode: str = "upscale_in_train",
        *,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        check_number("p", p, 0, 1)
        self.p, self.axis, self.mode = p, frozen(axis), mode
        self.deterministic = False  # The name that NNX's train() and eval() set.
        self.rngs = nnx.data(None if rngs is None else rngs["dropout"].fork())

    def __call__(self, x: ArrayLike) -> jax.Array:
        key = _next_key(self)
        return functional.dropout(x, self.p, self.axis, not self.deterministic, self.mode, key=key)

    def set_view(self, deterministic: bool | None = None) -> None:
        """The hook of `nnx.view`."""
        if deterministic is not None:
            self.deterministic = deterministic


def on_attention(dropout: Dropout) -> dict[str, Any]:
    """The arguments with which `kernels_pallas.attention` does this layer's work."""
    key = _next_key(dropout)
    return {} if key is None else {"dropout": dropout.p, "dropout_key": key}


def _next_key(dropout: Dropout) -> jax.Array | None:
    if dropout.deterministic or dropout.p == 0:
        return None
    if dropout.rngs is None:
        raise ValueError("Dropout needs rngs= to train. Pass nnx.Rngs(0), or call eval().")
    return dropout.rngs()
