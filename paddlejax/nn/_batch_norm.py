"""Batch normalisation."""

from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas._internal import ACTIVATIONS, Convolution
from paddlejax._core.checks import as_floating, check_choice, check_count, widen, working_dtype
from paddlejax.nn._activation import BY_NAME
from paddlejax.nn._layer import Layer
from paddlejax.nn._parameters import Attr, ParamAttr, metadata_of, parameter, value_of
from paddlejax.nn.functional._norm import DATA_FORMATS, channel_axis, moved, normalize
from paddlejax.nn.functional._windows import Layout

_OLD_NAMES = {"hard_swish": "hardswish", "hard_sigmoid": "hardsigmoid"}


class BatchNormBase(Layer):
    _formats: ClassVar[tuple[str, ...]] = DATA_FORMATS
    _inference_flag = "use_running_average"

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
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

    def forward(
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
        running = self._mean[...], self._variance[...]
        y, mean, variance = self._with(source, *running, self._is_frozen, residual, activation)
        if not self._is_frozen:
            self._mean[...], self._variance[...] = mean, variance
        return y

    def _with(
        self,
        source: jax.Array | Convolution,
        mean: jax.Array,
        variance: jax.Array,
        frozen: bool,
        residual: ArrayLike | None,
        activation: str | None,
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        return normalize(
            source,
            *(mean, variance, value_of(self.weight), value_of(self.bias)),
            *(frozen, self.momentum, self.epsilon, self.data_format),
            residual=residual,
            activation=activation,
        )

    @property
    def _is_frozen(self) -> bool:
        always = self.use_global_stats
        return self.use_running_average if always is None else always

    def set_view(self, use_running_average: bool | None = None) -> None:  # type: ignore[override]
        """The hook of `nnx.view`."""
        if use_running_average is not None:
            self.use_running_average = use_running_average

    def _checked(self, x: ArrayLike) -> jax.Array:
        x = jnp.asarray(x)
        if x.ndim < 2:
            raise ValueError(f"A batch norm needs a batch axis and a channel axis, got {x.shape}.")
        return x


class BatchNorm2D(BatchNormBase):
    """`functional.batch_norm` over images, with Paddle's keys: `weight, bias, _mean, _variance`.

    The last two are `nnx.BatchStat`s in at least float32, and each call in training moves them.
    `eval()`, on this layer or a model around it, uses them instead. A call takes a batch of images
    and returns an array like it.

    Args:
        num_features: The number of channels, and the length of all four arrays.
        momentum: The share of a running statistic that a call keeps.
        epsilon: Added to the variance.
        weight_attr, bias_attr: As for `Linear`, or False for no such parameter. Default: 1 and 0.
        data_format: `"NCHW"` or `"NHWC"`.
        use_global_stats: True always uses the running statistics, and False never. None follows
            `train()` and `eval()`.
        dtype: That of the parameters.
        rngs: Needed only by a random initializer.

    >>> import numpy as np
    >>> norm = BatchNorm2D(1, momentum=0.5)
    >>> _ = nnx.jit(lambda norm, x: norm(x))(norm, np.arange(4.0).reshape(1, 1, 2, 2))
    >>> norm._mean[...].tolist()  # Halfway from 0 to 1.5.
    [0.75]
    """

    _formats = ("NCHW", "NHWC")

    def _checked(self, x: ArrayLike) -> jax.Array:
        return Layout(2, self.data_format).checked(x)


class BatchNorm1D(BatchNormBase):
    """`BatchNorm2D` over `[batch, channels]` or over sequences.

    Args:
        num_features: The number of channels.
        momentum, epsilon, weight_attr, bias_attr, use_global_stats: As for `BatchNorm2D`.
        data_format: `"NC"` or `"NCL"` if the channels are the second axis, `"NLC"` if the last.
        dtype: That of the parameters.
        rngs: Needed only by a random initializer.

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
        name: str | None = None,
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


class BatchNorm3D(BatchNormBase):
    """`BatchNorm2D` over volumes.

    Args:
        num_features, momentum, epsilon, weight_attr, bias_attr, use_global_stats: As there.
        data_format: `"NCDHW"` or `"NDHWC"`.
        dtype, rngs: As there.

    >>> BatchNorm3D(3)._mean.shape
    (3,)
    """

    _formats = ("NCDHW", "NDHWC")

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCDHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        options = momentum, epsilon, weight_attr, bias_attr, data_format, use_global_stats
        super().__init__(num_features, *options, dtype=dtype, rngs=rngs)

    def _checked(self, x: ArrayLike) -> jax.Array:
        return Layout(3, self.data_format).checked(x)


class BatchNorm(BatchNormBase):
    """Paddle's older batch norm, for any number of axes and with an activation.

    Its keys are those of `BatchNorm2D`. Unlike there, `use_global_stats=False` still uses the
    running statistics after `eval()`.

    Args:
        num_channels: The length of its four arrays.
        act: The name of an activation in `functional`, which is applied last.
        is_test: Start as after `eval()`.
        momentum, epsilon, dtype, rngs: As for `BatchNorm2D`.
        param_attr, bias_attr: For the weight and the bias.
        data_layout: `"NCHW"` if the channels are the second axis, `"NHWC"` if the last.
        in_place: XLA decides that, and the values are the same.
        moving_mean_name, moving_variance_name: The running statistics' names, as in a `ParamAttr`.
        do_model_average_for_mean_and_var: Their `do_model_average`.
        use_global_stats: Use the running statistics in training too.
        trainable_statistics: Use the batch's, and move the running ones, after `eval()` too.

    >>> BatchNorm(1, act="relu", epsilon=0.0)(jnp.array([[1.0], [5.0]])).tolist()
    [[0.0], [1.0]]
    """

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Attr = None,
        bias_attr: Attr = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
        *,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        frozen = True if use_global_stats else False if trainable_statistics else None
        options = momentum, epsilon, param_attr, bias_attr, data_layout, frozen
        super().__init__(num_channels, *options, dtype=dtype, rngs=rngs)
        self.act = _OLD_NAMES.get(act or "", act)
        check_choice("act", self.act, (None, *BY_NAME))
        self.training = not is_test
        for held, name in ((self._mean, moving_mean_name), (self._variance, moving_variance_name)):
            attr = ParamAttr(name, do_model_average=do_model_average_for_mean_and_var)
            for key, value in metadata_of(attr).items():
                held.set_metadata(key, value)

    def _normalized(
        self, source: jax.Array | Convolution, residual: ArrayLike | None, activation: str | None
    ) -> jax.Array:
        if self.act is None:
            return super()._normalized(source, residual, activation)
        if residual is not None or activation is not None:
            raise ValueError("A BatchNorm with act= takes no residual and no further activation.")
        if (fused := "silu" if self.act == "swish" else self.act) in ACTIVATIONS:
            return super()._normalized(source, None, fused)
        return BY_NAME[self.act](super()._normalized(source, None, None))


class SyncBatchNorm(BatchNormBase):
    """Batch norm over the whole of a batch that is spread over devices, for any number of axes.

    Under `jit` every batch norm does that. This one does so inside `shard_map` and `pmap` too.

    Args:
        num_features, momentum, epsilon, dtype, rngs: As for `BatchNorm2D`.
        weight_attr, bias_attr: As there, but False keeps the key, at a value that is not trained.
        data_format: Where the channels are, as for `functional.batch_norm`.
        axis_name: The mapped axes that the batch is spread over. Default: all of a `shard_map`'s.

    >>> SyncBatchNorm(1, epsilon=0.0)(jnp.array([[1.0], [5.0]])).tolist()
    [[-1.0], [1.0]]
    """

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        name: str | None = None,
        *,
        axis_name: str | tuple[str, ...] | None = None,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        weight, bias = (
            ParamAttr(trainable=False) if a is False else a for a in (weight_attr, bias_attr)
        )
        options = momentum, epsilon, weight, bias, data_format
        super().__init__(num_features, *options, dtype=dtype, rngs=rngs)
        self.axis_name = axis_name

    @classmethod
    def convert_sync_batchnorm(cls, layer: Any) -> Any:
        """`layer`, in which each batch norm without an `act` is now a `SyncBatchNorm`.

        The parameters and statistics stay the same objects, under the same keys.
        """
        ours = BatchNorm, BatchNorm1D, BatchNorm2D, BatchNorm3D
        for _, norm in nnx.iter_modules(layer):
            if type(norm) in ours and getattr(norm, "act", None) is None:
                object.__setattr__(norm, "__class__", cls)
                cast(SyncBatchNorm, norm).axis_name = None
        return layer

    def _normalized(
        self, source: jax.Array | Convolution, residual: ArrayLike | None, activation: str | None
    ) -> jax.Array:
        names = self.axis_name or jax.sharding.get_abstract_mesh().manual_axes
        if self._is_frozen or not names:
            return super()._normalized(source, residual, activation)
        x = source.output() if isinstance(source, Convolution) else source
        others = range(x.ndim - 1)
        mean = jax.lax.pmean(widen(x).mean(others), names)
        variance = jax.lax.pmean(jnp.square(widen(x) - mean).mean(others), names)
        for held, batch in ((self._mean, mean), (self._variance, variance)):
            held[...] = moved(held[...], batch, self.momentum)
        return self._with(x, mean, variance, True, residual, activation)[0]
