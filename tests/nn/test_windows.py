"""Convolution and pooling over one, two and three spatial axes, against brute force."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels_pallas._internal import Windows
from paddlejax import nn
from paddlejax.nn import functional as F
from paddlejax.nn.functional import _conv, _conv_transpose, _pooling
from paddlejax.nn.functional._windows import Layout
from tests.support import sliding
from tests.support.compiling import quick_jit
from tests.support.helpers import normal

IMAGE, KERNEL, STRIDE, DILATION = (7, 6, 5), (3, 2, 2), (2, 3, 1), (2, 1, 2)
PADDING = ((2, 1), (0, 1), (1, 0))


@pytest.fixture(params=["NCL", "NHWC", "NCDHW"])
def layout(request):
    return Layout(len(request.param) - 2, request.param)


def windows_of(layout):
    return Windows(*(field[: layout.rank] for field in (IMAGE, KERNEL, STRIDE, DILATION, PADDING)))


def arranged(layout, channels_last):
    return np.moveaxis(channels_last, -1, layout.data_format.index("C"))


def flat(padding):
    return [side for pair in padding for side in pair]


def test_every_way_to_give_padding(layout):
    rank, x = layout.rank, normal(1, *IMAGE[: layout.rank], 2)

    def read(padding):
        return layout.windows(x, 3, 2, padding, 2).padding

    pairs = list(PADDING[:rank])
    channels_first = layout.data_format[1] == "C"
    every_axis = [[0, 0], [0, 0], *pairs] if channels_first else [[0, 0], *pairs, [0, 0]]
    assert read(flat(pairs)) == read(every_axis) == PADDING[:rank]
    assert read(3) == ((3, 3),) * rank
    assert read([1, 2, 3][:rank]) == ((1, 1), (2, 2), (3, 3))[:rank]
    assert read("valid") == ((0, 0),) * rank
    assert read("SAME") == ((2, 2), (1, 2), (2, 2))[:rank]
    for wrong in (-1, 1.0, [], [1] * (2 * rank + 1), [[1, 0], *every_axis[1:]]):
        with pytest.raises(ValueError, match="padding must be"):
            read(wrong)


def test_mistakes_are_named(layout):
    x = normal(1, *IMAGE[: layout.rank], 2)
    with pytest.raises(ValueError, match="stride must be a positive integer"):
        layout.windows(x, 1, [1] * (layout.rank + 1), 0)
    with pytest.raises(ValueError, match="does not fit"):
        layout.check_fit(layout.windows(x, 8, 1, 0))
    with pytest.raises(ValueError, match=f"Expected a batch of .*{layout.data_format}"):
        layout.to_channels_last(x[0])
    with pytest.raises(ValueError, match="data_format must be"):
        Layout(layout.rank % 3 + 1, layout.data_format)


@pytest.mark.parametrize("groups", [1, 2])
def test_convolution_and_its_transpose(layout, groups):
    windows, bias = windows_of(layout), normal(4, seed=1)
    x, y = normal(2, *windows.image, 4), normal(2, *windows.output, 4, seed=2)
    weight = normal(4, 4 // groups, *windows.kernel, seed=3)
    placing, spacing = (windows.stride, flat(windows.padding)), (windows.dilation, groups)

    @jax.jit
    def run(x, y, *parameters):
        return (
            layout.from_channels_last(
                _conv.convolution(layout, x, *parameters, *placing, *spacing).output()
            ),
            _conv_transpose.conv_transpose(
                layout, y, *parameters, *placing, 0, *spacing, windows.image
            ),
        )

    found = run(arranged(layout, x), arranged(layout, y), weight, bias)
    references = (sliding.convolution, x), (sliding.input_gradient, y)
    for array, (reference, source) in zip(found, references, strict=True):
        parts = zip(np.split(source, groups, -1), np.split(weight, groups), strict=True)
        expected = np.concatenate([reference(*part, windows) for part in parts], -1) + bias
        np.testing.assert_allclose(array, arranged(layout, expected), atol=1e-5)


def random_windows(random, rank):
    """Strides may pass the kernel, and padding the whole span."""
    kernel, stride, dilation = (tuple(random.integers(1, n, rank).tolist()) for n in (4, 4, 3))
    padding = tuple(map(tuple, random.integers(0, 3, (rank, 2)).tolist()))
    windows = Windows((1,) * rank, kernel, stride, dilation, padding)
    least = [max(1, span - sum(pads)) for span, pads in zip(windows.span, padding, strict=True)]
    return windows._replace(image=tuple((least + random.integers(0, 4, rank)).tolist()))


@pytest.mark.parametrize("rank", [1, 2, 3])
@settings(max_examples=4)
@given(seed=st.integers(0, 10**6))
def test_a_convolution_and_its_transpose_are_each_others_gradient(rank, seed):
    random = np.random.default_rng([seed, rank])
    windows = random_windows(random, rank)
    groups, inputs, outputs = random.choice([1, 1, 2, 5], 3).tolist()
    x = normal(2, *windows.image, groups * inputs)
    y = normal(2, *windows.output, groups * outputs, seed=1)
    weight = normal(groups * outputs, inputs, *windows.kernel, seed=2)
    options = {"stride": windows.stride, "padding": flat(windows.padding), "groups": groups}
    options |= {"dilation": windows.dilation, "data_format": ["NLC", "NHWC", "NDHWC"][rank - 1]}
    forward = functools.partial(getattr(F, f"conv{rank}d"), **options)
    back = functools.partial(
        getattr(F, f"conv{rank}d_transpose"), output_size=windows.image, **options
    )

    @quick_jit
    def run(x, y, weight):
        (to_y, pull_y), (to_x, pull_x) = jax.vjp(forward, x, weight), jax.vjp(back, y, weight)
        (from_y, by_forward), (from_x, by_back) = pull_y(y), pull_x(x)
        return (to_y, from_x), (to_x, from_y), (by_forward, by_back)

    xs, ys, weights = np.split(x, groups, -1), np.split(y, groups, -1), np.split(weight, groups)
    expected = [
        np.concatenate([reference(*pair, windows) for pair in zip(*parts, strict=True)], axis)
        for reference, parts, axis in (
            (sliding.convolution, (xs, weights), -1),
            (sliding.input_gradient, (ys, weights), -1),
            (sliding.weight_gradient, (xs, ys), 0),
        )
    ]
    for both, exact in zip(run(x, y, weight), expected, strict=True):
        np.testing.assert_allclose(both, [exact, exact], atol=5e-5)


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_max_and_average_pooling(layout, ceil_mode):
    asked = windows_of(layout)._replace(dilation=(1,) * layout.rank)
    # Only the first axis has a last window that overhangs and holds a pixel.
    whole = asked._replace(padding=((2, 2), *asked.padding[1:])) if ceil_mode else asked
    x = np.round(normal(2, *asked.image, 3))
    options = asked.kernel, asked.stride, flat(asked.padding)

    @jax.jit
    def run(x):
        means = [_pooling.avg_pool(layout, x, *options, ceil_mode, e, None) for e in (True, False)]
        return *_pooling.max_pool(layout, x, *options, True, ceil_mode), *means

    patches = sliding.patches(x, whole, np.nan)
    pixels = np.broadcast_to(sliding.pixels(whole)[..., None], patches.shape)
    first = np.take_along_axis(pixels, np.nanargmax(patches, -2, keepdims=True), -2).squeeze(-2)
    padded = np.pad(x, [(0, 0), *asked.padding, (0, 0)])
    overhang = ((0, int(ceil_mode)), *((0, 0),) * (layout.rank - 1))
    with_zeros = sliding.patches(
        padded, asked._replace(image=padded.shape[1:-1], padding=overhang), np.nan
    )
    expected = np.nanmax(patches, -2), first, np.nanmean(patches, -2), np.nanmean(with_zeros, -2)
    for found, exact in zip(run(arranged(layout, x)), expected, strict=True):
        np.testing.assert_allclose(found, arranged(layout, exact), atol=1e-6)


def test_adaptive_pooling(layout):
    image, asked, counts = (field[: layout.rank] for field in (IMAGE, (3, 2, None), (3, 2, 5)))
    x = np.round(normal(2, *image, 3))
    index = np.arange(np.prod(image)).reshape(image)
    expected = np.zeros((3, 2, *counts, 3))
    for cell in np.ndindex(counts):
        axes = zip(cell, image, counts, strict=True)
        box = tuple(slice(i * n // m, int(np.ceil((i + 1) * n / m))) for i, n, m in axes)
        values = x[:, *box].reshape(2, -1, 3)
        expected[:, :, *cell] = values.mean(1), values.max(1), index[box].ravel()[values.argmax(1)]

    @jax.jit
    def run(x):
        means = _pooling.adaptive_avg_pool(layout, x, asked)
        return means, *_pooling.adaptive_max_pool(layout, x, asked, True)

    for found, exact in zip(run(arranged(layout, x)), expected, strict=True):
        np.testing.assert_allclose(found, arranged(layout, exact), atol=1e-6)


def test_unpooling_overlapping_windows_keeps_each_maximum_once(layout):
    rank, options = layout.rank, {"data_format": layout.data_format}
    windows = Windows.square(IMAGE[:rank], 3, 2)
    x = normal(2, *windows.image, 3)
    pool = getattr(nn, f"MaxPool{rank}D")(3, 2, return_mask=True, **options)
    unpool = getattr(nn, f"MaxUnPool{rank}D")(3, 2, **options)

    @jax.jit
    def run(x):
        kept, pull_back = jax.vjp(lambda x: unpool(*pool(x), output_size=x.shape), x)
        return kept, *pull_back(np.ones(x.shape, x.dtype))

    patches = sliding.patches(x, windows)
    is_kept = sliding.scattered(patches == patches.max(-2, keepdims=True), windows) > 0
    for found, exact in zip(run(arranged(layout, x)), (x * is_kept, is_kept), strict=True):
        np.testing.assert_array_equal(found, arranged(layout, exact))


def test_unpooling_names_mistakes():
    x, indices = normal(1, 1, 2, 2), np.zeros((1, 1, 2, 2), int)
    for change, message in [
        ({"indices": indices[0]}, "indices must have shape"),
        ({"indices": x}, "indices must hold integers"),
        ({"output_size": [4, 6]}, r"must differ from \[4, 4\] by less than the stride"),
        ({"padding": "SAME"}, "padding as numbers"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            F.max_unpool2d(**{"x": x, "indices": indices, "kernel_size": 2} | change)
