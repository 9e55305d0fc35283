"""Reading weights' axes from traced programs."""

import equinox as eqx
import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax import lax

import kernels_pallas as K
from paddlejax import asp, models, nn
from paddlejax._core.paths import tags_by_path

Shape = jax.ShapeDtypeStruct
X = Shape((3, 8), "f4")


def axes_of(function, *shape):
    return asp.find_axes(lambda params, x: function(params["w"], x), {"w": Shape(shape, "f4")}, X)[
        "w"
    ]


def layers(step):
    return lambda w, x: lax.scan(lambda x, w: (step(w, x), None), x, w)[0]


@pytest.mark.parametrize(
    ("function", "shape", "axes"),
    [
        (lambda w, x: x @ w, (8, 8), (-2, -1)),
        (lambda w, x: w @ x.T, (8, 8), (-1, -2)),
        (lambda w, x: x @ (0.5 * w.T / 3).astype(jnp.bfloat16), (8, 8), (-1, -2)),
        (lambda w, x: x @ w, (8, 1), (-2, -1)),
        (lambda w, x: x @ w.reshape(8, 6), (8, 2, 3), (-3, -1)),
        (lambda w, x: jnp.einsum("bi,ihd->bhd", x, w.reshape(8, 2, 3)), (8, 6), (-2, -1)),
        (lambda w, x: jnp.einsum("bhd,hdo->bo", x.reshape(3, 2, 4), w), (2, 4, 5), (-2, -1)),
        (lambda w, x: [x @ part.T for part in jnp.split(w, 3)], (12, 8), (-1, -2)),
        (lambda w, x: x @ jnp.concatenate([w[:2], w[2:]]).T, (5, 8), (-1, -2)),
        (jax.jit(jax.checkpoint(lambda w, x: jax.nn.relu(x @ w.T))), (8, 8), (-1, -2)),
        (layers(lambda w, x: x @ w.T), (8, 8, 8), (-1, -2)),
        (lambda w, x: lax.fori_loop(0, 8, lambda i, x: x @ w[i], x), (8, 8, 8), (-2, -1)),
        (lambda w, x: jax.vmap(lambda w: x @ w, 2)(w), (8, 8, 8), (-3, -1)),
        (lambda w, x: lax.while_loop(lambda x: x.sum() < 1, lambda x: x @ w, x), (8, 8), (-2, -1)),
        (lambda w, x: lax.cond(x[0, 0] > 0, lambda: x @ w.T, lambda: x), (8, 8), (-1, -2)),
        (lambda w, x: K.linear_cross_entropy(x, w.T, jnp.arange(3)), (300, 8), (-1, -2)),
        (
            lambda w, x: K.linear_cross_entropy(x, w, jnp.arange(3), reduction="sum"),
            (8, 9),
            (-2, -1),
        ),
        (lambda w, x: w[x.argmax(1)], (8, 8), None),
        (lambda w, x: x, (8, 8), None),
    ],
)
def test_a_weight_is_followed(function, shape, axes, recwarn):
    assert axes_of(function, *shape) == axes
    assert not recwarn


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (lambda w, x: w[x.argmax(1)] @ w.T, "also enters gather"),
        (lambda w, x: x @ w @ w.T, "different axes"),
        (lambda w, x: x @ w + (w**2).sum(), "also enters integer_pow"),
        (lambda w, x: x @ (w @ w), "no one axis"),
        (lambda w, x: x[:, :4] @ w.reshape(4, 16), "no one axis"),
    ],
)
def test_two_roles_are_reported_and_never_guessed(function, why):
    with pytest.warns(UserWarning, match=f"Left dense.*w \\(.*{why}"):
        assert axes_of(function, 8, 8) is None


@pytest.mark.parametrize("kernels", ["", "xla"])
def test_our_layers_have_the_axes_of_their_tags(kernels, monkeypatch):
    monkeypatch.setenv("PADDLEJAX_KERNELS", kernels)
    for make, x in (
        (lambda rngs: models.resnet20(rngs=rngs), Shape((2, 3, 8, 8), "f4")),
        (lambda rngs: models.Bert(num_hidden_layers=1, rngs=rngs), Shape((2, 4), "i4")),
    ):
        model = nnx.eval_shape(lambda make=make: make(nnx.Rngs(0)))
        assert asp.find_axes(lambda model, x: model(x), model, x) == tags_by_path(model)
    lstm = nnx.eval_shape(lambda: nn.LSTM(8, 4, rngs=nnx.Rngs(0)))
    found = asp.find_axes(lambda model, x: model(x[None]), lstm, X)
    assert found == {"weight_hh_l0": (-1, -2), "weight_ih_l0": (-1, -2)}


def test_a_variable_that_two_layers_share_is_one_weight():
    model = nn.Sequential(nn.Embedding(8, 8, rngs=nnx.Rngs(0)), nn.Linear(8, 8, rngs=nnx.Rngs(0)))
    model[1].weight = model[0].weight
    with pytest.warns(UserWarning, match="also enters gather"):
        found = asp.find_axes(lambda model, x: model(x), model, np.arange(3))
    assert found == {"0.weight": None, "1.weight": None}


def test_linen_and_equinox():
    net = linen.Sequential([linen.ConvTranspose(4, (3, 3), transpose_kernel=True), linen.Dense(2)])
    image = Shape((1, 5, 5, 4), "f4")
    found = asp.find_axes(net.apply, jax.eval_shape(net.init, jax.random.key(0), image), image)
    assert found == {"params.layers_0.kernel": (-1, -2), "params.layers_1.kernel": (-2, -1)}
    mlp = eqx.filter_eval_shape(eqx.nn.MLP, 8, 2, 8, 1, key=jax.random.key(0))
    found = asp.find_axes(lambda mlp, x: jax.vmap(mlp)(x), mlp, X)
    assert found == {"layers.0.weight": (-1, -2), "layers.1.weight": (-1, -2)}
