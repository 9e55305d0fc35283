"""Paddle's layers as Flax NNX modules: thin holders of parameters over `nn.functional`.

>>> import numpy as np
>>> from paddlejax import nn
>>> nn.Sequential(nn.Flatten(), nn.ReLU())(np.array([[[-2.0], [3.0]]])).tolist()
[[0.0, 3.0]]
"""

from paddlejax.nn import functional, initializer
from paddlejax.nn._activation import (
    CELU,
    ELU,
    GELU,
    SELU,
    Hardshrink,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    ReLU,
    ReLU6,
    Sigmoid,
    Silu,
    Softmax,
    Softplus,
    Softshrink,
    Softsign,
    Swish,
    Tanh,
    Tanhshrink,
    ThresholdedReLU,
)
from paddlejax.nn._attention import MultiHeadAttention
from paddlejax.nn._batch_norm import BatchNorm, BatchNorm1D, BatchNorm2D, BatchNorm3D, SyncBatchNorm
from paddlejax.nn._cache import KeyValueCache
from paddlejax.nn._container import Flatten, LayerList, Sequential
from paddlejax.nn._conv import Conv1D, Conv2D, Conv2DTranspose
from paddlejax.nn._crf import LinearChainCRF
from paddlejax.nn._ctc import CTCLoss
from paddlejax.nn._dropout import AlphaDropout, Dropout, Dropout2D, Dropout3D
from paddlejax.nn._embedding import Embedding
from paddlejax.nn._gates import GLU, Maxout, PReLU
from paddlejax.nn._layer import Layer
from paddlejax.nn._linear import Linear
from paddlejax.nn._loss import CrossEntropyLoss
from paddlejax.nn._norm import (
    GroupNorm,
    InstanceNorm1D,
    InstanceNorm2D,
    InstanceNorm3D,
    LayerNorm,
    LocalResponseNorm,
    RMSNorm,
)
from paddlejax.nn._parameters import ParamAttr
from paddlejax.nn._pool import AdaptiveAvgPool2D, AdaptiveMaxPool2D, AvgPool2D, MaxPool2D
from paddlejax.nn._rnn import GRU, LSTM
from paddlejax.nn._sparse import SparseLinear, pack_sparse
from paddlejax.nn._transformer import TransformerEncoder, TransformerEncoderLayer

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "GRU",
    "LSTM",
    "SELU",
    "AdaptiveAvgPool2D",
    "AdaptiveMaxPool2D",
    "AlphaDropout",
    "AvgPool2D",
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "CTCLoss",
    "Conv1D",
    "Conv2D",
    "Conv2DTranspose",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2D",
    "Dropout3D",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "KeyValueCache",
    "Layer",
    "LayerList",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LinearChainCRF",
    "LocalResponseNorm",
    "LogSigmoid",
    "LogSoftmax",
    "MaxPool2D",
    "Maxout",
    "Mish",
    "MultiHeadAttention",
    "PReLU",
    "ParamAttr",
    "RMSNorm",
    "ReLU",
    "ReLU6",
    "Sequential",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softplus",
    "Softshrink",
    "Softsign",
    "SparseLinear",
    "Swish",
    "SyncBatchNorm",
    "Tanh",
    "Tanhshrink",
    "ThresholdedReLU",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "functional",
    "initializer",
    "pack_sparse",
]
