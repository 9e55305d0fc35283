"""Activations."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from paddlejax.inference._ops.table import Tensor, op
from paddlejax.nn import functional as F


def _plain(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: function(x)


for _name in ("relu", "relu6", "sigmoid", "tanh", "silu", "swish", "hardswish", "mish"):
    op(_name, elementwise=True)(_plain(getattr(F, _name)))

op("logsigmoid", elementwise=True)(_plain(F.log_sigmoid))
op("softsign", elementwise=True)(lambda x: F.softsign(x))
op("tanh_shrink", elementwise=True)(lambda x: F.tanhshrink(x))


@op("hardsigmoid", elementwise=True)
def _hardsigmoid(x: Tensor, *, slope: float = 0.2, offset: float = 0.5) -> Tensor:
    return F.hardsigmoid(x, slope, offset)


@op("leaky_relu", elementwise=True)
def _leaky_relu(x: Tensor, *, negative_slope: float = 0.02) -> Tensor:
    return F.leaky_relu(x, negative_slope)


@op("gelu", elementwise=True)
def _gelu(x: Tensor, *, approximate: bool = False) -> Tensor:
    return F.gelu(x, approximate)


@op("elu", elementwise=True)
def _elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@op("celu", elementwise=True)
def _celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.celu(x, alpha)


@op("selu", elementwise=True)
def _selu(x: Tensor, *, scale: float, alpha: float) -> Tensor:
    return F.selu(x, scale, alpha)


@op("softplus", elementwise=True)
def _softplus(x: Tensor, *, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return F.softplus(x, beta, threshold)


@op("hardtanh", elementwise=True)
def _hardtanh(x: Tensor, *, t_min: float = 0.0, t_max: float = 24.0) -> Tensor:
    return F.hardtanh(x, t_min, t_max)


@op("hardshrink", elementwise=True)
def _hardshrink(x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return F.hardshrink(x, threshold)


@op("softshrink", elementwise=True)
def _softshrink(x: Tensor, *, threshold: float = 0.5) -> Tensor:
    return F.softshrink(x, threshold)


@op("thresholded_relu", elementwise=True)
def _thresholded_relu(x: Tensor, *, threshold: float = 1.0, value: float = 0.0) -> Tensor:
    return F.thresholded_relu(x, threshold, value)


@op("stanh", elementwise=True)
def _stanh(x: Tensor, *, scale_a: float = 0.67, scale_b: float = 1.7159) -> Tensor:
    return scale_b * F.tanh(scale_a * x)


@op("logit", elementwise=True)
def _logit(x: Tensor, *, eps: float = 1e-6) -> Tensor:
    return jax.scipy.special.logit(jnp.clip(x, eps, 1 - eps) if eps else x)


@op("prelu", mode=("all", "channel", "element"))
def _prelu(x: Tensor, alpha: Tensor, *, data_format: str = "NCHW", mode: str = "all") -> Tensor:
    if mode == "element":
        return jnp.where(x > 0, x, alpha.reshape(x.shape[1:]) * x)
    return F.prelu(x, alpha.ravel(), data_format)


@op("swiglu")
def _swiglu(gate: Tensor, x: Tensor = None) -> Tensor:
    gate, x = jnp.split(gate, 2, -1) if x is None else (gate, x)
    return F.silu(gate) * x


@op("softmax")
def _softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return F.softmax(x, axis)


@op("log_softmax")
def _log_softmax(x: Tensor, *, axis: int = -1) -> Tensor:
    return F.log_softmax(x, axis)
