"""Resizing, padding, sampling and rearranging, beyond what Paddle's recorded answers show."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from paddlejax import nn
from paddlejax.nn import functional as F
from tests.support.compiling import quick_jit
from tests.support.helpers import normal
from tests.support.spatial_references import resizing_matrix
from tests.support.transformations import (
    check_any_batch,
    check_batch_stays_sharded,
    check_transformations,
)

X, GRID, THETA = normal(2, 4, 5, 6), normal(2, 9, 8, 2, seed=1), normal(2, 2, 3)
RAMP = np.arange(5, dtype=np.float32).reshape(1, 1, 1, 5)


def warp(x, theta):
    grid = F.affine_grid(theta.astype(jnp.float32), x.shape, align_corners=False)
    return F.grid_sample(x, grid, "nearest", "reflection", align_corners=False)


CALLS = {
    "bilinear": (lambda x: F.interpolate(x, [40, 3], mode="bilinear"), X),
    "nearest": (lambda x: F.interpolate(x, scale_factor=[7, 1.5], data_format="NHWC"), X),
    "pad": (lambda x: F.pad(x, [30, -1, 2, 3], "replicate"), X),
    "grid_sample": (F.grid_sample, X, GRID),
    "affine_grid": (lambda theta: F.affine_grid(theta, [theta.shape[0], 1, 20, 30]), THETA),
    "warp": (warp, X, THETA),
    "unfold": (lambda x: F.unfold(x, 3, paddings=1), X),
    "fold": (lambda x: F.fold(x, [3, 4], 3, paddings=1), normal(2, 9, 12)),
    "shuffles": (lambda x: F.pixel_unshuffle(F.pixel_shuffle(F.channel_shuffle(x, 2), 2), 2), X),
}


@pytest.mark.parametrize("name", CALLS)
def test_transformations_export_and_sharding(name):
    check_transformations(*CALLS[name])
    check_any_batch(*CALLS[name])
    check_batch_stays_sharded(*CALLS[name])


@pytest.mark.parametrize("kernels", ["", "xla"])
def test_random_resizings_are_their_matrices(kernels, monkeypatch):
    """Among them are sides of one pixel, and `antialias` with `align_corners`."""
    monkeypatch.setenv("PADDLEJAX_KERNELS", kernels)
    random, cases = np.random.default_rng(len(kernels)), []
    for turn in range(12):
        sides, new_sides = random.choice([1, 2, 3, 8, 13, 37], (2, 2)).tolist()
        options = {"mode": ("bilinear", "bicubic")[turn % 2], "align_corners": turn % 3 == 0}
        options |= {"align_mode": turn // 2 % 2, "antialias": turn >= 6}
        cases.append((normal(2, 3, *sides), normal(2, 3, *new_sides), options))

    def passes(x, d_y, options):
        y, pull_back = jax.vjp(functools.partial(F.interpolate, size=d_y.shape[2:], **options), x)
        return y, *pull_back(d_y)

    run = quick_jit(lambda xs: [passes(*x, c[2]) for x, c in zip(xs, cases, strict=True)])
    for (x, d_y, options), (y, d_x) in zip(cases, run([c[:2] for c in cases]), strict=True):
        a, b = (resizing_matrix(x.shape[i], d_y.shape[i], **options) for i in (2, 3))
        np.testing.assert_allclose(y, a @ x @ b.T, rtol=1e-5, atol=1e-5)
        np.testing.assert_allclose(d_x, a.T @ d_y @ b, rtol=1e-5, atol=1e-5)


def test_where_paddle_is_wrong():
    images = X.transpose(0, 2, 3, 1)
    identity, corner = np.float32([[[1, 0, 0], [0, 1, 0]]]), np.float32([[[[1, 0]]]])
    uneven = {"kernel_sizes": [2, 3], "strides": 2, "paddings": [0, 1, 2, 3], "dilations": [3, 2]}

    @quick_jit
    def run():
        columns = F.unfold(X, **uneven)
        return {
            "one pixel": F.interpolate(RAMP, [1, 1], mode="bilinear"),
            "antialias": F.interpolate(RAMP, [1, 3], None, "bilinear", True, antialias=True),
            "area": F.interpolate(images, [1, 2], mode="area", data_format="NHWC"),
            "recomputed": F.interpolate(images, None, 1.5, "nearest", False, 0, "NHWC", True),
            "side of one": F.affine_grid(identity, [1, 1, 1, 2]),
            "border": jax.grad(lambda g: F.grid_sample(RAMP, g, "bilinear", "border").sum())(
                corner
            ),
            "adjoint": (columns**2).sum() / (F.fold(columns, [5, 6], **uneven) * X).sum(),
        }

    found = jax.device_get(run())
    assert found["one pixel"].item() == 2
    np.testing.assert_allclose(found["antialias"].ravel(), [1 / 3, 2, 11 / 3], rtol=1e-6)
    means = images.reshape(2, 5, 2, 3, 4).mean((1, 3))
    np.testing.assert_allclose(found["area"][:, 0], means, atol=1e-6)
    assert found["recomputed"].shape == (2, 7, 9, 4)
    assert found["side of one"].tolist() == [[[[-1, 0], [1, 0]]]]
    assert not found["border"].any()
    assert found["adjoint"] == pytest.approx(1, rel=1e-5)


def test_labels_stay_whole_and_other_integers_become_floats():
    labels = np.int32([[[2**30 + 1, -7]]])
    assert F.interpolate(labels, 3).tolist() == [[[2**30 + 1, 2**30 + 1, -7]]]
    assert F.interpolate(np.uint8([[[0, 255]]]), 1, mode="linear").tolist() == [[[127.5]]]


def test_float64_is_kept():
    x = normal(1, 1, 5, 6).astype(np.float64)
    with jax.enable_x64():
        y = quick_jit(lambda x: F.interpolate(x, [7, 11], mode="bicubic"))(x)
    a, b = resizing_matrix(5, 7, "bicubic"), resizing_matrix(6, 11, "bicubic")
    np.testing.assert_allclose(y, a @ x @ b.T, rtol=0, atol=1e-13)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_places_that_are_not_finite(mode):
    grid = np.float32([[[[np.nan, 0], [np.inf, 0], [-1e30, 0], [0, 0]]]])
    found = quick_jit(lambda grid: F.grid_sample(RAMP + 1, grid, mode))(grid)
    np.testing.assert_array_equal(found.ravel(), [np.nan, 0, 0, 3])


LAYERS = [
    (nn.Upsample(np.array([3, 9]), None, "bicubic"), F.interpolate, ([3, 9], None, "bicubic")),
    (
        nn.Upsample(None, 1.7, "bilinear", False, 1, "NHWC", True),
        F.interpolate,
        (None, 1.7, "bilinear", False, 1, "NHWC", True),
    ),
    (nn.UpsamplingNearest2D(7, None, "NHWC"), F.upsample, (7, None, "nearest", False, 0, "NHWC")),
    (nn.UpsamplingBilinear2D(None, 2), F.upsample, (None, 2, "bilinear", True)),
    (nn.Pad1D(2, "circular"), F.pad, ([2, 2], "circular")),
    (
        nn.Pad2D([1, 2, 0, 3], value=2, data_format="NHWC"),
        F.pad,
        ([1, 2, 0, 3], "constant", 2, "NHWC"),
    ),
    (nn.Pad3D([0, 1, 2, 3, 1, 0], "replicate"), F.pad, ([0, 1, 2, 3, 1, 0], "replicate")),
    (nn.ZeroPad1D([1, 2], "NLC"), F.pad, ([1, 2], "constant", 0, "NLC")),
    (nn.ZeroPad2D(1), F.zeropad2d, ([1, 1, 1, 1],)),
    (nn.ZeroPad3D(1), F.pad, ([1] * 6,)),
    (nn.PixelShuffle(2), F.pixel_shuffle, (2,)),
    (nn.PixelUnshuffle(2, "NHWC"), F.pixel_unshuffle, (2, "NHWC")),
    (nn.ChannelShuffle(2), F.channel_shuffle, (2,)),
    (nn.Unfold(2, 3, 1, 2), F.unfold, (2, 2, 1, 3)),
    (nn.Fold([5, 4], 2, 3, 1, 2), F.fold, ([5, 4], 2, 2, 1, 3)),
]


@pytest.mark.parametrize("case", LAYERS, ids=lambda case: type(case[0]).__name__)
def test_a_layer_is_the_program_of_its_function(case):
    layer, function, options = case
    rank = 1 if isinstance(layer, nn.Pad1D | nn.Fold) else 3 if isinstance(layer, nn.Pad3D) else 2
    x = normal(2, 4, *(4, 6, 5)[:rank])
    by_layer = jax.jit(lambda layer, x: layer(x)).lower(layer, x).as_text()
    assert by_layer == jax.jit(lambda x: function(x, *options)).lower(x).as_text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.interpolate(X), "either size or scale_factor"),
        (lambda: F.interpolate(X, 3, 2), "either size or scale_factor"),
        (lambda: F.interpolate(X, [3]), "size must be a positive integer or a pair"),
        (lambda: F.interpolate(X, None, [2, -1]), "scale_factor must be a positive number"),
        (lambda: F.interpolate(X, None, 0.1), "leaves no pixel"),
        (lambda: F.interpolate(X, 3, mode="linear"), "an input of 3 axes"),
        (lambda: F.interpolate(X, 3, mode="cubic"), "mode must be one of"),
        (lambda: F.interpolate(X, 3, antialias=True), "antialias is for"),
        (lambda: F.interpolate(X, 3, None, "area", True), "no corners"),
        (lambda: F.interpolate(X, 3, recompute_scale_factor=True), "goes with scale_factor"),
        (lambda: F.interpolate(X, 3, data_format="NCW"), "data_format must be one of"),
        (lambda: F.interpolate(X[0, 0], 3), "one to three spatial axes"),
        (lambda: jax.jit(F.interpolate)(X, np.array([3, 3])), "under jit it cannot be an array"),
        (lambda: F.pad(X, [1, 2, 3]), "two integers for each"),
        (lambda: F.pad(X, [1, 2], "reflect"), "needs 4 widths"),
        (lambda: F.pad(X, [6, 0, 0, 0], "reflect"), "less than its side"),
        (lambda: F.pad(X, [-4, -3, 0, 0]), "crops more than there is"),
        (lambda: nn.Pad1D(1)(X), "a batch of sequences"),
        (lambda: nn.Pad2D([1, 2])(X), "padding must be an integer or 4"),
        (lambda: F.grid_sample(X, GRID[:1]), "with a grid"),
        (lambda: F.grid_sample(X, GRID, "bicubic"), "mode must be one of"),
        (lambda: F.affine_grid(THETA, [3, 1, 4, 4]), "affine_grid takes theta"),
        (lambda: F.pixel_shuffle(X, 3), "must divide the input's channels, 4"),
        (lambda: F.pixel_unshuffle(X, 2), "must divide the input's height, 5"),
        (lambda: F.unfold(X, 7), "does not fit"),
        (lambda: F.unfold(X, 2, paddings=[1, 2, 3]), "top, left, bottom, right"),
        (lambda: F.fold(X[0], 5, 2), r"channels \* 4, 16"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
