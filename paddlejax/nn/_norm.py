"""Batch and layer normalisation."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from paddlejax._checks import check_count, working_dtype
from paddlejax.nn import functional
from paddlejax.nn._parameters import Attr, parameter, value_of
from paddlejax.nn.functional._norm import as_shape
from paddlejax.nn.functional._windows import check_images, spatial_axes


class BatchNorm2D(nnx.Module):
    """`functional.batch_norm` over images, with Paddle's keys: `weight, bias, _mean, _variance`.

    The last two are `nnx.BatchStat`s in at least float32, and each call in training moves them.
    `eval()`, on this layer or a model around it, uses them instead.
    """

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
        spatial_axes(data_format)
        self.momentum, self.epsilon, self.data_format = momentum, epsilon, data_format
        self.use_global_stats = use_global_stats
        self.use_running_average = False  # The name that NNX's train() and eval() set.
        shape = (num_features,)
        self.weight = parameter("weight", weight_attr, initializers.ones, shape, dtype, rngs)
        self.bias = parameter("bias", bias_attr, initializers.zeros, shape, dtype, rngs)
        self._mean = nnx.BatchStat(jnp.zeros(shape, working_dtype(dtype)))
        self._variance = nnx.BatchStat(jnp.ones(shape, working_dtype(dtype)))

    def __call__(self, x: ArrayLike) -> jax.Array:
        frozen = (
            self.use_running_average if self.use_global_stats is None else self.use_global_stats
        )
        y, mean, variance = functional.batch_norm(
            check_images(x, self.data_format),
            self._mean[...],
            self._variance[...],
            value_of(self.weight),
            value_of(self.bias),
            not frozen,
            self.momentum,
            self.epsilon,
            self.data_format,
        )
        if not frozen:
            self._mean[...], self._variance[...] = mean, variance
        return y

    def set_view(self, use_running_average: bool | None = None) -> None:
        """The hook of `nnx.view`."""
        if use_running_average is not None:
            self.use_running_average = use_running_average


class LayerNorm(nnx.Module):
    """`functional.layer_norm`. As in Paddle, `weight` and `bias` are flat."""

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
        for size in self.normalized_shape:
            check_count("Each size in normalized_shape", size)
        shape = (math.prod(self.normalized_shape),)
        self.weight = parameter("weight", weight_attr, initializers.ones, shape, dtype, rngs)
        self.bias = parameter("bias", bias_attr, initializers.zeros, shape, dtype, rngs)

    def __call__(self, x: ArrayLike) -> jax.Array:
        return functional.layer_norm(
            x, self.normalized_shape, value_of(self.weight), value_of(self.bias), self.epsilon
        )
