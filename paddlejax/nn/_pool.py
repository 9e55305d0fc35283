"""Layers that pool images."""

from paddlejax.nn import functional
from paddlejax.nn._stateless import Stateless
from paddlejax.nn.functional._pooling import OutputSize
from paddlejax.nn.functional._windows import Padding, Size


class MaxPool2D(Stateless):
    """`functional.max_pool2d` as a layer.

    A call takes `[batch, channels, height, width]` in `data_format`, and pools the two sides.

    Args:
        kernel_size, stride, padding, ceil_mode: The windows, as for the function.
        return_mask: Return a pair, whose second array holds each maximum's `row * width + column`.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> import jax.numpy as jnp
    >>> MaxPool2D(2)(jnp.arange(4.0).reshape(1, 1, 2, 2)).tolist()
    [[[[3.0]]]]
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            functional.max_pool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            return_mask=return_mask,
            ceil_mode=ceil_mode,
            data_format=data_format,
        )


class AvgPool2D(Stateless):
    """`functional.avg_pool2d` as a layer.

    A call takes `[batch, channels, height, width]` in `data_format`, and pools the two sides.

    Args:
        kernel_size, stride, padding, ceil_mode: The windows, as for `functional.max_pool2d`.
        exclusive: Divide by the number of real pixels. False counts the padding too.
        divisor_override: A number to divide each window's sum by instead.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> import jax.numpy as jnp
    >>> AvgPool2D(2)(jnp.arange(4.0).reshape(1, 1, 2, 2)).tolist()
    [[[[1.5]]]]
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            functional.avg_pool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            ceil_mode=ceil_mode,
            exclusive=exclusive,
            divisor_override=divisor_override,
            data_format=data_format,
        )


class AdaptiveAvgPool2D(Stateless):
    """`functional.adaptive_avg_pool2d` as a layer, which pools any image to `output_size`.

    Args:
        output_size: An integer, or `[rows, columns]`, in which None keeps the input's side.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> import jax.numpy as jnp
    >>> AdaptiveAvgPool2D(1)(jnp.arange(4.0).reshape(1, 1, 2, 2)).tolist()
    [[[[1.5]]]]
    """

    def __init__(
        self, output_size: OutputSize, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(
            functional.adaptive_avg_pool2d, output_size=output_size, data_format=data_format
        )


class AdaptiveMaxPool2D(Stateless):
    """`functional.adaptive_max_pool2d` as a layer.

    A call takes `[batch, channels, height, width]` in `data_format`, and pools the two sides.

    Args:
        output_size: An integer, or `[rows, columns]`, in which None keeps the input's side.
        return_mask: Return a pair, whose second array holds each maximum's `row * width + column`.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> import jax.numpy as jnp
    >>> AdaptiveMaxPool2D(1)(jnp.arange(4.0).reshape(1, 1, 2, 2)).tolist()
    [[[[3.0]]]]
    """

    def __init__(
        self,
        output_size: OutputSize,
        return_mask: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            functional.adaptive_max_pool2d,
            output_size=output_size,
            return_mask=return_mask,
            data_format=data_format,
        )
