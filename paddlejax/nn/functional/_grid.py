"""Reading images between their pixels, at places that are themselves arrays.

After Jaderberg et al. (2015), "Spatial Transformer Networks".
"""

import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from paddlejax._core.checks import as_floating, check_choice, is_integer, widen, working_dtype
from paddlejax.nn.functional._spatial import static
from paddlejax.nn.functional._windows import Layout


def grid_sample(
    x: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> jax.Array:
    """Read each image or volume at the places in its grid. Both get gradients.

    Args:
        x: `[batch, channels, height, width]` or `[batch, channels, depth, height, width]`.
        grid: `[batch, *new sides, 2]`, or 3 for volumes. A place is `(x, y)` or `(x, y, z)`, so
            the width comes first, and runs from -1 to 1 across the image. A NaN gives NaN.
        mode: `"bilinear"`, for volumes too, or `"nearest"`, where a tie goes to the even pixel.
        padding_mode: What lies outside: `"zeros"`, `"border"` or `"reflection"`.
        align_corners: Whether -1 and 1 are the centres of the end pixels, or their outer edges.

    Returns:
        `[batch, channels, *new sides]`.

    >>> grid_sample(jnp.array([[[[2.0, 6.0]]]]), jnp.array([[[[0.5, 0.0]]]])).tolist()
    [[[[5.0]]]]
    """
    check_choice("mode", mode, ("bilinear", "nearest"))
    check_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    x, grid = as_floating(x), as_floating(grid)
    rank = x.ndim - 2
    if rank not in (2, 3) or (grid.ndim, *grid.shape[:: rank + 1]) != (x.ndim, x.shape[0], rank):
        raise ValueError(
            "grid_sample takes NCHW images with a grid [batch, height, width, 2], or NCDHW volumes"
            f" with a grid [batch, depth, height, width, 3]; got shapes {x.shape} and {grid.shape}."
        )
    return _grid_sample(x, grid, mode, padding_mode, bool(align_corners))


def affine_grid(
    theta: ArrayLike,
    out_shape: ArrayLike | Sequence[int],
    align_corners: bool = True,
    name: str | None = None,
) -> jax.Array:
    """The grid for `grid_sample` in which the pixel at `(x, y)` reads `theta @ (x, y, 1)`.

    Args:
        theta: `[batch, 2, 3]`, or `[batch, 3, 4]` for volumes.
        out_shape: That of the result of `grid_sample`, `[batch, channels, *sides]`.
        align_corners: As it will be given to `grid_sample`. The one pixel of a side of 1 is at 0.

    Returns:
        `[batch, *sides, 2]`, or 3 for volumes.

    >>> affine_grid(jnp.array([[[1.0, 0.0, 0.5], [0.0, 1.0, 0.0]]]), [1, 1, 1, 2]).tolist()
    [[[[-0.5, 0.0], [1.5, 0.0]]]]
    """
    theta, shape = as_floating(theta), static("out_shape", out_shape)
    sides = shape[2:] if isinstance(shape, tuple) else ()
    rank = len(sides)
    if (
        rank not in (2, 3)
        or not all(is_integer(side) and side > 0 for side in sides)
        or theta.shape != (shape[0], rank, rank + 1)
    ):
        raise ValueError(
            "affine_grid takes theta [batch, 2, 3] with out_shape [batch, channels, height, width],"
            f" or [batch, 3, 4] with a depth too; got shape {theta.shape} and out_shape={shape}."
        )
    columns = jnp.expand_dims(widen(theta), tuple(range(1, rank + 1)))
    grid = columns[..., rank]
    for axis, side in enumerate(reversed(sides)):
        places = (2 * np.arange(side) + 1 - side) / (max(side - 1, 1) if align_corners else side)
        grid += columns[..., axis] * places.reshape(-1, *[1] * (axis + 1)).astype(grid.dtype)
    return grid.astype(theta.dtype)


def sample_linearly(x: jax.Array, places: Sequence[jax.Array], *leading: jax.Array) -> jax.Array:
    """`x[*leading, *places]`, where places count pixels but need not be whole. Outside are zeros.

    Channels are the last axis of `x`, and of the result. At a whole place, the derivative is the
    one from the right.
    """
    neighbours = []
    for place, side in zip(places, x.shape[len(leading) : -1], strict=True):
        near = jnp.clip(place, -2, side + 1)  # An infinite place has no fraction.
        low = jnp.floor(near)
        pixel, fraction = low.astype(jnp.int32), near - low
        neighbours.append([(pixel, 1 - fraction), (pixel + 1, fraction)])
    terms = []
    for corner in itertools.product(*neighbours):
        pixels, weights = zip(*corner, strict=True)
        weight = functools.reduce(jnp.multiply, weights)
        terms.append(_read(x, (*leading, *pixels)) * weight[..., None])
    return functools.reduce(jnp.add, terms)


def _read(x: jax.Array, pixels: tuple[jax.Array, ...]) -> jax.Array:
    return x.at[pixels].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def _sample_nearest(x: jax.Array, places: Sequence[jax.Array]) -> jax.Array:
    values = _read(x, tuple(jnp.round(place).astype(jnp.int32) for place in places))
    return jnp.where(jnp.isnan(jnp.stack(places, -1)).any(-1, keepdims=True), jnp.nan, values)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _grid_sample(
    x: jax.Array, grid: jax.Array, mode: str, padding_mode: str, align_corners: bool
) -> jax.Array:
    layout, dtype = Layout(x.ndim - 2, "NCHW" if x.ndim == 4 else "NCDHW"), working_dtype(x, grid)
    places = [
        _in_pixels(grid[..., -1 - axis].astype(dtype), side, padding_mode, align_corners)
        for axis, side in enumerate(x.shape[2:])
    ]
    sample = _sample_nearest if mode == "nearest" else sample_linearly
    y = jax.vmap(sample)(layout.to_channels_last(x).astype(dtype), places)
    return layout.from_channels_last(y).astype(x.dtype)


def _in_pixels(place: jax.Array, side: int, padding_mode: str, align_corners: bool) -> jax.Array:
    first, span = (0.0, side - 1) if align_corners else (-0.5, side)
    place = (place + 1) * (span / 2)
    if padding_mode == "reflection" and span:
        place %= 2 * span
        place = jnp.where(place > span, 2 * span - place, place)
    place += first
    if padding_mode == "zeros":
        return place
    # Not `clip`, whose derivative on the border itself is a half, and not the one from the right.
    return jnp.where(place < 0, 0, jnp.where(place >= side - 1, side - 1, place))
