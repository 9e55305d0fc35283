"""Dropout."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
from flax import nnx
from jax.typing import ArrayLike

from paddlejax._core.checks import check_number
from paddlejax.nn import functional
from paddlejax.nn._layer import Layer
from paddlejax.nn._stateless import frozen


class Dropout(Layer):
    """`functional.dropout` with its own stream of keys. A call returns an array like its input.

    `eval()`, on this layer or a model around it, switches it off.

    Args:
        p: The probability of dropping a value.
        axis, mode: As for `functional.dropout`.
        inplace: XLA decides that, and the values are the same.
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
        name: str | None = None,
        *,
        inplace: bool = False,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        check_number("p", p, 0, 1)
        if isinstance(axis, bool):
            raise TypeError(f"Dropout takes axis second. Write inplace={axis} by keyword.")
        self.p, self.axis, self.mode = p, frozen(axis), mode
        self.rngs = nnx.data(None if rngs is None else rngs["dropout"].fork())

    def forward(self, x: ArrayLike) -> jax.Array:
        key = _next_key(self)
        return functional.dropout(x, self.p, self.axis, self.training, self.mode, key=key)


class _ChannelDropout(Dropout):
    _function: ClassVar[Callable[..., jax.Array]]
    data_format: str

    def forward(self, x: ArrayLike) -> jax.Array:
        return self._function(x, self.p, self.training, self.data_format, key=_next_key(self))


class Dropout2D(_ChannelDropout):
    """`functional.dropout2d` with its own stream of keys.

    Args:
        p, rngs: As for `Dropout`.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> Dropout2D(rngs=nnx.Rngs(0))(jax.numpy.ones((1, 1, 8, 8))).shape
    (1, 1, 8, 8)
    """

    _function = staticmethod(functional.dropout2d)

    def __init__(
        self,
        p: float = 0.5,
        data_format: str = "NCHW",
        name: str | None = None,
        *,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        super().__init__(p, rngs=rngs)
        self.data_format = data_format


class Dropout3D(_ChannelDropout):
    """`functional.dropout3d` with its own stream of keys.

    Args:
        p, rngs: As for `Dropout`.
        data_format: `"NCDHW"` or `"NDHWC"`.

    >>> Dropout3D(0.0)(jax.numpy.ones((1, 1, 1, 1, 2))).shape
    (1, 1, 1, 1, 2)
    """

    _function = staticmethod(functional.dropout3d)

    def __init__(
        self,
        p: float = 0.5,
        data_format: str = "NCDHW",
        name: str | None = None,
        *,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        super().__init__(p, rngs=rngs)
        self.data_format = data_format


class AlphaDropout(Dropout):
    """`functional.alpha_dropout` with its own stream of keys. `p` and `rngs` are `Dropout`'s.

    >>> len(set(AlphaDropout(rngs=nnx.Rngs(0))(jax.numpy.ones(64)).tolist()))
    2
    """

    def __init__(
        self, p: float = 0.5, name: str | None = None, *, rngs: nnx.Rngs | None = None
    ) -> None:
        super().__init__(p, rngs=rngs)

    def forward(self, x: ArrayLike) -> jax.Array:
        return functional.alpha_dropout(x, self.p, self.training, key=_next_key(self))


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
