import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import asp, nn
from paddlejax._core.paths import AXES_TAG
from paddlejax.nn import functional as F
from paddlejax.vision import ops
from tests.support.compiling import quick_jit
from tests.support.helpers import normal
from tests.support.spatial_references import roi_matrix
from tests.support.spatial_replay import GROUPS, check_against_paddle
from tests.support.transformations import (
    check_any_batch,
    check_batch_stays_sharded,
    check_transformations,
)

X, WEIGHT, OFFSET = normal(2, 4, 5, 7), normal(6, 2, 2, 2, seed=1), normal(2, 8, 4, 6, seed=2)
BOXES, COUNTS = np.float32([[0.5, 1, 6.2, 4], [1, 0.3, 3, 5], [2, 2, 2.5, 2.4]]), np.int32([1, 2])


@pytest.mark.parametrize("group", ["deform_conv2d", "roi_align", "yolo_box"])
def test_outputs_and_gradients_are_paddles(group):
    check_against_paddle(ops, GROUPS[group])


def deformed(x, offset):
    return ops.deform_conv2d(x, offset, WEIGHT, groups=2).astype(x.dtype)


def yolo(x):
    sizes = jnp.full((x.shape[0], 2), 64)
    return jnp.concatenate(ops.yolo_box(x, sizes, [10, 13], 2, 0.4, 8), -1)


@pytest.mark.parametrize(
    ("function", "arrays"),
    [
        (deformed, [X, OFFSET]),
        (lambda x: ops.roi_align(x, BOXES, COUNTS, 2), [X]),
        (yolo, [normal(2, 7, 3, 2)]),
    ],
    ids=["deform_conv2d", "roi_align", "yolo_box"],
)
def test_transformations(function, arrays):
    check_transformations(function, *arrays)


def test_any_batch_in_an_export():
    def pooled(x, boxes):
        return ops.roi_align(x, boxes, jnp.ones(x.shape[0], int), 2)

    check_any_batch(deformed, X, OFFSET)
    check_any_batch(pooled, X, BOXES[:2])
    check_any_batch(yolo, normal(2, 7, 3, 2))


def test_a_sharded_batch():
    check_batch_stays_sharded(deformed, X, OFFSET)
    check_batch_stays_sharded(yolo, normal(2, 7, 3, 2))
    check_batch_stays_sharded(lambda x, b: ops.roi_align(x, b, np.int32([1, 1]), 2), X, BOXES[:2])


def test_the_deformable_layer_with_no_offset_is_a_convolution_and_is_pruned_like_one():
    attr = nn.ParamAttr(learning_rate=0.5, initializer=nn.initializer.Assign(normal(6, 4, 2, 2)))
    bias = nn.initializer.Constant(0.5)
    layer = ops.DeformConv2D(4, 6, 2, 2, 1, 2, 2, 1, attr, bias, rngs=nnx.Rngs(0))
    run = quick_jit(
        lambda layer, x: (
            layer(x, np.zeros((2, 16, 3, 4), np.float32), np.full((2, 8, 3, 4), 2, np.float32)),
            F.conv2d(2 * x, layer.weight[...], layer.bias[...], 2, 1, 2),
        )
    )
    np.testing.assert_allclose(*run(layer, X), rtol=1e-5, atol=1e-5)
    assert (layer.weight.learning_rate, getattr(layer.weight, AXES_TAG)) == (0.5, (-3, -4))
    masks = asp.prune_model(nnx.state(layer, nnx.Param))[1]
    assert (np.asarray(jax.tree.leaves(masks["weight"])[0]).sum(1) == 2).all()


