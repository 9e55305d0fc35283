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
from paddlejax.nn.functional._binary_loss import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    log_loss,
    multi_label_soft_margin_loss,
    sigmoid_focal_loss,
    soft_margin_loss,
)
from paddlejax.nn.functional._conv import conv1d, conv2d, conv3d
from paddlejax.nn.functional._conv_transpose import (
    conv1d_transpose,
    conv2d_transpose,
    conv3d_transpose,
)
from paddlejax.nn.functional._ctc import ctc_loss
from paddlejax.nn.functional._distance import cosine_similarity, normalize, pairwise_distance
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
from paddlejax.nn.functional._labels import dice_loss, kl_div, label_smooth, one_hot
from paddlejax.nn.functional._linear import linear
from paddlejax.nn.functional._loss import cross_entropy, nll_loss, softmax_with_cross_entropy
from paddlejax.nn.functional._margin_loss import (
    cosine_embedding_loss,
    hinge_embedding_loss,
    margin_ranking_loss,
    multi_margin_loss,
    triplet_margin_loss,
    triplet_margin_with_distance_loss,
)
from paddlejax.nn.functional._norm import batch_norm, group_norm, layer_norm, rms_norm
from paddlejax.nn.functional._pad import pad, zeropad2d
from paddlejax.nn.functional._pool import (
    adaptive_avg_pool2d,
    adaptive_max_pool2d,
    avg_pool2d,
    max_pool2d,
)
from paddlejax.nn.functional._pool1d import (
    adaptive_avg_pool1d,
    adaptive_max_pool1d,
    avg_pool1d,
    max_pool1d,
)
from paddlejax.nn.functional._pool3d import (
    adaptive_avg_pool3d,
    adaptive_max_pool3d,
    avg_pool3d,
    max_pool3d,
)
from paddlejax.nn.functional._rearrange import (
    channel_shuffle,
    fold,
    pixel_shuffle,
    pixel_unshuffle,
    unfold,
)
from paddlejax.nn.functional._regression_loss import (
    l1_loss,
    mse_loss,
    smooth_l1_loss,
    square_error_cost,
)
from paddlejax.nn.functional._rnn import gru, lstm, simple_rnn
from paddlejax.nn.functional._rotary import rotary_embedding
from paddlejax.nn.functional._shrinkage import (
    hardshrink,
    softshrink,
    softsign,
    tanhshrink,
    thresholded_relu,
)
from paddlejax.nn.functional._unpool import max_unpool1d, max_unpool2d, max_unpool3d

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "affine_grid",
    "alpha_dropout",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "celu",
    "channel_shuffle",
    "conv1d",
    "conv1d_transpose",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "cosine_embedding_loss",
    "cosine_similarity",
    "cross_entropy",
    "ctc_loss",
    "dice_loss",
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
    "hinge_embedding_loss",
    "instance_norm",
    "interpolate",
    "kl_div",
    "l1_loss",
    "label_smooth",
    "layer_norm",
    "leaky_relu",
    "linear",
    "local_response_norm",
    "log_loss",
    "log_sigmoid",
    "log_softmax",
    "lstm",
    "margin_ranking_loss",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "maxout",
    "mish",
    "mse_loss",
    "multi_label_soft_margin_loss",
    "multi_margin_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pairwise_distance",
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
    "sigmoid_focal_loss",
    "silu",
    "simple_rnn",
    "smooth_l1_loss",
    "soft_margin_loss",
    "softmax",
    "softmax_mask_fuse",
    "softmax_mask_fuse_upper_triangle",
    "softmax_with_cross_entropy",
    "softplus",
    "softshrink",
    "softsign",
    "square_error_cost",
    "swish",
    "tanh",
    "tanhshrink",
    "thresholded_relu",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
    "unfold",
    "upsample",
    "zeropad2d",
]
