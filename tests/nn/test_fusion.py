"""Joined layers give what they give one by one."""

import chex
import jax
import numpy as np
import pytest
from flax import nnx

from paddlejax import io, nn
from paddlejax.nn import functional as F
from tests.support.compiling import quick_jit
from tests.support.helpers import normal
from tests.support.models_and_runs import filled

X = normal(3, 5, 9, 7)


def stack():
    rngs = nnx.Rngs(0)
    return nn.Sequential(
        *(nn.Conv2D(5, 6, 3, padding=1, padding_mode="reflect", rngs=rngs), nn.BatchNorm2D(6)),
        *(nn.Hardswish(), nn.MaxPool2D(2, 1), nn.BatchNorm2D(6), nn.ReLU6()),
        *(nn.Conv2D(6, 6, 3, 2, groups=6, rngs=rngs), nn.BatchNorm2D(6), nn.ReLU()),
        *(nn.Conv2D(6, 4, 1, rngs=rngs), nn.BatchNorm2D(4), nn.Tanh()),
    )


def built():
    model = filled(stack)
    io.set_state_dict(model, {k: abs(v) for k, v in io.state_dict(model).items()})
    return model


def one_by_one(model, x):
    for layer in model:
        x = layer(x)
    return x


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_outputs_statistics_and_gradients(mode):
    def passes(apply, model):
        def loss(model):
            y = apply(model, X)
            return (y * normal(*y.shape)).sum(), y

        return nnx.grad(loss, has_aux=True)(model), nnx.state(model)

    model = built()
    getattr(model, mode)()
    found, expected = (
        quick_jit(lambda model, apply=apply: passes(apply, model))(model)
        for apply in (nn.Sequential.__call__, one_by_one)
    )
    chex.assert_trees_all_close(*map(jax.tree.leaves, (found, expected)), rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a CPU")
def test_at_inference_a_block_is_one_kernel_with_no_transposes_between():
    model = nn.Sequential(*built()[3:])
    model.eval()
    text = jax.jit(lambda model, x: model(x)).lower(model, normal(3, 6, 9, 7)).compile().as_text()
    assert text.count('custom_call_target="paddlejax_kernel"') == 4
    assert text.count(" transpose(") <= 2


def test_a_subclass_is_called_and_a_summary_has_every_layer():
    class Doubled(nn.BatchNorm2D):
        def __call__(self, x):
            return 2 * super().__call__(x)

    conv = filled(lambda: nn.Conv2D(5, 2, 1, rngs=nnx.Rngs(0)))
    once, twice = (nn.Sequential(conv, kind(2), nn.ReLU())(X) for kind in (nn.BatchNorm2D, Doubled))
    np.testing.assert_allclose(twice, 2 * once, atol=1e-6)
    assert len(io.summary(nnx.eval_shape(stack), X).layers) == 12


def test_a_residual_and_an_activation():
    norm = nn.BatchNorm2D(5)
    expected = np.maximum(norm(X) + X[::-1], 0)
    np.testing.assert_allclose(norm(X, residual=X[::-1], activation="relu"), expected, atol=1e-6)
    for options in ({"residual": X[0]}, {"activation": "gelu"}):
        with pytest.raises(ValueError, match=next(iter(options))):
            F.batch_norm(X, np.zeros(5), np.ones(5), **options)
