"""Forward mode and higher derivatives of the kernels and their twins, against float64."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kernels_pallas
from kernels_pallas._cross_entropy import api as cross_entropy
from kernels_pallas._rows import serving
from kernels_pallas._softmax import api as softmax
from tests.support.helpers import normal

X = normal(4, 8)
LABELS = np.array([1, -100, 7, 2])
HIDDEN = np.float32([0, 0, 0, -np.inf, 0, 0, 0, 0])
WEIGHT = normal(8, 8, seed=3)


class Textbook:
    def masked_softmax(x, mask, scale):
        return jax.nn.softmax(scale * x + mask)

    def causal_softmax(x):
        return jax.nn.softmax(x, where=np.tri(4, 8, 4, dtype=bool))

    def softmax_cross_entropy(x, labels, label_smoothing=0):
        target = (1 - label_smoothing) * np.eye(8)[labels % 8] + label_smoothing / 8
        terms = jnp.where(target > 0, jax.nn.log_softmax(x), 0) * target
        return -terms.sum(-1) * (labels >= 0)

    def linear_cross_entropy(x, weight, labels, bias, chunk_size):
        return Textbook.softmax_cross_entropy(x @ weight + bias, labels)


OPERATIONS = {
    "masked": lambda ops, x, **o: ops.masked_softmax(x, x[0] + HIDDEN, scale=x[1, 1], **o),
    "mask alone": lambda ops, x, **o: ops.masked_softmax(X, x[0] + HIDDEN, scale=0.5, **o),
    "causal": lambda ops, x, **o: ops.causal_softmax(x, **o),
    "smoothed": lambda ops, x, **o: ops.softmax_cross_entropy(x, LABELS, label_smoothing=0.1, **o),
    "masked class": lambda ops, x, **o: ops.softmax_cross_entropy(x + HIDDEN, LABELS, **o),
    # The second chunk of classes is wholly masked.
    "linear": lambda ops, x, **o: ops.linear_cross_entropy(
        x, WEIGHT * x[0], LABELS % 4, bias=np.repeat(HIDDEN[2:4], 4), chunk_size=4, **o
    ),
}


def derivatives(operation, x):
    """Two tangents at once, and a Hessian's product with a vector in two ways."""

    def loss(x):
        # JAX forgets a custom_jvp in a loop, so second derivatives reach the primitives' own rules.
        return jax.lax.map(lambda x: jnp.sin(3 * operation(x)).sum(), x[None])[0]

    vectors = jnp.asarray(normal(2, *x.shape, seed=1), x.dtype)
    return (
        jax.vmap(lambda vector: jax.jvp(operation, (x,), (vector,))[1])(vectors),
        jax.jvp(jax.grad(loss), (x,), (vectors[0],)),
        jax.grad(lambda x: jax.jvp(loss, (x,), (vectors[1],))[1])(x),
    )


@functools.cache
def expected(name):
    with jax.enable_x64():
        function = functools.partial(derivatives, functools.partial(OPERATIONS[name], Textbook))
        return jax.device_get(jax.jit(function)(np.float64(X)))


def check(name, **options):
    operation = functools.partial(OPERATIONS[name], kernels_pallas, **options)
    traced = jax.jit(functools.partial(derivatives, operation)).trace(X)
    found = traced.lower().compile()(X)
    for ours, right in zip(*map(jax.tree.leaves, (found, expected(name))), strict=True):
        np.testing.assert_allclose(ours, right, rtol=0, atol=1e-5 * abs(right).max())
    return str(traced.jaxpr)


@pytest.mark.parametrize("name", ["masked", "causal", "smoothed", "linear"])
def test_a_named_kernel_has_every_derivative(on_kernel, name):
    check(name, **on_kernel)


@pytest.fixture
def kernels_by_default(pretend, monkeypatch):
    """Traced for a TPU, whatever the shape. Lowered for another platform, the twins run."""
    pretend("v5e")
    monkeypatch.setattr(serving, "suits", lambda *_, **__: True)
    monkeypatch.setattr(softmax, "_moves_fewer_bytes", lambda *_: True)
    monkeypatch.setattr(cross_entropy, "_MIN_KERNEL_CLASSES", 0)


@pytest.mark.parametrize("name", list(OPERATIONS)[:-1])
def test_the_twins_stand_in_for_a_default_kernel(kernels_by_default, name):
    assert "name=mosaic_tpu" in check(name).replace("'", "")


@pytest.mark.parametrize("name", ["causal", "smoothed"])
def test_a_default_kernel_needs_no_jit_and_exports_with_its_gradient(kernels_by_default, name):
    def loss(x):
        return jnp.sin(3 * OPERATIONS[name](kernels_pallas, x)).sum()

    gradient = expected(name)[1][0]
    with jax.disable_jit():
        np.testing.assert_allclose(jax.grad(loss)(X), gradient, atol=1e-5)
    exported = jax.export.export(jax.jit(loss), platforms=["cpu", "cuda", "tpu"])(X)
    revived = jax.export.deserialize(exported.serialize(vjp_order=1))
    np.testing.assert_allclose(jax.jit(jax.grad(revived.call))(X), gradient, atol=1e-5)
