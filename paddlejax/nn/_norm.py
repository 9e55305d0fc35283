"""Normalisation of each example by its own statistics."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.checks import check_choice, check_count
from paddlejax.nn import functional
from paddlejax.nn._layer import Layer
from paddlejax.nn._parameters import Attr, parameter, value_of
from paddlejax.nn._stateless import Stateless
from paddlejax.nn.functional._instance_norm import check_no_running_statistics
from paddlejax.nn.functional._norm import as_shape, channel_axis
from paddlejax.nn.functional._windows import Layout


class GroupNorm(Layer):
    """`functional.group_norm`, with a `weight` and a `bias` for each channel.

    A call takes `[batch, channels, ...]`, or channels last, and returns an array like it.

    Args:
        num_groups, num_channels: The number of runs of channels, which must divide their number.
        epsilon: Added to the variance.
        weight_attr, bias_attr: As for `Linear`, or False for no such parameter. Default: 1 and 0.
        data_format: Where the channels are, as for `functional.batch_norm`.
        dtype: That of the parameters.
        rngs: Needed only by a random initializer.

    >>> GroupNorm(2, 4, epsilon=0.0)(jnp.array([[1.0, 3.0, 20.0, 4.0]])).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        name: str | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        check_count("num_groups", num_groups)
        check_count("num_channels", num_channels)
        channel_axis(data_format)
        if num_channels % num_groups:
            raise ValueError(f"num_groups={num_groups} must divide num_channels={num_channels}.")
        self.num_groups, self.epsilon, self.data_format = num_groups, epsilon, data_format
        shape = (num_channels,)
        self.weight = parameter("weight", weight_attr, initializers.ones, shape, dtype, rngs)
        self.bias = parameter("bias", bias_attr, initializers.zeros, shape, dtype, rngs)

    def forward(self, x: ArrayLike) -> jax.Array:
        affine = value_of(self.weight), value_of(self.bias)
        return functional.group_norm(x, self.num_groups, self.epsilon, *affine, self.data_format)


class LayerNorm(Layer):
    """`functional.layer_norm`. As in Paddle, `weight` and `bias` are flat.

    A call takes `[..., *normalized_shape]`, and returns an array like it.

    Args:
        normalized_shape: The sizes of the last axes, which the statistics are taken over.
        epsilon: Added to the variance.
        weight_attr, bias_attr: As for `Linear`, or False for no such parameter. Default: 1 and 0.
        dtype: That of the parameters.
        rngs: Needed only by a random initializer.

    >>> LayerNorm(2, epsilon=0.0)(jnp.array([1.0, 5.0])).tolist()
    [-1.0, 1.0]
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: str | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        self.normalized_shape, self.epsilon = as_shape(normalized_shape), epsilon
        shape = _flat(self.normalized_shape)
        self.weight = parameter("weight", weight_attr, initializers.ones, shape, dtype, rngs)
        self.bias = parameter("bias", bias_attr, initializers.zeros, shape, dtype, rngs)

    def forward(self, x: ArrayLike) -> jax.Array:
        return functional.layer_norm(
            x, self.normalized_shape, value_of(self.weight), value_of(self.bias), self.epsilon
        )


class RMSNorm(Layer):
    """`functional.rms_norm`, with a flat `weight`.

    A call takes `[..., *normalized_shape]`, and returns an array like it.

    Args:
        normalized_shape: The sizes of the last axes, which the mean is taken over.
        epsilon: Added to the mean square.
        weight_attr: A `ParamAttr` or an initializer, or False for no weight. Default: 1.
        dtype: That of the weight.
        rngs: Needed only by a random initializer.

    >>> RMSNorm(4, epsilon=0.0)(jnp.array([4.0, 0.0, 0.0, 0.0])).tolist()
    [2.0, 0.0, 0.0, 0.0]
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        name: str | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        self.normalized_shape, self.epsilon = as_shape(normalized_shape), epsilon
        shape = _flat(self.normalized_shape)
        self.weight = parameter("weight", weight_attr, initializers.ones, shape, dtype, rngs)

    def forward(self, x: ArrayLike) -> jax.Array:
        return functional.rms_norm(x, self.normalized_shape, value_of(self.weight), self.epsilon)


def _flat(normalized_shape: tuple[int, ...]) -> tuple[int]:
    for size in normalized_shape:
        check_count("Each size in normalized_shape", size)
    return (math.prod(normalized_shape),)


class _InstanceNorm(Layer):
    _formats: ClassVar[tuple[str, str]]

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str | None = None,
        name: str | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        check_count("num_features", num_features)
        check_no_running_statistics(momentum)
        self.epsilon, self.data_format = epsilon, data_format or self._formats[0]
        check_choice("data_format", self.data_format, self._formats)
        shape = (num_features,)
        self.scale = parameter("weight", weight_attr, initializers.ones, shape, dtype, rngs)
        self.bias = parameter("bias", bias_attr, initializers.zeros, shape, dtype, rngs)

    def forward(self, input: ArrayLike) -> jax.Array:
        x = Layout(len(self.data_format) - 2, self.data_format).checked(input)
        affine = value_of(self.scale), value_of(self.bias)
        options: Any = {"eps": self.epsilon, "data_format": self.data_format}
        return functional.instance_norm(x, None, None, *affine, **options)


class InstanceNorm2D(_InstanceNorm):
    """`functional.instance_norm` over images, with Paddle's keys: `scale` and `bias`.

    Args:
        num_features: The number of channels.
        epsilon: Added to the variance.
        momentum: Only the default is taken, since there are no running statistics.
        weight_attr, bias_attr, dtype, rngs: As for `LayerNorm`.
        data_format: `"NCHW"`, the default, or `"NHWC"`.

    >>> InstanceNorm2D(1, 0.0)(jnp.array([[[[1.0, 5.0]]]])).tolist()
    [[[[-1.0, 1.0]]]]
    """

    _formats = ("NCHW", "NHWC")


class InstanceNorm1D(_InstanceNorm):
    """`InstanceNorm2D` over sequences.

    Args:
        num_features, epsilon, momentum, weight_attr, bias_attr, dtype, rngs: As there.
        data_format: `"NCL"`, the default, or `"NLC"`.

    >>> InstanceNorm1D(3).scale.shape
    (3,)
    """

    _formats = ("NCL", "NLC")


class InstanceNorm3D(_InstanceNorm):
    """`InstanceNorm2D` over volumes.

    Args:
        num_features, epsilon, momentum, weight_attr, bias_attr, dtype, rngs: As there.
        data_format: `"NCDHW"`, the default, or `"NDHWC"`.

    >>> InstanceNorm3D(3).scale.shape
    (3,)
    """

    _formats = ("NCDHW", "NDHWC")


class LocalResponseNorm(Stateless):
    """`functional.local_response_norm` as a layer.

    Args:
        size, alpha, beta, k, data_format: As there.

    >>> LocalResponseNorm(1, 1.0, 0.5, 0.0)(jnp.array([[[-3.0, 2.0]]])).round(3).tolist()
    [[[-1.0, 1.0]]]
    """

    def __init__(
        self,
        size: int,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        options = {"size": size, "alpha": alpha, "beta": beta, "k": k, "data_format": data_format}
        super().__init__(functional.local_response_norm, **options)
