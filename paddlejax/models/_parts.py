"""What the Transformer models share."""

import functools

from flax import nnx

from paddlejax import nn
from paddlejax.nn import functional as F

_TANH_GELU = functools.partial(F.gelu, approximate=True)
ACTIVATIONS = {
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), _TANH_GELU),
    **{name: getattr(F, name) for name in ("gelu", "relu", "silu", "swish", "mish", "tanh")},
}


def dropout(p: float, rngs: nnx.Rngs) -> nn.Dropout:
    return nn.Dropout(p, rngs=rngs if p else None)


def give_dropout_keys(model: nnx.Module, rngs: nnx.Rngs | None) -> None:
    """In place of the abstract ones that `nnx.eval_shape` leaves."""
    for _, module in nnx.iter_modules(model):
        if isinstance(module, nn.Dropout) and module.rngs is not None:
            module.rngs = None if rngs is None else rngs["dropout"].fork()
