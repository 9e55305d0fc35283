"""Paddle's files, a model's arrays under Paddle's keys, checkpoints, and compiled models.

>>> from paddlejax import io, nn
>>> io.state_dict(nn.LayerNorm(3))["weight"]
array([1., 1., 1.], dtype=float32)
"""

from paddlejax.io._checkpoints.manager import Checkpoints
from paddlejax.io._paddle.load import load
from paddlejax.io._paddle.save import save
from paddlejax.io._state.optimizer_state import optimizer_state_dict, set_optimizer_state
from paddlejax.io._traced.export import export_model, load_exported
from paddlejax.io._traced.summary import summary
from paddlejax.nn._internal import set_state_dict, state_dict

__all__ = [
    "Checkpoints",
    "export_model",
    "load",
    "load_exported",
    "optimizer_state_dict",
    "save",
    "set_optimizer_state",
    "set_state_dict",
    "state_dict",
    "summary",
]
