"""Batch, layer and group normalisation."""

import math
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas._internal import Convolution
from paddlejax._core.checks import as_floating, check_choice, check_count, working_dtype
from paddlejax.nn import functional
from paddlejax.nn._parameters import Attr, parameter, value_of
from paddlejax.nn.functional._norm import as_shape, channel_axis, normalize
from paddlejax.nn.functional._windows import Layout


class _BatchNorm(nnx.Module):
    _formats: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        check_count("num_features", num_features)
        check_choice("data_format", data_format, self._formats)
        self.momentum, self.epsilon, self.data_format = momentum, epsilon, data_format
        self.use_global_stats = use_global_stats
        self.use_running_average = False  # The name that NNX's train() and eval() set.
        shape = (num_features,)
        self.weight = parameter("weight", weight_attr, initializers.ones, shape, dtype, rngs)
        self.bias = parameter("bias", bias_attr, initializers.zeros, shape, dtype, rngs)
        self._mean = nnx.BatchStat(jnp.zeros(shape, working_dtype(dtype)))
        self._variance = nnx.BatchStat(jnp.ones(shape, working_dtype(dtype)))

    def __call__(
        self, x: ArrayLike, *, residual: ArrayLike | None = None, activation: str | None = None
    ) -> jax.Array:
        """Normalise `x`, and in training move the running statistics.

        Args:
            x: A batch in `data_format`.
            residual, activation: As for `functional.batch_norm`.

        Returns:
            `activation(norm(x) + residual)`, an array like `x`.
        """
        values = jnp.moveaxis(as_floating(self._checked(x)), channel_axis(self.data_format), -1)
        return self._normalized(values, residual, activation)

    def _normalized(
        self, source: jax.Array | Convolution, residual: ArrayLike | None, activation: str | None
    ) -> jax.Array:
        frozen = (
            self.use_running_average if self.use_global_stats is None else self.use_global_stats
        )
        y, mean, variance = normalize(
            source,
            *(self._mean[...], self._variance[...], value_of(self.weight), value_of(self.bias)),
            *(frozen, self.momentum, self.epsilon, self.data_format),
            residual=residual,
            activation=activation,
        )
        if not frozen:
            self._mean[...], self._variance[...] = mean, variance
        return y

    def set_view(self, use_running_average: bool | None = None) -> None:
        """The hook of `nnx.view`."""
        if use_running_average is not None:
            self.use_running_average = use_running_average

    def _checked(self, x: ArrayLike) -> jax.Array:
        raise NotImplementedError


class BatchNorm2D(_BatchNorm):
    """`functional.batch_norm` over images, with Paddle's keys: `weight, bias, _mean, _variance`.

    The last two are `nnx.BatchStat`s in at least float32, and each call in training moves them.
    `eval()`, on this layer or a model around it, uses them instead. A call takes a batch of images
    and returns an array like it.

    Args:
        num_features: The number of channels, and the length of all four arrays.
        momentum: The share of a running statistic that a call keeps.
        epsilon: Added to the variance.
        weight_attr, bias_attr: JAX initializers, or False for no such parameter. Default: 1 and 0.
        data_format: `"NCHW"` or `"NHWC"`.
        use_global_stats: True always uses the running statistics, and False never. None follows
            `train()` and `eval()`.
        dtype: That of the parameters.
        rngs: Needed only by an initializer other than zeros and ones.

    >>> import numpy as np
    >>> norm = BatchNorm2D(1, momentum=0.5)
    >>> _ = nnx.jit(lambda norm, x: norm(x))(norm, np.arange(4.0).reshape(1, 1, 2, 2))
    >>> norm._mean[...].tolist()  # Halfway from 0 to 1.5.
    [0.75]
    """

    _formats = ("NCHW", "NHWC")

    def _checked(self, x: ArrayLike) -> jax.Array:
        return Layout(2, self.data_format).checked(x)


