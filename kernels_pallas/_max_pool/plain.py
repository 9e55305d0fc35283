"""Max pooling in XLA: with a gather for its gradient on a CPU, and else as XLA's own."""

import functools

import jax

from kernels_pallas._max_pool import gather, xla
from kernels_pallas._runtime import dispatch
from kernels_pallas._windows import Windows


def max_pool(x: jax.Array, *, windows: Windows) -> jax.Array:
    # The switch is read out here, since `jit` would remember its first value.
    return _max_pool(x, windows, dispatch.requested(None) != "xla")


@functools.partial(jax.jit, static_argnums=(1, 2))
def _max_pool(x: jax.Array, windows: Windows, may_tune: bool) -> jax.Array:
    plain = functools.partial(xla.max_pool, windows=windows)
    if not (may_tune and gather.serves(windows, x.dtype)):
        return plain(x)
    on_cpu = functools.partial(gather.max_pool, windows=windows)
    return jax.lax.platform_dependent(x, cpu=on_cpu, default=plain)
