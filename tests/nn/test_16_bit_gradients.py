"""Each layer's 16-bit gradients against float32, where they are sums of thousands of terms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import models, nn
from paddlejax._core.paths import leaves_by_path
from tests.support.helpers import normal
from tests.support.models_and_runs import filled

IMAGES, TOKENS, LONG = normal(32, 4, 32, 32), normal(32, 128, 8), normal(2, 1000, 4)
IDS = np.random.default_rng(0).integers(2, size=(32, 128))
BERT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
# A new layer with parameters joins this table.
LAYERS = {
    "Linear": (lambda rngs: nn.Linear(8, 8, rngs=rngs), TOKENS),
    "Conv1D": (lambda rngs: nn.Conv1D(128, 4, 3, rngs=rngs), normal(512, 128, 10)),
    "Conv2D": (lambda rngs: nn.Conv2D(4, 8, 3, rngs=rngs), IMAGES),
    "grouped Conv2D": (lambda rngs: nn.Conv2D(4, 4, 3, groups=4, rngs=rngs), IMAGES),
    "Conv2DTranspose": (lambda rngs: nn.Conv2DTranspose(4, 4, 2, 2, rngs=rngs), IMAGES),
    "BatchNorm2D": (lambda rngs: nn.BatchNorm2D(4), IMAGES),
    "GroupNorm": (lambda rngs: nn.GroupNorm(2, 4), IMAGES),
    "LayerNorm": (lambda rngs: nn.LayerNorm(8), TOKENS),
    "Embedding": (lambda rngs: nn.Embedding(2, 8, rngs=rngs), IDS),
    "LSTM": (lambda rngs: nn.LSTM(4, 8, proj_size=4, rngs=rngs), LONG),
    "GRU": (lambda rngs: nn.GRU(4, 8, rngs=rngs), LONG),
    "MultiHeadAttention": (lambda rngs: nn.MultiHeadAttention(8, 2, rngs=rngs), TOKENS),
    "Bert's embeddings": (
        lambda rngs: models.Bert(vocab_size=2, **BERT, rngs=rngs).embeddings,
        IDS,
    ),
}


def gradients(layer, x, dtype):
    graph, params, rest = nnx.split(layer, nnx.Param, ...)

    def loss(params, x):
        layer = nnx.merge(graph, params, rest, copy=True)
        y = layer(x, None, None) if hasattr(layer, "word_embeddings") else layer(x)
        return jnp.square(jax.tree.leaves(y)[0].astype(jnp.float32) - 1).sum() / 64

    def rounded(array):
        """To values that bfloat16, float16 and float32 all hold."""
        is_float = jnp.issubdtype(array.dtype, jnp.floating)
        return (np.round(np.asarray(array) * 32) / 128).astype(dtype) if is_float else array

    found = jax.jit(jax.grad(loss))(*jax.tree.map(rounded, (params, x)))
    return {key: np.float64(value) for key, value in leaves_by_path(found).items()}


@pytest.mark.parametrize("name", LAYERS)
def test_gradients_are_within_a_few_roundings_of_float32(name):
    build, x = LAYERS[name]
    layer = filled(lambda: build(nnx.Rngs(0)))
    layer.eval() if "Bert" in name else layer.train()
    exact = gradients(layer, x, jnp.float32)
    largest = max(map(np.linalg.norm, exact.values()))
    for dtype in (jnp.bfloat16, jnp.float16):
        for key, found in gradients(layer, x, dtype).items():
            # The second term is for gradients that cancel, as that of the keys' bias does.
            size = np.linalg.norm(exact[key]) + 1e-3 * largest
            assert np.linalg.norm(found - exact[key]) < 4 * jnp.finfo(dtype).eps * size, (
                key,
                dtype,
            )