@pytest.mark.parametrize("ratio", [-1, 4])
def test_boxes_that_are_tiny_empty_reversed_or_huge(ratio):
    random = np.random.default_rng(0)
    centres = random.uniform(-2, 8, (60, 2))
    halves = 10 ** random.uniform(-2, 3, (60, 2)) * random.choice([-1, 0, 1, 1, 1, 1], (60, 2))
    # Multiples of a power of two, so that even a huge box's samples are exact in float32.
    boxes = np.float32(np.round(64 * np.c_[centres - halves, centres + halves]) / 64)
    d_y = normal(60, 4, 2, 4)

    @quick_jit
    def passes(x, boxes, counts):
        y, pull_back = jax.vjp(lambda x: ops.roi_align(x, boxes, counts, (2, 4), 1, ratio), x)
        return y, *pull_back(d_y)

    y, d_x = passes(X, boxes, np.int32([25, 35]))
    rows = np.array([roi_matrix(*box[1::2], 2, 5, ratio) for box in boxes.astype(float)])
    columns = np.array([roi_matrix(*box[::2], 4, 7, ratio) for box in boxes.astype(float)])
    matrix = np.einsum("rn,rih,rjw->rijnhw", np.eye(2)[np.repeat([0, 1], [25, 35])], rows, columns)
    np.testing.assert_allclose(y, np.einsum("rijnhw,nchw->rcij", matrix, X), atol=1e-5)
    np.testing.assert_allclose(d_x, np.einsum("rijnhw,rcij->nchw", matrix, d_y), atol=1e-5)


def test_a_bin_of_whole_pixels_has_a_sample_on_each():
    x, sizes = normal(1, 1, 1, 112), np.arange(1, 17)
    boxes = np.float32([[0, 0, 7 * size, 1] for size in sizes])
    pool = quick_jit(lambda x, boxes: ops.roi_align(x, boxes, np.int32([16]), (1, 7)))
    means = [x.ravel()[: 7 * size].reshape(7, size).mean(1) for size in sizes]
    np.testing.assert_allclose(pool(x, boxes)[:, 0, 0], means, atol=1e-4)


def test_bad_boxes_under_jit_give_nan_and_a_vast_one_takes_no_longer():
    pool = quick_jit(ops.RoIAlign(2).__call__)
    boxes = np.float32([[0, 0, np.inf, 1], [0, 0, 1e9, 1e9], [np.nan, 0, 1, 1]])
    assert np.isnan(pool(X, boxes, COUNTS)).all((1, 2, 3)).tolist() == [True, False, True]
    for counts in ([1, 1], [4, -1]):
        assert np.isnan(pool(X, BOXES, np.int32(counts))).all()
    assert pool(X, BOXES[:0], 0 * COUNTS).shape == (0, 4, 2, 2)


def test_the_second_derivative_through_roi_align():
    def pool(x):
        return ops.roi_align(x, BOXES, COUNTS, 2)

    # The gradient of half of |A x|^2 is A'A x, and so is that of its product with a fixed x.
    gradient = jax.grad(lambda x: jnp.square(pool(x)).sum() / 2)
    first, second = quick_jit(lambda x: (gradient(x), jax.vjp(gradient, 2 * x)[1](x)[0]))(X)
    assert np.abs(first).max() > 0.1
    np.testing.assert_allclose(second, first, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.roi_align(X, BOXES, np.int32([1, 1]), 2), "share out 3 boxes"),
        (lambda: ops.roi_align(X, BOXES[:, :3], COUNTS, 2), r"\[boxes, 4\]"),
        (lambda: ops.roi_align(X, BOXES, COUNTS[:1], 2), "boxes_num must have shape"),
        (lambda: ops.deform_conv2d(X, OFFSET, WEIGHT), "4 channels in 1 group"),
        (lambda: ops.deform_conv2d(X, OFFSET[:, :4], WEIGHT, groups=2), "offset must have shape"),
        (lambda: ops.deform_conv2d(X, OFFSET, WEIGHT, groups=2, mask=OFFSET), "mask must have"),
        (lambda: ops.deform_conv2d(X, OFFSET, WEIGHT, deformable_groups=3), "must divide the 4"),
        (lambda: ops.yolo_box(X, np.ones((2, 2)), [10, 13], 2, 0.4, 8), "7 channels for each"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
