"""Activation layers that look along an axis."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.checks import check_count
from paddlejax.nn import functional, initializer
from paddlejax.nn._layer import Layer
from paddlejax.nn._parameters import Attr, parameter, required_weight
from paddlejax.nn._stateless import Stateless


class PReLU(Layer):
    """`functional.prelu`, with its slopes under Paddle's key, `_weight`.

    Args:
        num_parameters: 1, or the number of channels.
        init: The slopes' first value.
        weight_attr: A `ParamAttr` or an initializer.
        data_format: Where the channels are, as for `functional.batch_norm`.
        dtype: That of the slopes.
        rngs: Needed only by a random initializer.

    >>> PReLU()(jnp.array([-2.0, 3.0])).tolist()
    [-0.5, 3.0]
    """

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Attr = None,
        data_format: str = "NCHW",
        name: str | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        check_count("num_parameters", num_parameters)
        self.data_format = data_format
        attr, default = required_weight(weight_attr), initializer.Constant(init)
        self._weight = parameter("weight", attr, default, (num_parameters,), dtype, rngs)

    def forward(self, x: ArrayLike) -> jax.Array:
        return functional.prelu(x, self._weight[...], self.data_format)


class GLU(Stateless):
    """`functional.glu` as a layer.

    >>> GLU()(jnp.array([4.0, 0.0])).tolist()
    [2.0]
    """

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(functional.glu, axis=axis)


class Maxout(Stateless):
    """`functional.maxout` as a layer.

    >>> Maxout(2)(jnp.array([[1.0, 3.0, 2.0, 0.0]])).tolist()
    [[3.0, 2.0]]
    """

    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__(functional.maxout, groups=groups, axis=axis)
