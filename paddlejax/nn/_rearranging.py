"""Layers that move values between pixels and channels."""

from paddlejax.nn._stateless import Stateless
from paddlejax.nn.functional import _rearrange
from paddlejax.nn.functional._windows import Size


class PixelShuffle(Stateless):
    """`functional.pixel_shuffle` as a layer.

    Args:
        upscale_factor: By which each side grows. Its square must divide the channels.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> import jax.numpy as jnp
    >>> PixelShuffle(2)(jnp.arange(4).reshape(1, 4, 1, 1)).tolist()
    [[[[0, 1], [2, 3]]]]
    """

    def __init__(
        self, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(
            _rearrange.pixel_shuffle, upscale_factor=upscale_factor, data_format=data_format
        )


class PixelUnshuffle(Stateless):
    """`functional.pixel_unshuffle` as a layer.

    Args:
        downscale_factor: By which each side shrinks. It must divide both.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> import jax.numpy as jnp
    >>> PixelUnshuffle(2)(jnp.ones((1, 3, 4, 6))).shape
    (1, 12, 2, 3)
    """

    def __init__(
        self, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
    ) -> None:
        super().__init__(
            _rearrange.pixel_unshuffle, downscale_factor=downscale_factor, data_format=data_format
        )


class ChannelShuffle(Stateless):
    """`functional.channel_shuffle` as a layer.

    Args:
        groups: The number of runs of channels to interleave.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> import jax.numpy as jnp
    >>> ChannelShuffle(2, "NHWC")(jnp.arange(6).reshape(1, 1, 1, 6)).tolist()
    [[[[0, 3, 1, 4, 2, 5]]]]
    """

    def __init__(self, groups: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(_rearrange.channel_shuffle, groups=groups, data_format=data_format)


class Unfold(Stateless):
    """`functional.unfold` as a layer. As in Paddle, `dilations` and `strides` change places.

    Args:
        kernel_sizes, dilations, paddings, strides: The windows, as for the function.

    >>> import jax.numpy as jnp
    >>> Unfold([1, 2])(jnp.array([[[[1, 2, 3]]]])).tolist()
    [[[1, 2], [2, 3]]]
    """

    def __init__(
        self,
        kernel_sizes: Size,
        dilations: Size = 1,
        paddings: Size = 0,
        strides: Size = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(
            _rearrange.unfold,
            kernel_sizes=kernel_sizes,
            strides=strides,
            paddings=paddings,
            dilations=dilations,
        )


class Fold(Stateless):
    """`functional.fold` as a layer. As in Paddle, `dilations` and `strides` change places.

    Args:
        output_sizes: The image's `[height, width]`, or one integer for both.
        kernel_sizes, dilations, paddings, strides: The windows, as for `functional.unfold`.

    >>> import jax.numpy as jnp
    >>> Fold([1, 3], [1, 2])(jnp.array([[[1, 2], [2, 3]]])).tolist()
    [[[[1, 4, 3]]]]
    """

    def __init__(
        self,
        output_sizes: Size,
        kernel_sizes: Size,
        dilations: Size = 1,
        paddings: Size = 0,
        strides: Size = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(
            _rearrange.fold,
            output_sizes=output_sizes,
            kernel_sizes=kernel_sizes,
            strides=strides,
            paddings=paddings,
            dilations=dilations,
        )
