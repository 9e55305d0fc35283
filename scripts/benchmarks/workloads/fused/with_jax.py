"""The fused operations as one would write them without this library."""

import jax
import jax.numpy as jnp

from scripts.benchmarks import inputs as common
from scripts.benchmarks.kernel_calls import count_kernel_calls
from scripts.benchmarks.workloads.fused import inputs


def program(function):
    """The jitted forward pass, with the backward pass if there is a cotangent."""

    def passes(learned, others, cotangent):
        if cotangent is None:
            return [function(*learned, *others)]
        y, pull_back = jax.vjp(lambda *learned: function(*learned, *others), *learned)
        # In training the cotangent depends on the result, so XLA cannot merge the two passes.
        y, cotangent = jax.lax.optimization_barrier((y, cotangent.astype(y.dtype)))
        return [y, *pull_back(cotangent)]

    return jax.jit(passes)


def timed(function, arrays):
    def placed(array):
        return jnp.asarray(array, common.settings.dtype if array.dtype == "float32" else None)

    compiled, arrays = program(function), jax.tree.map(placed, arrays)
    facts = {"check": common.samples(*compiled(*arrays))}
    if common.settings.interpret or jax.default_backend() != "cpu":
        facts["kernel_calls"] = count_kernel_calls(compiled.lower(*arrays))
    return lambda: compiled(*arrays), facts


def attention(batch, length, heads, width, kind, backward):
    """cuDNN, on a GPU."""
    back_end = "cudnn" if jax.default_backend() == "gpu" else "xla"

    def function(*arrays):
        options = {"is_causal": kind == "causal", "implementation": back_end}
        return jax.nn.dot_product_attention(*arrays, **options)

    return timed(function, inputs.attention(batch, length, heads, width, kind, backward))


def softmax(*arguments):
    def function(x, mask=None):
        mask = jnp.tri(x.shape[-1], dtype=bool) if mask is None else mask
        wide = x.astype(jnp.float32)
        scores = jnp.where(mask, wide, -jnp.inf) if mask.dtype == bool else wide + mask
        return jax.nn.softmax(scores).astype(x.dtype)

    return timed(function, inputs.softmax(*arguments))


def _losses(logits, labels):
    logits = logits.astype(jnp.float32)
    chosen = jnp.arange(logits.shape[-1]) == labels[:, None]
    return jax.nn.logsumexp(logits, -1) - jnp.where(chosen, logits, 0).sum(-1)


def cross_entropy(*shape):
    return timed(_losses, inputs.cross_entropy(*shape))


def matmul_bias(*shape):
    return timed(lambda x, weight, bias: x @ weight + bias, inputs.matmul_bias(*shape))


def sparse_matmul(*shape):
    return timed(jnp.matmul, inputs.sparse_matmul(*shape))


def linear_cross_entropy(*shape):
    return timed(lambda x, w, labels: _losses(x @ w, labels), inputs.linear_cross_entropy(*shape))


def mean_linear_cross_entropy(*shape):
    arrays = inputs.mean_linear_cross_entropy(*shape)
    return timed(lambda x, w, labels: _losses(x @ w, labels).mean(), arrays)
