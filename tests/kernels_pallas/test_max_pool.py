"""The form tuned for a CPU gives what brute force gives, and changes nothing but the speed."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels_pallas._internal import Windows, max_pool
from tests.support import sliding
from tests.support.helpers import normal

pair = st.tuples(st.integers(1, 3), st.integers(1, 3))


def first_maxima(x, windows):
    """Like the patches: 1 at the first maximum of each."""
    patches = sliding.patches(x, windows, -np.inf)
    return patches.argmax(-2, keepdims=True) == np.arange(patches.shape[-2])[:, None]


def picked(x, values, windows):
    return (first_maxima(x, windows) * sliding.patches(values, windows)).sum(-2)


def pulled_back(x, d_y, windows):
    return sliding.scattered(first_maxima(x, windows) * d_y[..., None, :], windows)


def check_with_ties(windows):
    x, d_x = np.round(normal(2, *windows.image, 3)), normal(2, *windows.image, 3, seed=1)
    d_y = normal(2, *windows.output, 3, seed=2)

    @jax.jit
    def run(x, d_x, d_y):
        y, push_forward = jax.linearize(lambda x: max_pool(x, windows), x)
        return y, push_forward(d_x), *jax.linear_transpose(push_forward, x)(d_y)

    expected = picked(x, x, windows), picked(x, d_x, windows), pulled_back(x, d_y, windows)
    for found, exact in zip(run(x, d_x, d_y), expected, strict=True):
        np.testing.assert_allclose(found, exact, rtol=1e-6, atol=1e-6)


@settings(max_examples=10)
@given(pair, pair, st.booleans())
def test_images_with_ties(kernel, stride, padded):
    padding = tuple((size - 1, size // 2) if padded else (0, 0) for size in kernel)
    check_with_ties(Windows((7, 6), kernel, stride, (1, 1), padding))


@pytest.mark.parametrize(
    "windows",
    [
        Windows((11,), (4,), (3,), (1,), ((2, 3),)),
        Windows((4, 5, 3), (2, 3, 2), (2, 2, 3), (1, 1, 1), ((1, 0), (1, 1), (0, 1))),
    ],
    ids=lambda windows: windows.rank,
)
def test_sequences_and_volumes_with_ties(windows):
    check_with_ties(windows)


def test_dilated_windows():
    x, windows = normal(2, 9, 3), Windows((9,), (3,), (2,), (2,), ((1, 1),))
    np.testing.assert_array_equal(max_pool(x, windows), picked(x, x, windows))


WINDOWS, X = Windows((5, 4), (3, 2), (2, 2), (1, 1), ((1, 1), (0, 0))), normal(2, 5, 4, 3)


def gradient(x):
    return jax.grad(lambda x: jnp.sin(max_pool(x, WINDOWS)).sum())(x)


def test_second_derivatives_under_vmap():
    def hessian_times(x, v):
        return jax.jvp(gradient, (x,), (v,))[1], jax.vjp(gradient, x)[1](v)[0]

    v = normal(*X.shape, seed=1)
    expected = pulled_back(X, -np.sin(picked(X, X, WINDOWS)) * picked(X, v, WINDOWS), WINDOWS)
    for found in jax.jit(jax.vmap(hessian_times))(X[:, None], v[:, None]):
        np.testing.assert_allclose(np.squeeze(np.array(found), 1), expected, atol=1e-6)


def test_a_gradient_exports_for_any_batch_size_and_every_platform():
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 5, 4, 3"), X.dtype)
    with jax.numpy_rank_promotion("raise"):
        exported = jax.export.export(jax.jit(gradient), platforms=("cpu", "cuda", "tpu"))(shape)
    expected = pulled_back(X, np.cos(picked(X, X, WINDOWS)), WINDOWS)
    np.testing.assert_allclose(exported.call(X), expected, atol=1e-6)


def test_a_gradient_exports_for_any_length():
    def gradient(x):
        return jax.grad(lambda x: max_pool(x, Windows.square(x.shape[1:-1], 3, 2)).sum())(x)

    x, windows = normal(2, 8, 3), Windows.square([8], 3, 2)
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2, more + 2, 3"), x.dtype)
    found = jax.export.export(jax.jit(gradient))(shape).call(x)
    np.testing.assert_array_equal(found, pulled_back(x, np.ones((2, 3, 3)), windows))


def test_a_gradient_keeps_its_explicit_sharding():
    mesh = jax.sharding.AbstractMesh((2,), ("d",), (jax.sharding.AxisType.Explicit,))
    rows = jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=jax.NamedSharding(mesh, jax.P("d")))
    with jax.sharding.use_abstract_mesh(mesh):
        assert jax.make_jaxpr(gradient)(rows).out_avals[0].sharding.spec[0] == "d"


def is_plain(platform):
    traced = jax.jit(lambda x: gradient(x)).trace(X)
    return "select_and_scatter" in traced.lower(lowering_platforms=(platform,)).as_text()


def test_accelerators_and_the_switch_get_the_plain_form(monkeypatch):
    assert [is_plain(platform) for platform in ("cpu", "cuda", "tpu")] == [False, True, True]
    monkeypatch.setenv("PADDLEJAX_KERNELS", "xla")
    assert is_plain("cpu")
