"""Layers that resize."""

from paddlejax.nn._stateless import Stateless
from paddlejax.nn.functional._interpolate import Sides, interpolate
from paddlejax.nn.functional._spatial import static


class Upsample(Stateless):
    """`functional.interpolate` as a layer, for sequences, images or volumes. It shrinks too.

    Args:
        size, scale_factor: The new sides, or their ratio to the old ones. Give one of the two.
        mode, align_corners, align_mode, data_format, recompute_scale_factor: As for the function.

    >>> import jax.numpy as jnp
    >>> Upsample(scale_factor=2)(jnp.array([[[[1, 2]]]])).tolist()
    [[[[1, 1, 2, 2], [1, 1, 2, 2]]]]
    """

    def __init__(
        self,
        size: Sides = None,
        scale_factor: Sides = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            interpolate,
            size=static("size", size),
            scale_factor=static("scale_factor", scale_factor),
            mode=mode,
            align_corners=align_corners,
            align_mode=align_mode,
            data_format=data_format,
            recompute_scale_factor=recompute_scale_factor,
        )


class UpsamplingNearest2D(Upsample):
    """`Upsample` for images, with `mode="nearest"`.

    Args:
        size, scale_factor: The new sides, or their ratio to the old ones. Give one of the two.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> import jax.numpy as jnp
    >>> UpsamplingNearest2D(scale_factor=2)(jnp.array([[[[1, 2]]]])).shape
    (1, 1, 2, 4)
    """

    def __init__(
        self,
        size: Sides = None,
        scale_factor: Sides = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, "nearest", data_format=data_format)


class UpsamplingBilinear2D(Upsample):
    """`Upsample` for images, with `mode="bilinear"` and `align_corners=True`.

    Args:
        size, scale_factor: The new sides, or their ratio to the old ones. Give one of the two.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> import jax.numpy as jnp
    >>> UpsamplingBilinear2D([1, 3])(jnp.array([[[[1.0, 2.0]]]])).tolist()
    [[[[1.0, 1.5, 2.0]]]]
    """

    def __init__(
        self,
        size: Sides = None,
        scale_factor: Sides = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", True, data_format=data_format)
