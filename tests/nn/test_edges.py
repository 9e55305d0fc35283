import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import nn
from paddlejax.nn import functional as F
from tests.support import seeded, store
from tests.support.helpers import normal


def test_layer_norm_is_as_close_to_float64_as_paddles_and_torchs():
    ours = seeded.layer_norm_errors(jax.jit(lambda x: F.layer_norm(x, 256, epsilon=1e-12)))
    peers = [
        store.load(name)["layer_norm_errors"] for name in ("paddle_modules", "torch_pretrained")
    ]
    assert ours[0] <= np.max(peers, 0)[0]  # At mean 0, each is about one unit in the last place.
    assert (ours[1:] < np.min(peers, 0)[1:] / 10).all()
    assert ours.max() < 1e-6


def test_norms_of_a_constant_are_zero_even_at_a_tiny_epsilon():
    x = np.full((3, 14, 3), 1234.567, np.float32)
    both = jax.jit(lambda x: (F.layer_norm(x, [14, 3], epsilon=1e-12), F.group_norm(x, 2, 1e-12)))
    np.testing.assert_allclose(both(x), 0, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.int32, np.int8, np.uint8, np.int64])
def test_an_id_with_no_row_gives_nan_and_no_gradient(dtype):
    ids, table = (
        np.array([-1, 2**32 + 1 if dtype is np.int64 else 3, 2, 1]).astype(dtype),
        normal(3, 2),
    )

    @jax.jit
    def run(table):
        rows, pull_back = jax.vjp(lambda table: F.embedding(ids, table, padding_idx=-1), table)
        return rows, *pull_back(jnp.ones_like(rows))

    rows, grad = run(table)
    np.testing.assert_array_equal(rows, [[np.nan] * 2, [np.nan] * 2, [0, 0], table[1]])
    np.testing.assert_array_equal(grad, [[0, 0], [1, 1], [0, 0]])


@pytest.mark.parametrize("extra", [0, 1, 2])
def test_a_transposed_convolution_is_the_transpose_of_a_convolution(extra):
    options = {"stride": 3, "padding": [4, 0, 1, 2], "dilation": [2, 1], "groups": 2}
    image, weight = normal(1, 4, 7 + extra, 6 + extra), normal(6, 2, 3, 3, seed=1)

    @jax.jit
    def both_ways(image):
        y, pull_back = jax.vjp(lambda image: F.conv2d(image, weight, **options), image)
        return F.conv2d_transpose(y, weight, output_padding=extra, **options), *pull_back(y)

    np.testing.assert_allclose(*both_ways(image), atol=1e-4)


def test_batch_norm_s_own_derivative_to_second_order():
    """Against JAX's derivatives of the textbook formula, in both modes."""

    def ours(x, weight, bias):
        return F.batch_norm(x, jnp.zeros(3), jnp.ones(3), weight, bias, training=True)[0]

    def textbook(x, weight, bias):
        mean, variance = x.mean((0, 2), keepdims=True), x.var((0, 2), keepdims=True)
        return (x - mean) / jnp.sqrt(variance + 1e-5) * weight[:, None] + bias[:, None]

    @jax.jit(static_argnums=0)
    def derivatives(normalise, inputs, way):
        gradient = jax.grad(lambda inputs: jnp.sin(normalise(*inputs)).sum())
        forward = jax.jvp(normalise, inputs, way)
        return forward, jax.jvp(gradient, (inputs,), (way,)), jax.vjp(gradient, inputs)[1](way)

    shapes = list(enumerate([(4, 3, 2), (3,), (3,)] * 2))
    arrays = tuple(np.float64(normal(*shape, seed=seed)) for seed, shape in shapes)
    with jax.enable_x64():
        both = jax.device_get([derivatives(f, arrays[:3], arrays[3:]) for f in (ours, textbook)])
    chex.assert_trees_all_close(*both, rtol=1e-9, atol=1e-12)


X, W = np.ones((1, 2, 3, 3), np.float32), np.ones((2, 2, 2, 2), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.embedding(X, W[0, 0]), "integer ids"),
        (lambda: F.embedding(0, W[0, 0], padding_idx=-3), "padding_idx"),
        (lambda: F.conv1d(X, W[0]), "NCL sequences"),
        (lambda: F.conv1d(X[0], W[0]), "3 when read as NCL"),
        (lambda: F.conv1d(X[0], W[0], data_format="NCHW"), "data_format"),
        (lambda: F.conv1d(X[..., 0], W[0], padding=[[1, 0], [0, 0], [1, 1]]), "before, after"),
        (lambda: F.conv1d(X[..., 0], W[0], stride=[1, 1]), "stride"),
        (lambda: F.conv2d_transpose(X, W[:1]), "2 channels"),
        (lambda: F.conv2d_transpose(X, W, output_padding=1), "below the stride"),
        (lambda: F.conv2d_transpose(X, W, stride=2, output_size=5), "output_size"),
        (lambda: F.conv2d_transpose(X, W, stride=2, output_padding=1, output_size=7), "not both"),
        (lambda: F.conv2d_transpose(X, W, padding=2), "no output"),
        (lambda: F.group_norm(X, 3), "num_groups=3"),
        (lambda: nn.GroupNorm(3, 4), "num_groups=3"),
        (lambda: nn.BatchNorm1D(2)(X), "two or three axes"),
        (lambda: nn.TransformerEncoder(nn.Linear(1, 1, rngs=nnx.Rngs(0)), 2), "got a Linear"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jax.eval_shape(call)


def test_the_program_of_a_convolution_does_not_grow_with_a_large_kernel():
    def lines(side):
        gradient = jax.grad(lambda x, w: (F.conv2d(x, w, stride=side) ** 2).sum(), (0, 1))
        shapes = (4, 3, 4 * side, 4 * side), (8, 3, side, side)
        lowered = jax.jit(gradient).lower(*(jax.ShapeDtypeStruct(s, "float32") for s in shapes))
        return lowered.as_text().count("\n")

    assert lines(32) < 2 * lines(8)
