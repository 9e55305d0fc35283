"""What must compile. To add a program, yield it from `library`."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import kernels_pallas as kernels
from paddlejax import asp, nn, optimizer
from paddlejax.training.classifier import Classifier
from paddlejax.training.recipe import Recipe
from paddlejax.training.settings import MASK_ALGORITHMS, Settings
from paddlejax.training.step import Trainer
from tests.distribution.catalog import CATALOG, members

Shape = jax.ShapeDtypeStruct


class Program(NamedTuple):
    """`function(*arguments)`, which may be pytrees of arrays or of shapes."""

    title: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    min_kernel_calls: int = 0
    wide_loads: bool = False


def with_gradient(function):
    """Both passes, for the first argument."""

    def both(x, *others):
        y, pull_back = jax.vjp(lambda x: function(x, *others), x)
        return y, pull_back(jnp.sin(y))

    return both


def kernel_programs(implementation):
    """Each way that a kernel divides its rows, at the shapes that need most on-chip memory."""
    half = "float16" if implementation == "mosaic_gpu" else "bfloat16"
    for name, shape, dtype, other in [
        ("masked_softmax", (8, 12, 512, 512), "bfloat16", Shape((8, 1, 1, 512), bool)),
        ("masked_softmax", (8, 12, 51, 51), "float32", Shape((8, 1, 51, 51), "float32")),
        ("masked_softmax", (96, 1024, 1000), half, Shape((1024, 1), half)),
        ("masked_softmax", (1023, 8191), "bfloat16", Shape((1023, 8191), "float32")),
        ("masked_softmax", (1024, 16384), "float32", Shape((1024, 16384), "float32")),
        ("masked_softmax", (1024, 50257), "bfloat16", Shape((50257,), bool)),
        ("causal_softmax", (12, 2048, 2048), "bfloat16", None),
        ("causal_softmax", (2, 8192, 8192), "float32", None),
        ("causal_softmax", (2, 512, 262144), "bfloat16", None),
        ("softmax_cross_entropy", (64, 10), "float32", Shape((64,), "int32")),
        ("softmax_cross_entropy", (8192, 32000), half, Shape((8192,), "int32")),
        ("softmax_cross_entropy", (8192, 50257), "bfloat16", Shape((8192,), "int32")),
    ]:
        function = functools.partial(getattr(kernels, name), implementation=implementation)
        if name == "softmax_cross_entropy":
            function = functools.partial(function, label_smoothing=0.1)
        arguments = (Shape(shape, dtype), *([] if other is None else [other]))
        title = f"{name}, {dtype} {list(shape)}"
        yield Program(title, with_gradient(function), arguments, 2, wide_loads=shape[-1] % 8 == 0)

    def loss(x, weight, labels):
        return kernels.linear_cross_entropy(x, weight, labels, implementation=implementation).sum()

    shapes = (
        Shape((8192, 1024), "bfloat16"),
        Shape((1024, 32768), "bfloat16"),
        Shape((8192,), "int32"),
    )
    yield Program("linear_cross_entropy", jax.value_and_grad(loss, (0, 1)), shapes, 2, True)

    product = functools.partial(kernels.sparse_matmul, implementation=implementation)
    for rows, shape, dtype in [(4, (8192, 8192), "bfloat16"), (1, (1001, 50257), "float32")]:
        arguments = (
            Shape((rows, shape[0]), dtype),
            jax.eval_shape(kernels.pack_2_4, Shape(shape, dtype)),
        )
        yield Program(f"sparse_matmul, {dtype} {[rows, *shape]}", product, arguments, 1, rows == 4)


def attention_programs(implementation):
    """Both passes, with no mask, causal, and with all that the back end takes."""
    batch, length, heads = 2, 2048, 4
    masks = {
        "mask": Shape((batch, 1, 1, length), bool),
        "segment_ids": Shape((batch, length), "int32"),
        "key_lengths": Shape((batch,), "int32"),
    }
    cases = [("unmasked", {}, {}), ("causal", {}, {"is_causal": True})]
    if implementation == "mosaic_tpu":
        cases += [("padded and packed", masks, {"is_causal": True, "window": 300})]
    else:
        everything = masks | {
            "mask": Shape((batch, heads, length, length), "bfloat16"),
            "hidden_rows": Shape((batch, heads, length, 4), "int32"),
            "query_offset": Shape((batch,), "int32"),
            "dropout_key": Shape((2,), "uint32"),
        }
        cases += [("every mask", everything, {"is_causal": True, "window": 300, "dropout": 0.1})]
    for (title, arrays, options), width in itertools.product(cases, (64, 128)):

        def function(operands, arrays, options=options):
            return kernels.attention(*operands, **arrays, **options, implementation=implementation)

        key_heads = heads if title == "unmasked" else heads // 2
        operands = [Shape((batch, length, n, width), "bfloat16") for n in (heads, *[key_heads] * 2)]
        calls = 3 if implementation == "mosaic_gpu" else 2
        title = f"attention, {title}, head {width}"
        yield Program(title, with_gradient(function), (operands, arrays), calls)


def library():
    """The rest of paddlejax, with its default back ends."""
    yield _default_back_end()
    yield _training_step()
    yield _encoder_layer()
    for mask_algo in MASK_ALGORITHMS:
        yield _transforms(mask_algo)
    yield from map(_distribution, CATALOG)


def _default_back_end():
    function = with_gradient(kernels.causal_softmax)
    scores = Shape((8192, 8192), "bfloat16")  # Both chips' kernels win here.
    return Program("causal_softmax, by default", function, (scores,), 2, wide_loads=True)


def _training_step():
    classifier = Classifier("resnet20", "float32", tuple("abc"), (8, 8, 1), (0, 1), (0,), (1,))
    trainer = Trainer(classifier, Recipe.of(Settings(augment="flip"), images=1024))
    batch = Shape((64, 8, 8, 1), "float32"), Shape((64,), "int32")
    state = trainer.abstract_state()
    return Program("The training step of ResNet-20", trainer.step, (state, *batch))


def _encoder_layer():
    layer = nnx.eval_shape(
        lambda: nn.TransformerEncoderLayer(256, 4, 1024, dtype=jnp.bfloat16, rngs=nnx.Rngs(0))
    )
    graph, params, rest = nnx.split(layer, nnx.Param, ...)

    def loss(params, rest, x):
        return nnx.merge(graph, params, rest, copy=True)(x, is_causal=True).sum()

    arguments = params, rest, Shape((2, 128, 256), "bfloat16")
    return Program("The gradient of an encoder layer", jax.grad(loss), arguments)


def _transforms(mask_algo):
    tx = optimizer.master_weights(
        optax.chain(
            optimizer.momentum(0.1, 0.9, weight_decay=5e-4, l1_decay=1e-5),
            asp.sparsify(mask_algo=mask_algo, start_step=10),
            optimizer.model_average(0.15, min_average_window=100, max_average_window=1000),
        )
    )

    def update(params, grads, state):
        updates, state = tx.update(grads, state, params)
        return optimizer.averaged_params(state, optax.apply_updates(params, updates)), state

    params = {"dense": {"kernel": Shape((512, 256), "bfloat16"), "bias": Shape((256,), "float32")}}
    arguments = params, params, jax.eval_shape(tx.init, params)
    return Program(f"The transforms, with {mask_algo}", update, arguments)


def _distribution(name):
    entry = CATALOG[name]
    # These two are the programs of `sample` and `log_prob` again.
    entry = entry._replace(lacks=f"{entry.lacks} rsample prob")

    def everything(parameters, key):
        return members(entry, entry.build(**parameters), key)

    parameters = {name: Shape(np.shape(x), "float32") for name, x in entry.parameters.items()}
    arguments = parameters, Shape((2,), "uint32")
    return Program(f"The distribution {name}", everything, arguments)
