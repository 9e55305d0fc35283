"""The dense layer."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.checks import check_count
from paddlejax._core.paths import AXES_TAG
from paddlejax.nn import functional
from paddlejax.nn._layer import Layer
from paddlejax.nn._parameters import Attr, parameter, required_weight, value_of


class Linear(Layer):
    """`functional.linear` with a `weight [in, out]` and a `bias [out]`.

    A call takes `[..., in]` and returns `[..., out]`.

    Args:
        in_features, out_features: `in` and `out`.
        weight_attr: A `ParamAttr` or an initializer. Default: `initializer.XavierUniform`.
        bias_attr: A `ParamAttr` or an initializer, or False for no bias. Default: zeros.
        dtype: That of the parameters.
        rngs: For the initial parameters.

    >>> Linear(4, 4, rngs=nnx.Rngs(0))(jnp.ones((1, 2, 4))).shape
    (1, 2, 4)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: str | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        check_count("in_features", in_features)
        check_count("out_features", out_features)
        self.weight = parameter(
            "weight",
            required_weight(weight_attr),
            initializers.xavier_uniform(),
            (in_features, out_features),
            dtype,
            rngs,
            **{AXES_TAG: (-2, -1)},
        )
        self.bias = parameter("bias", bias_attr, initializers.zeros, (out_features,), dtype, rngs)

    def forward(self, x: ArrayLike) -> jax.Array:
        return functional.linear(x, self.weight[...], value_of(self.bias))
