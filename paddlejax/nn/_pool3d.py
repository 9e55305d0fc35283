"""Layers that pool volumes."""

from paddlejax.nn._stateless import Stateless
from paddlejax.nn.functional import _pool3d
from paddlejax.nn.functional._pooling import OutputSize
from paddlejax.nn.functional._windows import Padding, Size


class MaxPool3D(Stateless):
    """`functional.max_pool3d` as a layer.

    Args:
        kernel_size, stride, padding, return_mask, ceil_mode, data_format: As for the function.

    >>> import jax.numpy as jnp
    >>> MaxPool3D(2)(jnp.arange(8.0).reshape(1, 1, 2, 2, 2)).tolist()
    [[[[[7.0]]]]]
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            _pool3d.max_pool3d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            return_mask=return_mask,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class AvgPool3D(Stateless):
    """`functional.avg_pool3d` as a layer.

    Args:
        kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format:
            As for the function.

    >>> import jax.numpy as jnp
    >>> AvgPool3D(2)(jnp.arange(8.0).reshape(1, 1, 2, 2, 2)).tolist()
    [[[[[3.5]]]]]
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            _pool3d.avg_pool3d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            exclusive=exclusive,
            divisor_override=divisor_override,
            data_format=data_format,
        )


class AdaptiveAvgPool3D(Stateless):
    """`functional.adaptive_avg_pool3d` as a layer.

    Args:
        output_size, data_format: As for the function.

    >>> import jax.numpy as jnp
    >>> AdaptiveAvgPool3D(1)(jnp.arange(8.0).reshape(1, 1, 2, 2, 2)).tolist()
    [[[[[3.5]]]]]
    """

    def __init__(
        self, output_size: OutputSize, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(
            _pool3d.adaptive_avg_pool3d, output_size=output_size, data_format=data_format
        )


class AdaptiveMaxPool3D(Stateless):
    """`functional.adaptive_max_pool3d` as a layer.

    Args:
        output_size, return_mask, data_format: As for the function.

    >>> import jax.numpy as jnp
    >>> AdaptiveMaxPool3D(1)(jnp.arange(8.0).reshape(1, 1, 2, 2, 2)).tolist()
    [[[[[7.0]]]]]
    """

    def __init__(
        self,
        output_size: OutputSize,
        return_mask: bool = False,
        name: str | None = None,
        *,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(
            _pool3d.adaptive_max_pool3d,
            output_size=output_size,
            return_mask=return_mask,
            data_format=data_format,
        )
