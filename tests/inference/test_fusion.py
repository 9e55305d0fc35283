"""Fused programs against the same programs, run op by op as the table has them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import asp
from paddlejax._core.paths import tags_by_path
from paddlejax.inference import _model
from paddlejax.inference._ops import table
from paddlejax.inference._program import Value
from tests.support.compiling import quick_jit
from tests.support.helpers import normal
from tests.support.recorded_programs import Sketch, assert_close

WIDTH = 4
PICTURES = normal(2, WIDTH, 6, 6)
UNIT = {"strides": (1, 1), "paddings": (0, 0), "dilations": (1, 1)}


class Network:
    """Steps that each keep `[batch, WIDTH, ...]`, with seeded weights."""

    def __init__(self, seed=0):
        self.sketch, self.weights, self.random = Sketch(), {}, np.random.default_rng(seed)
        self.input = Value("x")

    def weight(self, *shape, positive=False):
        array = self.random.standard_normal(shape, np.float32) / 2
        value = Value(f"w{len(self.weights)}", array.dtype, shape)
        self.weights[value] = np.exp(array) if positive else array
        return value

    def convolve(self, x):
        return self.sketch.conv2d(x, self.weight(WIDTH, WIDTH, 1, 1), **UNIT)

    def depthwise(self, x):
        options = UNIT | {"padding_algorithm": "SAME", "groups": WIDTH}
        return self.sketch.depthwise_conv2d(x, self.weight(WIDTH, 1, 3, 3), **options)

    def enlarge(self, x, block=(2, 3), **options):
        weight = self.weight(WIDTH, WIDTH, *block)
        return self.sketch.conv2d_transpose(x, weight, **UNIT | {"strides": block} | options)

    def norm(self, x):
        moments = self.weight(WIDTH), self.weight(WIDTH, positive=True)
        affine = self.weight(WIDTH), self.weight(WIDTH)
        return self.sketch.batch_norm(x, *moments, *affine, momentum=0.8, epsilon=0.1)

    def bias(self, x):
        return self.sketch.add(x, self.weight(WIDTH, 1, 1))

    def affine(self, x):
        return self.sketch.add(self.sketch.multiply(self.weight(1), x), self.weight(1))

    def gain(self, x):
        return self.sketch.multiply(x, self.weight(1, WIDTH, 1, 1))

    def by_column(self, x):
        return self.sketch.add(x, self.weight(6))

    def excite(self, x):
        options = {"strides": (1, 1), "paddings": (0, 0), "pooling_type": "avg", "adaptive": True}
        mean = self.sketch.pool2d(x, [1, 1], **options)
        return self.sketch.multiply(x, self.sketch.hardsigmoid(self.bias(self.convolve(mean))))

    def shortcut(self, x):
        return self.sketch.add(self.convolve(self.input), x)

    def steps(self, names):
        x = self.input
        for name in names.split():
            x = (getattr(self, name, None) or getattr(self.sketch, name))(x)
        return x

    def model(self, *outputs):
        return self.sketch.model([self.input], outputs, self.weights)


def results(model):
    """The outputs, the state after a call, and the gradients."""

    def loss(parameters, others, x):
        copy = nnx.merge(structure, parameters, others, copy=True)
        outputs = jax.tree.leaves(copy(x))
        return sum(jnp.sin(y).mean() for y in outputs), (outputs, nnx.state(copy, nnx.BatchStat))

    structure, *state = nnx.split(model, nnx.Param, ...)
    return jax.tree.leaves(quick_jit(jax.grad(loss, (0, 2), has_aux=True))(*state, PICTURES))


def assert_changes_nothing(network, outputs, training, monkeypatch):
    def run():
        model = network.model(*outputs)
        model.train() if training else model.eval()
        return jax.device_get(results(model))

    fused = run()
    monkeypatch.setattr(_model.Fusion, "apply", lambda _, *rest: table.apply(*rest))
    monkeypatch.setenv("PADDLEJAX_KERNELS", "xla")
    for found, expected in zip(fused, run(), strict=True):
        # Before a batch's mean is taken off, a bias has no gradient but rounding errors.
        np.testing.assert_allclose(found, expected, 0, 1e-4 * abs(expected).max(initial=1e-2))


@pytest.mark.parametrize("training", [False, True])
def test_published_patterns_keep_their_results_statistics_and_gradients(training, monkeypatch):
    network = Network()
    blocks = "convolve norm hardswish depthwise bias affine hardswish affine excite"
    head = "convolve norm shortcut relu enlarge bias norm swish enlarge bias sigmoid"
    assert_changes_nothing(network, [network.steps(f"{blocks} {head}")], training, monkeypatch)


@pytest.mark.parametrize("seed", range(4))
def test_steps_in_any_order_keep_theirs(seed, monkeypatch):
    network = Network(seed)
    steps = ["norm", "bias", "affine", "gain", "shortcut", "by_column", "swish", "hardsigmoid"]
    chains = [" ".join(network.random.choice(steps, 4)) for _ in range(3)]
    outputs = [network.steps(f"convolve {chain}") for chain in chains]
    assert_changes_nothing(network, outputs, seed % 2, monkeypatch)


def test_an_image_serves_outputs_loops_and_other_readers(monkeypatch):
    network = Network()
    sketch, y = network.sketch, network.steps("convolve norm")
    z = sketch.swish(y)
    doubled = sketch.nearest_interp(z, interp_method="nearest", scale=(2.0,), align_corners=False)
    joined = sketch.concat((doubled, network.enlarge(z, (2, 2))), 1)
    inner = network.convolve(z)

    def body(inside, count, total):
        count = inside.increment(count)
        return inside.less_than(count, 2), count, inside.multiply(total, inner)

    _, looped = sketch.loop(sketch.less_than(0, 2), (0, network.depthwise(y)), body)
    outputs = y, joined, looped, sketch.concat((z, z), 2), sketch.softmax(z, axis=1)
    cropped = network.enlarge(z, (4, 4), padding_algorithm="SAME")
    assert_changes_nothing(network, (*outputs, cropped), True, monkeypatch)


def test_a_one_pixel_image_serves_as_a_factor():
    network = Network()
    sketch, weight = network.sketch, network.weight(1, WIDTH, 6, 6)
    y = sketch.scale(2.0, sketch.conv2d(network.input, weight, **UNIT))
    expected = 2 * (PICTURES[0] * network.weights[weight]).sum()
    assert_close(network.model(y)(PICTURES[:1]), np.asarray(expected))


@pytest.fixture(scope="module")
def detector():
    network = Network()
    steps = "convolve bias affine hardswish affine depthwise norm shortcut relu enlarge norm relu"
    return network.model(network.steps(steps))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a CPU")
def test_each_convolution_takes_its_followers_with_it(detector):
    text = jax.jit(lambda model, x: model(x)).lower(detector, PICTURES).as_text()
    assert 'kernel = "convolution"' in text
    assert "stablehlo.maximum" not in text
    assert "stablehlo.add" not in text


def test_pruning_and_export_see_through(detector):
    found = asp.find_axes(lambda model, x: model(x), detector, PICTURES)
    tagged = {path: axes for path, axes in tags_by_path(detector).items() if axes}
    assert len(tagged) == 3
    assert tagged.items() <= found.items()
    shape = jax.export.symbolic_shape("batch, 4, height, width")
    exported = jax.export.export(jax.jit(lambda x: detector(x)))(
        jax.ShapeDtypeStruct(shape, np.float32)
    )
    assert_close(exported.call(PICTURES), np.asarray(detector(PICTURES)))
