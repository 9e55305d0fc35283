"""That a function of arrays, whose first axes are the batch, works under JAX's transformations."""

import jax
import jax.numpy as jnp
import numpy as np

from tests.support.compiling import quick_jit
from tests.support.helpers import normal


def check_transformations(function, *arrays):
    """Forward mode against reverse, `vmap` against single calls, and bfloat16 against float32."""
    arrays = [np.float32(x.astype(jnp.bfloat16)) for x in arrays]
    others = [np.ascontiguousarray(x[..., ::-1]) for x in arrays]
    d_y = np.float32(normal(*jax.eval_shape(function, *arrays).shape).astype(jnp.bfloat16))

    def passes(function, d_y, arrays):
        y, pull_back = jax.vjp(function, *arrays)
        return y, pull_back(d_y.astype(y.dtype))

    @quick_jit
    def run(arrays, others):
        pair = [jnp.stack(both) for both in zip(others, arrays, strict=True)]
        return (
            passes(function, d_y, arrays),
            jax.jvp(function, arrays, others)[1],
            passes(jax.vmap(function), np.stack([d_y, d_y]), pair),
            passes(function, d_y, [x.astype(jnp.bfloat16) for x in arrays]),
        )

    single, tangent, mapped, narrow = jax.device_get(run(arrays, others))
    reverse = sum(np.vdot(d_x, other) for d_x, other in zip(single[1], others, strict=True))
    np.testing.assert_allclose(np.vdot(tangent, d_y), reverse, rtol=1e-4, atol=1e-4)
    for wide, pair, half in zip(*map(jax.tree.leaves, (single, mapped, narrow)), strict=True):
        np.testing.assert_allclose(pair[1], wide, rtol=1e-5, atol=1e-5)
        assert half.dtype == jnp.bfloat16
        # One rounding of the result, which a sum in 16 bits would exceed.
        np.testing.assert_allclose(np.float32(half), wide, rtol=2**-8, atol=1e-5)


def check_any_batch(function, *arrays):
    """An export with a symbolic batch gives what the function does."""
    types = jax.export.symbolic_args_specs(arrays, "batch, ...")
    exported = jax.export.export(jax.jit(function))(*types)
    found, expected = quick_jit(lambda *x: (exported.call(*x), function(*x)))(*arrays)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def check_batch_stays_sharded(function, *arrays):
    """On an explicit mesh, where each operation must say how its result is sharded."""
    mesh = jax.sharding.AbstractMesh((2,), ("d",), (jax.sharding.AxisType.Explicit,))
    by_batch = jax.NamedSharding(mesh, jax.P("d"))

    def passes(*arrays):
        y, pull_back = jax.vjp(function, *arrays)
        return y, *pull_back(y)

    with jax.sharding.use_abstract_mesh(mesh):
        types = [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=by_batch) for x in arrays]
        results = jax.make_jaxpr(passes)(*types).out_avals
    assert [result.sharding.spec[0] for result in results] == ["d"] * (1 + len(arrays))
