"""Paddle's layers as pure functions. Statistics and random keys are arguments and results.

>>> from paddlejax.nn import functional as F
>>> F.relu(F.linear([1.0, 2.0], [[1.0, -1.0], [1.0, -1.0]])).tolist()
[3.0, 0.0]
"""

from paddlejax.nn.functional._activation import (
    elu,
    gelu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    mish,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    softmax,
    softplus,
    swish,
    tanh,
)
from paddlejax.nn.functional._attention import (
    flash_attention,
    flashmask_attention,
    scaled_dot_product_attention,
)
from paddlejax.nn.functional._conv import conv1d, conv2d
from paddlejax.nn.functional._conv_transpose import conv2d_transpose
from paddlejax.nn.functional._dropout import dropout
from paddlejax.nn.functional._embedding import embedding
from paddlejax.nn.functional._fused import (
    fused_matmul_bias,
    softmax_mask_fuse,
    softmax_mask_fuse_upper_triangle,
)
from paddlejax.nn.functional._linear import linear
from paddlejax.nn.functional._loss import cross_entropy
from paddlejax.nn.functional._norm import batch_norm, group_norm, layer_norm, rms_norm
from paddlejax.nn.functional._pool import (
    adaptive_avg_pool2d,
    adaptive_max_pool2d,
    avg_pool2d,
    max_pool2d,
)
from paddlejax.nn.functional._rnn import gru, lstm
from paddlejax.nn.functional._rotary import rotary_embedding

__all__ = [
    "adaptive_avg_pool2d",
    "adaptive_max_pool2d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "flash_attention",
    "flashmask_attention",
    "fused_matmul_bias",
    "gelu",
    "group_norm",
    "gru",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_sigmoid",
    "log_softmax",
    "lstm",
    "max_pool2d",
    "mish",
    "relu",
    "relu6",
    "rms_norm",
    "rotary_embedding",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "softmax",
    "softmax_mask_fuse",
    "softmax_mask_fuse_upper_triangle",
    "softplus",
    "swish",
    "tanh",
]
