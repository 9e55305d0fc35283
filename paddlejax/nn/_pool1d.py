"""Layers that pool sequences."""

from paddlejax.nn._stateless import Stateless
from paddlejax.nn.functional import _pool1d
from paddlejax.nn.functional._pooling import OutputSize
from paddlejax.nn.functional._windows import Padding, Size


class MaxPool1D(Stateless):
    """`functional.max_pool1d` as a layer.

    Args:
        kernel_size, stride, padding, return_mask, ceil_mode, data_format: As for the function.

    >>> import jax.numpy as jnp
    >>> MaxPool1D(2)(jnp.array([[[1.0, 4.0, 3.0, 1.0]]])).tolist()
    [[[4.0, 3.0]]]
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
        *,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            _pool1d.max_pool1d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            return_mask=return_mask,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class AvgPool1D(Stateless):
    """`functional.avg_pool1d` as a layer.

    Args:
        kernel_size, stride, padding, exclusive, ceil_mode, data_format: As for the function.

    >>> import jax.numpy as jnp
    >>> AvgPool1D(2)(jnp.array([[[1.0, 4.0, 3.0, 1.0]]])).tolist()
    [[[2.5, 2.0]]]
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
        *,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            _pool1d.avg_pool1d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            exclusive=exclusive,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class AdaptiveAvgPool1D(Stateless):
    """`functional.adaptive_avg_pool1d` as a layer.

    Args:
        output_size, data_format: As for the function.

    >>> import jax.numpy as jnp
    >>> AdaptiveAvgPool1D(2)(jnp.array([[[1.0, 4.0, 3.0, 1.0]]])).tolist()
    [[[2.5, 2.0]]]
    """

    def __init__(
        self, output_size: OutputSize, name: str | None = None, *, data_format: str = "NCL"
    ) -> None:
        super().__init__(
            _pool1d.adaptive_avg_pool1d, output_size=output_size, data_format=data_format
        )


class AdaptiveMaxPool1D(Stateless):
    """`functional.adaptive_max_pool1d` as a layer.

    Args:
        output_size, return_mask, data_format: As for the function.

    >>> import jax.numpy as jnp
    >>> AdaptiveMaxPool1D(2)(jnp.array([[[1.0, 4.0, 3.0, 1.0]]])).tolist()
    [[[4.0, 3.0]]]
    """

    def __init__(
        self,
        output_size: OutputSize,
        return_mask: bool = False,
        name: str | None = None,
        *,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(
            _pool1d.adaptive_max_pool1d,
            output_size=output_size,
            return_mask=return_mask,
            data_format=data_format,
        )
