"""Paddle's layers as Flax NNX modules: thin holders of parameters over `nn.functional`.

>>> import numpy as np
>>> from paddlejax import nn
>>> nn.Sequential(nn.Flatten(), nn.ReLU())(np.array([[[-2.0], [3.0]]])).tolist()
[[0.0, 3.0]]
"""

from paddlejax.nn import functional
from paddlejax.nn._activation import (
    ELU,
    GELU,
    SELU,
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
    Swish,
    Tanh,
)
from paddlejax.nn._attention import MultiHeadAttention
from paddlejax.nn._cache import KeyValueCache
from paddlejax.nn._container import Flatten, LayerList, Sequential
from paddlejax.nn._conv import Conv1D, Conv2D, Conv2DTranspose
from paddlejax.nn._crf import LinearChainCRF
from paddlejax.nn._dropout import Dropout
from paddlejax.nn._embedding import Embedding
from paddlejax.nn._linear import Linear
from paddlejax.nn._loss import CrossEntropyLoss
from paddlejax.nn._norm import BatchNorm1D, BatchNorm2D, GroupNorm, LayerNorm, RMSNorm
from paddlejax.nn._pool import AdaptiveAvgPool2D, AdaptiveMaxPool2D, AvgPool2D, MaxPool2D
from paddlejax.nn._rnn import GRU, LSTM
from paddlejax.nn._sparse import SparseLinear, pack_sparse
from paddlejax.nn._transformer import TransformerEncoder, TransformerEncoderLayer

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "LSTM",
    "SELU",
    "AdaptiveAvgPool2D",
    "AdaptiveMaxPool2D",
    "AvgPool2D",
    "BatchNorm1D",
    "BatchNorm2D",
    "Conv1D",
    "Conv2D",
    "Conv2DTranspose",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "KeyValueCache",
    "LayerList",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LinearChainCRF",
    "LogSigmoid",
    "LogSoftmax",
    "MaxPool2D",
    "Mish",
    "MultiHeadAttention",
    "RMSNorm",
    "ReLU",
    "ReLU6",
    "Sequential",
    "Sigmoid",
    "Silu",
    "Softmax",
    "Softplus",
    "SparseLinear",
    "Swish",
    "Tanh",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "functional",
    "pack_sparse",
]
