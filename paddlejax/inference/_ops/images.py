"""Pooling, resampling and padding of images."""

import functools

import jax
import jax.numpy as jnp

from paddlejax.inference._ops.layers import LAYOUTS, PADDING_ALGORITHMS, layout
from paddlejax.inference._ops.table import LONGEST_SIDE, Floats, Ints, Tensor, check_limit, op
from paddlejax.nn import functional as F


@op(
    "pool2d",
    "pool3d",
    pooling_type=("max", "avg"),
    padding_algorithm=PADDING_ALGORITHMS,
    data_format=LAYOUTS,
)
def _pool(
    x: Tensor,
    kernel: Ints | None = None,
    *,
    strides: Ints,
    paddings: Ints,
    pooling_type: str,
    kernel_size: Ints = (),
    ceil_mode: bool = False,
    exclusive: bool = True,
    data_format: str = "NCHW",
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: str = "EXPLICIT",
) -> Tensor:
    """With `adaptive`, the kernel's size is the output's."""
    rank, kernel = x.ndim - 2, kernel or kernel_size
    check_limit("A window or its padding", LONGEST_SIDE, *kernel, *paddings, *strides)
    data_format = layout(data_format, rank)
    if global_pooling or adaptive:
        pool = getattr(F, f"adaptive_{pooling_type}_pool{rank}d")
        return pool(x, 1 if global_pooling else kernel, data_format=data_format)
    first = 1 if data_format.endswith("C") else 2
    image = x.shape[first : first + rank]
    if padding_algorithm != "EXPLICIT":
        pads = jax.lax.padtype_to_pads(image, kernel, strides, padding_algorithm)
    elif len(paddings) == rank:
        pads = list(zip(paddings, paddings, strict=True))
    else:
        pads = list(zip(paddings[::2], paddings[1::2], strict=True))
    sides = [_Side(*side, ceil_mode) for side in zip(image, kernel, strides, pads, strict=True)]
    pool = functools.partial(
        getattr(F, f"{pooling_type}_pool{rank}d"),
        kernel_size=kernel,
        stride=strides,
        data_format=data_format,
    )
    if all(side.is_ordinary for side in sides):
        options = {"exclusive": exclusive} if pooling_type == "avg" else {}
        return pool(x, padding=[n for side in sides for n in side.padding], **options)

    edges = [(0, 0, 0)] * first + [(*side.padding, 0) for side in sides] + [(0, 0, 0)] * (2 - first)
    if pooling_type == "max":
        return pool(jax.lax.pad(x, jnp.finfo(x.dtype).min, edges))
    counts = functools.reduce(jnp.multiply.outer, (side.counts(exclusive) for side in sides))
    means = pool(jax.lax.pad(x, jnp.zeros((), x.dtype), edges), divisor_override=1.0)
    return means / (counts[..., None] if first == 1 else counts).astype(x.dtype)


class _Side:
    """Paddle's windows along one axis, which may overhang the image or miss it altogether."""

    def __init__(
        self, size: int, kernel: int, stride: int, padding: tuple[int, int], ceil_mode: bool
    ) -> None:
        self.size, self.kernel, self.stride = size, kernel, stride
        room = size + sum(padding) - kernel + (stride - 1 if ceil_mode else 0)
        self.windows = (room // stride if room >= 0 else -(-room // stride)) + 1  # Toward zero.
        overhang = (self.windows - 1) * stride + kernel - size - padding[0]
        self.padding = padding[0], max(overhang, 0)
        self.is_ordinary = self.padding[1] <= padding[0] < kernel

    def counts(self, exclusive: bool) -> jax.Array:
        """What each window's sum is divided by. The overhang is never counted."""
        margin = 0 if exclusive else self.padding[0]
        starts = jnp.arange(self.windows) * self.stride - self.padding[0]
        ends = jnp.minimum(starts + self.kernel, self.size + margin)
        return ends - jnp.maximum(starts, -margin)


@op("max_pool2d_with_index", results=2)
def _max_pool2d_with_index(
    x: Tensor,
    *,
    kernel_size: Ints,
    strides: Ints,
    paddings: Ints,
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    if global_pooling or adaptive:
        return F.adaptive_max_pool2d(x, 1 if global_pooling else kernel_size, return_mask=True)
    return F.max_pool2d(x, kernel_size, strides, paddings, return_mask=True, ceil_mode=ceil_mode)


_METHODS = ("nearest", "linear", "bilinear", "trilinear", "bicubic")


@op(*(f"{method}_interp" for method in _METHODS), interp_method=_METHODS, align_mode=(0, 1))
def _interpolate(
    x: Tensor,
    out_size: Ints | None = None,
    sizes: Ints | None = None,
    scales: Floats | None = None,
    *,
    interp_method: str,
    data_format: str = "NCHW",
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    scale: Floats = (),
    align_corners: bool = True,
    align_mode: int = 1,
) -> Tensor:
    """Sizes in operands come before scales, and those before sizes in attributes."""
    rank, factors = x.ndim - 2, scales or scale
    data_format = layout(data_format, rank)
    size = sizes or out_size
    if size or not factors or min(factors) <= 0:
        size, factors = size or (out_d, out_h, out_w)[-rank:], ()
    elif len(factors) == 1:
        factors *= rank
    image = x.shape[1:-1] if data_format.endswith("C") else x.shape[2:]
    known = [n * f for n, f in zip(image, factors, strict=False) if isinstance(n, int)]
    check_limit("A side", LONGEST_SIDE, *size or known)
    options = interp_method, align_corners, align_mode, data_format.replace("L", "W")
    return F.interpolate(x, size or None, factors or None, *options)


@op("grid_sample", mode=("bilinear", "nearest"), padding_mode=("zeros", "border", "reflection"))
def _grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Tensor:
    return F.grid_sample(x, grid, mode, padding_mode, align_corners)


@op("affine_grid")
def _affine_grid(theta: Tensor, shape: Ints, *, align_corners: bool = True) -> Tensor:
    return F.affine_grid(theta, shape, align_corners)


@op("pad3d", mode=("constant", "reflect", "replicate", "circular"), data_format=("NCDHW", "NDHWC"))
def _pad3d(
    x: Tensor,
    paddings: Ints,
    *,
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCDHW",
) -> Tensor:
    return F.pad(x, paddings, mode, pad_value, data_format)


@op("pixel_shuffle", data_format=("NCHW", "NHWC"))
def _pixel_shuffle(x: Tensor, *, upscale_factor: int, data_format: str = "NCHW") -> Tensor:
    return F.pixel_shuffle(x, upscale_factor, data_format)


@op("pixel_unshuffle", data_format=("NCHW", "NHWC"))
def _pixel_unshuffle(x: Tensor, *, downscale_factor: int, data_format: str = "NCHW") -> Tensor:
    return F.pixel_unshuffle(x, downscale_factor, data_format)


@op("channel_shuffle", data_format=("NCHW", "NHWC"))
def _channel_shuffle(x: Tensor, *, groups: int, data_format: str = "NCHW") -> Tensor:
    return F.channel_shuffle(x, groups, data_format)


@op("unfold")
def _unfold(
    x: Tensor, *, kernel_sizes: Ints, strides: Ints, paddings: Ints, dilations: Ints
) -> Tensor:
    return F.unfold(x, kernel_sizes, strides, paddings, dilations)
