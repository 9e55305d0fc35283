"""Paddle's layers as pure functions. Statistics and random keys are arguments and results.

>>> from paddlejax.nn import functional as F
>>> F.relu(F.linear([1.0, 2.0], [[1.0, -1.0], [1.0, -1.0]])).tolist()
[3.0, 0.0]
"""

from paddlejax.nn.functional._activation import (
    celu,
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
from paddlejax.nn.functional._ctc import ctc_loss
from paddlejax.nn.functional._dropout import alpha_dropout, dropout, dropout1d, dropout2d, dropout3d
from paddlejax.nn.functional._embedding import embedding
from paddlejax.nn.functional._fused import (
    fused_matmul_bias,
    softmax_mask_fuse,
    softmax_mask_fuse_upper_triangle,
)
from paddlejax.nn.functional._gates import glu, maxout, prelu
from paddlejax.nn.functional._grid import affine_grid, grid_sample
from paddlejax.nn.functional._instance_norm import instance_norm, local_response_norm
from paddlejax.nn.functional._interpolate import interpolate, upsample
from paddlejax.nn.functional._linear import linear
from paddlejax.nn.functional._loss import cross_entropy
from paddlejax.nn.functional._norm import batch_norm, group_norm, layer_norm, rms_norm
from paddlejax.nn.functional._pad import pad, zeropad2d
from paddlejax.nn.functional._pool import (
    adaptive_avg_pool2d,
    adaptive_max_pool2d,
    avg_pool2d,
    max_pool2d,
)
from paddlejax.nn.functional._rearrange import (
    channel_shuffle,
    fold,
    pixel_shuffle,
    pixel_unshuffle,
    unfold,
)
from paddlejax.nn.functional._rnn import gru, lstm
from paddlejax.nn.functional._rotary import rotary_embedding
from paddlejax.nn.functional._shrinkage import (
    hardshrink,
    softshrink,
    softsign,
    tanhshrink,
    thresholded_relu,
)

__all__ = [
    "adaptive_avg_pool2d",
    "adaptive_max_pool2d",
    "affine_grid",
    "alpha_dropout",
    "avg_pool2d",
    "batch_norm",
    "celu",
    "channel_shuffle",
    "conv1d",
    "conv2d",
    "conv2d_transpose",
    "cross_entropy",
    "ctc_loss",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "elu",
    "embedding",
    "flash_attention",
    "flashmask_attention",
    "fold",
    "fused_matmul_bias",
    "gelu",
    "glu",
    "grid_sample",
    "group_norm",
    "gru",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "instance_norm",
    "interpolate",
    "layer_norm",
    "leaky_relu",
    "linear",
    "local_response_norm",
    "log_sigmoid",
    "log_softmax",
    "lstm",
    "max_pool2d",
    "maxout",
    "mish",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "prelu",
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
    "softshrink",
    "softsign",
    "swish",
    "tanh",
    "tanhshrink",
    "thresholded_relu",
    "unfold",
    "upsample",
    "zeropad2d",
]
