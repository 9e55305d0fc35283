"""XLA's own convolution, and the gradients of any form, by transposing it."""

from collections.abc import Callable

import jax

from kernels_pallas._windows import Windows

Form = Callable[[jax.Array, jax.Array, Windows], jax.Array]


def dimension_numbers(rank: int, spatial_first: bool = False) -> jax.lax.ConvDimensionNumbers:
    """Channels last, with a weight `[out, in, *kernel]` or else `[*kernel, in, out]`."""
    images = (0, rank + 1, *range(1, rank + 1))
    weight = (rank + 1, rank, *range(rank)) if spatial_first else tuple(range(rank + 2))
    return jax.lax.ConvDimensionNumbers(images, weight, images)


def output(x: jax.Array, weight: jax.Array, windows: Windows, groups: int = 1) -> jax.Array:
    return jax.lax.conv_general_dilated(
        x,
        weight,
        windows.stride,
        windows.padding,
        rhs_dilation=windows.dilation,
        dimension_numbers=dimension_numbers(windows.rank),
        feature_group_count=groups,
    )


def input_gradient(
    d_y: jax.Array, weight: jax.Array, windows: Windows, form: Form = output
) -> jax.Array:
    like = jax.typeof(d_y).update(shape=(len(d_y), *windows.image, weight.shape[1]))
    return jax.linear_transpose(lambda x: form(x, weight, windows), like)(d_y)[0]


def weight_gradient(
    x: jax.Array, d_y: jax.Array, windows: Windows, form: Form = output
) -> jax.Array:
    like = jax.typeof(x).update(shape=(d_y.shape[-1], x.shape[-1], *windows.kernel))
    return jax.linear_transpose(lambda weight: form(x, weight, windows), like)(d_y)[0]
