import functools

import kernels_pallas as kernels
from paddlejax.nn import functional as F
from scripts.benchmarks import inputs as common
from scripts.benchmarks.workloads.fused import inputs
from scripts.benchmarks.workloads.fused.with_jax import timed


def _timed(function, arrays):
    options = {name: getattr(common.settings, name) for name in ("implementation", "interpret")}
    return timed(functools.partial(function, **options), arrays)


def softmax(*arguments):
    function = kernels.causal_softmax if "causal" in arguments else kernels.masked_softmax
    return _timed(function, inputs.softmax(*arguments))


def attention(batch, length, heads, width, kind, backward):
    def function(query, key, value, other=None, **options):
        options |= {
            "ragged": {"key_lengths": other},
            "causal": {"is_causal": True},
            "packed": {"is_causal": True, "segment_ids": other},
            "window": {"is_causal": True, "window": length // 8},
        }.get(kind, {})
        return kernels.attention(query, key, value, **options)

    return _timed(function, inputs.attention(batch, length, heads, width, kind, backward))


def cross_entropy(*shape):
    return _timed(kernels.softmax_cross_entropy, inputs.cross_entropy(*shape))


def matmul_bias(*shape):
    return timed(F.fused_matmul_bias, inputs.matmul_bias(*shape))


def sparse_matmul(*shape):
    learned, (weight,), _ = inputs.sparse_matmul(*shape)
    return _timed(kernels.sparse_matmul, (learned, [kernels.pack_2_4(weight)], None))


def linear_cross_entropy(*shape):
    return _timed(kernels.linear_cross_entropy, inputs.linear_cross_entropy(*shape))


def mean_linear_cross_entropy(*shape):
    mean = functools.partial(kernels.linear_cross_entropy, reduction="mean")
    return _timed(mean, inputs.mean_linear_cross_entropy(*shape))
