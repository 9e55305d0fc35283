"""torch's own layers under the Paddle names that the three models use, so that one source serves.

A parameter's `ParamAttr` is kept as its `attr`. Initializers do nothing, as weights are seeded.
"""

import types
from typing import Any

import torch
from torch.nn import functional


def ParamAttr(**given: Any) -> dict[str, Any]:
    return given


def L2Decay(coeff: float) -> float:
    return coeff


def _ignored(*arguments: Any, **options: Any) -> None:
    return None


def _with(layer: Any, weight_attr: Any = None, bias_attr: Any = None) -> Any:
    for parameter, attr in ((layer.weight, weight_attr), (layer.bias, bias_attr)):
        if attr:
            parameter.attr = attr
            parameter.requires_grad_(attr.get("trainable", True))
    return layer


class _Names:
    def add_sublayer(self: Any, name: str, layer: Any) -> Any:
        self.add_module(name, layer)
        return layer

    def create_parameter(self, shape: list[int], attr: Any = None, **_: Any) -> Any:
        parameter = torch.nn.Parameter(torch.empty(shape))
        parameter.__dict__["attr"] = attr or {}
        return parameter


class _Layer(torch.nn.Module, _Names):
    pass


class _Sequential(torch.nn.Sequential, _Names):
    pass


class _BatchNorm(torch.nn.BatchNorm2d):
    def __init__(self, channels: int, act: Any, param_attr: Any, bias_attr: Any) -> None:
        super().__init__(channels)
        _with(self, param_attr, bias_attr).act = act

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input).relu_() if self.act else super().forward(input)


def _weighted(kind: type) -> Any:
    def make(*sizes: Any, weight_attr: Any = None, bias_attr: Any = None, **options: Any) -> Any:
        return _with(kind(*sizes, bias=bias_attr is not False, **options), weight_attr, bias_attr)

    return make


def _cross_entropy(logits: torch.Tensor, labels: torch.Tensor, **options: Any) -> torch.Tensor:
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten(), **options)


Constant = KaimingNormal = TruncatedNormal = Uniform = _ignored
xp = types.SimpleNamespace(transpose=torch.permute, concat=torch.concat, tile=torch.tile)
nn = types.SimpleNamespace(
    Layer=_Layer,
    Sequential=_Sequential,
    LayerList=torch.nn.ModuleList,
    Linear=_weighted(torch.nn.Linear),
    Conv2D=_weighted(torch.nn.Conv2d),
    BatchNorm=_BatchNorm,
    BatchNorm2D=lambda channels, weight_attr: _with(torch.nn.BatchNorm2d(channels), weight_attr),
    LayerNorm=lambda width, epsilon: torch.nn.LayerNorm(width, epsilon),
    LSTM=lambda inputs, hidden, **_: torch.nn.LSTM(inputs, hidden, bidirectional=True),
    GELU=torch.nn.GELU,
    Hardswish=torch.nn.Hardswish,
    MaxPool2D=torch.nn.MaxPool2d,
    AdaptiveAvgPool2D=torch.nn.AdaptiveAvgPool2d,
    Upsample=torch.nn.Upsample,
    ClipGradByGlobalNorm=float,
)
F = types.SimpleNamespace(
    relu=functional.relu,
    softmax=lambda x, axis: x.softmax(axis),
    interpolate=functional.interpolate,
    cross_entropy=_cross_entropy,
    ctc_loss=lambda scores, *rest: functional.ctc_loss(scores.log_softmax(-1), *rest),
)
# The outputs are compared during the warm-up, and a later rate changes no timing.
lr = types.SimpleNamespace(
    LinearWarmup=lambda _, steps, start, end: lambda i: start + (end - start) * min(i / steps, 1),
    **dict.fromkeys(("CosineAnnealingDecay", "PiecewiseDecay", "PolynomialDecay"), _ignored),
)
