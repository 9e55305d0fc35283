"""Paddle's layers as Flax NNX modules: thin holders of parameters over `nn.functional`.

>>> import numpy as np
>>> from paddlejax import nn
>>> nn.Sequential(nn.Flatten(), nn.ReLU())(np.array([[[-2.0], [3.0]]])).tolist()
[[0.0, 3.0]]
"""

from paddlejax._core.clip import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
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
from paddlejax.nn._collections import LayerDict, ParameterDict, ParameterList
from paddlejax.nn._container import LayerList, Sequential
from paddlejax.nn._conv import Conv1D, Conv2D, Conv3D
from paddlejax.nn._conv_transpose import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from paddlejax.nn._crf import LinearChainCRF
from paddlejax.nn._ctc import CTCLoss
from paddlejax.nn._dropout import AlphaDropout, Dropout, Dropout2D, Dropout3D
from paddlejax.nn._embedding import Embedding
from paddlejax.nn._gates import GLU, Maxout, PReLU
from paddlejax.nn._layer import Layer
from paddlejax.nn._linear import Linear
from paddlejax.nn._loss import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    MultiLabelSoftMarginLoss,
    NLLLoss,
    SmoothL1Loss,
    SoftMarginLoss,
)
from paddlejax.nn._margin_loss import (
    CosineEmbeddingLoss,
    CosineSimilarity,
    HingeEmbeddingLoss,
    MarginRankingLoss,
    MultiMarginLoss,
    PairwiseDistance,
    TripletMarginLoss,
    TripletMarginWithDistanceLoss,
)
from paddlejax.nn._norm import (
    GroupNorm,
    InstanceNorm1D,
    InstanceNorm2D,
    InstanceNorm3D,
    LayerNorm,
    LocalResponseNorm,
    RMSNorm,
)
from paddlejax.nn._padding import Pad1D, Pad2D, Pad3D, ZeroPad1D, ZeroPad2D, ZeroPad3D
from paddlejax.nn._parameters import ParamAttr
from paddlejax.nn._pool import AdaptiveAvgPool2D, AdaptiveMaxPool2D, AvgPool2D, MaxPool2D
from paddlejax.nn._pool1d import AdaptiveAvgPool1D, AdaptiveMaxPool1D, AvgPool1D, MaxPool1D
from paddlejax.nn._pool3d import AdaptiveAvgPool3D, AdaptiveMaxPool3D, AvgPool3D, MaxPool3D
from paddlejax.nn._rearranging import ChannelShuffle, Fold, PixelShuffle, PixelUnshuffle, Unfold
from paddlejax.nn._reshape import Flatten, Identity, Unflatten
from paddlejax.nn._resizing import Upsample, UpsamplingBilinear2D, UpsamplingNearest2D
from paddlejax.nn._rnn import GRU, LSTM, SimpleRNN
from paddlejax.nn._rnn_cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell
from paddlejax.nn._rnn_loops import RNN, BiRNN
from paddlejax.nn._sparse import SparseLinear, pack_sparse
from paddlejax.nn._transformer import TransformerEncoder, TransformerEncoderLayer
from paddlejax.nn._transformer_decoder import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
)
from paddlejax.nn._unpool import MaxUnPool1D, MaxUnPool2D, MaxUnPool3D

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "GLU",
    "GRU",
    "LSTM",
    "RNN",
    "SELU",
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool3D",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool3D",
    "AlphaDropout",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm",
    "BatchNorm1D",
    "BatchNorm2D",
    "BatchNorm3D",
    "BiRNN",
    "CTCLoss",
    "ChannelShuffle",
    "ClipGradByGlobalNorm",
    "ClipGradByNorm",
    "ClipGradByValue",
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "CosineEmbeddingLoss",
    "CosineSimilarity",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2D",
    "Dropout3D",
    "Embedding",
    "Flatten",
    "Fold",
    "GRUCell",
    "GroupNorm",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "HingeEmbeddingLoss",
    "Identity",
    "InstanceNorm1D",
    "InstanceNorm2D",
    "InstanceNorm3D",
    "KLDivLoss",
    "KeyValueCache",
    "L1Loss",
    "LSTMCell",
    "Layer",
    "LayerDict",
    "LayerList",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LinearChainCRF",
    "LocalResponseNorm",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MarginRankingLoss",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
    "Maxout",
    "Mish",
    "MultiHeadAttention",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PReLU",
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "PairwiseDistance",
    "ParamAttr",
    "ParameterDict",
    "ParameterList",
    "PixelShuffle",
    "PixelUnshuffle",
    "RMSNorm",
    "RNNCellBase",
    "ReLU",
    "ReLU6",
    "Sequential",
    "Sigmoid",
    "Silu",
    "SimpleRNN",
    "SimpleRNNCell",
    "SmoothL1Loss",
    "SoftMarginLoss",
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
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
    "Unflatten",
    "Unfold",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingNearest2D",
    "ZeroPad1D",
    "ZeroPad2D",
    "ZeroPad3D",
    "functional",
    "initializer",
    "pack_sparse",
]
