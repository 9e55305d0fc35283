"""Layers, losses and taggers trace on a batch over an explicit mesh, and under `shard_map`."""

import json

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from paddlejax import asp, models, nn, optimizer, text
from paddlejax.nn import functional as F
from tests.nn.test_16_bit_gradients import BERT, LAYERS
from tests.support.helpers import normal, run_python
from tests.support.models_and_runs import filled

SCORES, TAGS = normal(4, 6, 5), np.arange(24).reshape(4, 6) % 5
LENGTHS, IMAGES = np.array([6, 3, 4, 1]), normal(4, 3, 8, 8)


def layer(build, *inputs, call=lambda layer, *inputs: layer(*inputs)):
    def apply(*inputs):
        return call(nnx.clone(built), *inputs)

    built = filled(lambda: build(nnx.Rngs(0)))
    built.eval()
    return apply, inputs


def cached(layer, x):
    return layer(x[:, 1:2], cache=layer(x[:, :1], cache=layer.gen_cache(x))[-1])[0]


def trained(x):
    tx = optimizer.master_weights(asp.decorate(optimizer.momentum(0.1), mask_algo="mask_2d_greedy"))
    average, params = optimizer.model_average(0.1), {"kernel": x[:, 0]}
    updates, _ = tx.update(params, tx.init(params), params)
    return optimizer.averaged_params(
        average.update(updates, average.init(params), params)[1], params
    )


def cases():
    transition, crf = normal(7, 5), lambda rngs: nn.LinearChainCRF(5, rngs=rngs)
    return {name: layer(*case) for name, case in LAYERS.items() if "Bert" not in name} | {
        "LSTM with lengths": layer(
            lambda rngs: nn.LSTM(5, 4, direction="bidirect", rngs=rngs),
            SCORES,
            LENGTHS,
            call=lambda layer, x, lengths: layer(x, sequence_length=lengths)[0],
        ),
        "cache": layer(lambda rngs: nn.MultiHeadAttention(5, 1, rngs=rngs), SCORES, call=cached),
        "Bert": layer(lambda rngs: models.Bert(vocab_size=5, **BERT, rngs=rngs), TAGS),
        "ResNet": layer(lambda rngs: models.resnet18(rngs=rngs), IMAGES),
        "CRF": layer(crf, SCORES, TAGS, LENGTHS),
        "crf_decoding": (lambda x, n: text.crf_decoding(x, transition, n), (SCORES, LENGTHS)),
        "crf_marginals": (lambda x, n: text.crf_marginals(x, transition, n), (SCORES, LENGTHS)),
        "viterbi_decode": (
            lambda x, n: text.viterbi_decode(x, transition[2:], n),
            (SCORES, LENGTHS),
        ),
        "chunk_eval": (lambda a: text.chunk_eval(a, a, num_chunk_types=2).f1[None], (TAGS,)),
        "cross_entropy": (lambda x, y: F.cross_entropy(x, y, reduction="none"), (SCORES, TAGS)),
        "dropout": (lambda x: F.dropout(x, 0.5, key=jax.random.key(0)), (SCORES,)),
        "pooling": (lambda x: F.avg_pool2d(F.max_pool2d(x, 3, 2, 1), 2), (IMAGES,)),
        "transforms": (trained, (normal(8, 1, 8),)),
    }


def print_faults():
    mesh, faults = jax.make_mesh((2,), ("d",)), {}
    for name, (apply, inputs) in cases().items():

        def with_gradient(x, *rest, apply=apply):
            def first(x):
                return jax.tree.leaves(apply(x, *rest))[0]

            y = first(x)
            if not (
                jnp.issubdtype(x.dtype, jnp.floating) and jnp.issubdtype(y.dtype, jnp.floating)
            ):
                return y
            return y, jax.grad(lambda x: first(x).sum())(x)

        split = jax.device_put(inputs, jax.NamedSharding(mesh, jax.P("d")))
        by_hand = jax.shard_map(with_gradient, mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))
        for kind, function in {"explicit": with_gradient, "shard_map": by_hand}.items():
            try:
                with jax.set_mesh(mesh):
                    jax.jit(function).lower(*split)
            except Exception as error:
                faults[f"{name}, {kind}"] = repr(error)
    print(json.dumps(faults))


def test_everything_takes_a_sharded_batch():
    assert json.loads(run_python(f"from {__name__} import print_faults; print_faults()", 2)) == {}