class BatchNorm1D(_BatchNorm):
    """`BatchNorm2D` over `[batch, channels]` or over sequences.

    Args:
        num_features: The number of channels.
        momentum, epsilon, weight_attr, bias_attr, use_global_stats: As for `BatchNorm2D`.
        data_format: `"NC"` or `"NCL"` if the channels are the second axis, `"NLC"` if the last.
        dtype: That of the parameters.
        rngs: Needed only by an initializer other than zeros and ones.

    >>> BatchNorm1D(1, epsilon=0.0)(jnp.array([[1.0], [5.0]])).tolist()
    [[-1.0], [1.0]]
    """

    _formats = ("NC", "NCL", "NLC", "NCHW", "NHWC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCL",
        use_global_stats: bool | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        options = momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats
        super().__init__(num_features, *options, dtype=dtype, rngs=rngs)

    def _checked(self, x: ArrayLike) -> jax.Array:
        x = jnp.asarray(x)
        if x.ndim not in (2, 3):
            raise ValueError(f"BatchNorm1D takes two or three axes, but got shape {x.shape}.")
        return x


class GroupNorm(nnx.Module):
    """`functional.group_norm`, with a `weight` and a `bias` for each channel.

    A call takes `[batch, channels, ...]`, or channels last, and returns an array like it.

    Args:
        num_groups, num_channels: The number of runs of channels, which must divide their number.
        epsilon: Added to the variance.
        weight_attr, bias_attr: JAX initializers, or False for no such parameter. Default: 1 and 0.
        data_format: Where the channels are, as for `functional.batch_norm`.
        dtype: That of the parameters.
        rngs: Needed only by an initializer other than zeros and ones.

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

    def __call__(self, x: ArrayLike) -> jax.Array:
        affine = value_of(self.weight), value_of(self.bias)
        return functional.group_norm(x, self.num_groups, self.epsilon, *affine, self.data_format)


class LayerNorm(nnx.Module):
    """`functional.layer_norm`. As in Paddle, `weight` and `bias` are flat.

    A call takes `[..., *normalized_shape]`, and returns an array like it.

    Args:
        normalized_shape: The sizes of the last axes, which the statistics are taken over.
        epsilon: Added to the variance.
        weight_attr, bias_attr: JAX initializers, or False for no such parameter. Default: 1 and 0.
        dtype: That of the parameters.
        rngs: Needed only by an initializer other than zeros and ones.

    >>> LayerNorm(2, epsilon=0.0)(jnp.array([1.0, 5.0])).tolist()
    [-1.0, 1.0]
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        self.normalized_shape, self.epsilon = as_shape(normalized_shape), epsilon
        shape = _flat(self.normalized_shape)
        self.weight = parameter("weight", weight_attr, initializers.ones, shape, dtype, rngs)
        self.bias = parameter("bias", bias_attr, initializers.zeros, shape, dtype, rngs)

    def __call__(self, x: ArrayLike) -> jax.Array:
        return functional.layer_norm(
            x, self.normalized_shape, value_of(self.weight), value_of(self.bias), self.epsilon
        )


class RMSNorm(nnx.Module):
    """`functional.rms_norm`, with a flat `weight`.

    A call takes `[..., *normalized_shape]`, and returns an array like it.

    Args:
        normalized_shape: The sizes of the last axes, which the mean is taken over.
        epsilon: Added to the mean square.
        weight_attr: A JAX initializer, or False for no weight. Default: 1.
        dtype: That of the weight.
        rngs: Needed only by an initializer other than zeros and ones.

    >>> RMSNorm(4, epsilon=0.0)(jnp.array([4.0, 0.0, 0.0, 0.0])).tolist()
    [2.0, 0.0, 0.0, 0.0]
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        self.normalized_shape, self.epsilon = as_shape(normalized_shape), epsilon
        shape = _flat(self.normalized_shape)
        self.weight = parameter("weight", weight_attr, initializers.ones, shape, dtype, rngs)

    def __call__(self, x: ArrayLike) -> jax.Array:
        return functional.rms_norm(x, self.normalized_shape, value_of(self.weight), self.epsilon)


def _flat(normalized_shape: tuple[int, ...]) -> tuple[int]:
    for size in normalized_shape:
        check_count("Each size in normalized_shape", size)
    return (math.prod(normalized_shape),)
