"""A convolution and its bias in XLA: in a tuned form on a CPU, and else as XLA's own."""

import functools

import jax
import jax.numpy as jnp

from kernels_pallas._convolution import primitive, xla
from kernels_pallas._convolution.forms import shifts
from kernels_pallas._dtypes import widened
from kernels_pallas._runtime import dispatch
from kernels_pallas._windows import Windows


def convolve(
    x: jax.Array, weight: jax.Array, bias: jax.Array | None, windows: Windows, groups: int
) -> jax.Array:
    # The switch is read out here, since `jit` would remember its first value.
    y = _in_xla(x, weight, windows, groups, dispatch.requested(None) != "xla")
    # A 16-bit bias is widened, or its gradient would be summed in 16 bits.
    return y if bias is None else (y + widened(bias)).astype(jnp.result_type(y, bias))


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _in_xla(
    x: jax.Array, weight: jax.Array, windows: Windows, groups: int, may_tune: bool
) -> jax.Array:
    if windows.rank == 1:  # As an image one pixel high, it gets the tuned forms.
        taller = x[:, None], weight[:, :, None], windows.with_leading_axis()
        return _in_xla(*taller, groups, may_tune)[:, 0]
    is_served = windows.rank == 2 and _is_ordinary(x) and _is_ordinary(weight)
    if may_tune and is_served and _runs_on_a_cpu():
        if groups == 1:
            return primitive.convolve(x, weight, windows)
        if shifts.pays(weight.shape):
            return jax.lax.platform_dependent(
                x,
                weight,
                cpu=functools.partial(shifts.output, windows=windows, groups=groups),
                default=functools.partial(xla.output, windows=windows, groups=groups),
            )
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
