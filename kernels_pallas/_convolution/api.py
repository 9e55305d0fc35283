"""The operation, and the choice between XLA's own and the tuned primitive."""

import functools

import jax
import jax.numpy as jnp

from kernels_pallas._convolution import primitive, xla
from kernels_pallas._runtime import dispatch
from kernels_pallas._windows import Windows


def convolve(x: jax.Array, weight: jax.Array, windows: Windows, groups: int = 1) -> jax.Array:
    """The cross-correlation `y[n, i, o] = sum over j, c of x[n, pixel(i, j), c] weight[o, c, j]`.

    Args:
        x: `[batch, *windows.image, in]`.
        weight: `[out, in / groups, *windows.kernel]`, in the dtype of `x`.
        windows: Which pixel each kernel position `j` of each window `i` reads. Padding reads 0.
        groups: The number of runs of channels that are convolved apart from each other.

    Returns:
        `[batch, *windows.output, out]`.
    """
    if windows.rank == 1:  # As an image one pixel high, it gets the tuned forms.
        return convolve(x[:, None], weight[:, :, None], windows.with_leading_axis(), groups)[:, 0]
    # The switch is read out here, since `jit` would remember its first value.
    return _convolve(x, weight, windows, groups, dispatch.requested(None) != "xla")


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _convolve(
    x: jax.Array, weight: jax.Array, windows: Windows, groups: int, may_tune: bool
) -> jax.Array:
    served = windows.rank == 2 and groups == 1 and _is_ordinary(x) and _is_ordinary(weight)
    if may_tune and served and _runs_on_a_cpu():
        return primitive.convolve(x, weight, windows)
    return xla.output(x, weight, windows, groups)


def _is_ordinary(x: jax.Array) -> bool:
    """Whether it is real, has a fixed size, and has no sharding that its type must track."""
    meshes = jax.typeof(x).sharding.mesh, jax.sharding.get_abstract_mesh()
    return (
        jnp.issubdtype(x.dtype, jnp.floating)
        and not jax.export.is_symbolic_dim(x.size)
        and x.size > 0
        and not any(mesh.explicit_axes or mesh.manual_axes for mesh in meshes)
    )


def _runs_on_a_cpu() -> bool:
    device = jax.config.jax_default_device or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"
