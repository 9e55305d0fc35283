"""Creating a layer's parameters from Paddle's `weight_attr` and `bias_attr`."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
from flax import nnx
from jax.typing import DTypeLike

from paddlejax._core.attributes import Attributes, L1Decay, L2Decay
from paddlejax._core.checks import check_number
from paddlejax.nn import initializer

Initializer: TypeAlias = Callable[..., jax.Array]


@dataclasses.dataclass(unsafe_hash=True)
class ParamAttr:
    """How a parameter is made and trained. Layers take one as `weight_attr` or `bias_attr`.

    All but the initializer become metadata of the parameter's `nnx.Param`, where the optimizers
    and `model_average` read them at `init`.

    Args:
        name: What an optimizer's callbacks call it. Its key in a state dict stays its path.
        initializer: One of `nn.initializer`, or of `jax.nn.initializers`. Default: the layer's.
        learning_rate: A multiplier of the optimizer's rate.
        regularizer: An `L1Decay` or `L2Decay`, which takes the place of the optimizer's.
        trainable: False leaves it as it is.
        do_model_average: False keeps it out of `model_average`.
        need_clip: False keeps it out of gradient clipping.

    >>> from paddlejax import nn
    >>> norm = nn.LayerNorm(2, weight_attr=ParamAttr(learning_rate=0.1))
    >>> norm.weight.learning_rate
    0.1
    """

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: L1Decay | L2Decay | None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True

    def __post_init__(self) -> None:
        self.learning_rate = float(check_number("learning_rate", self.learning_rate, 0))
        if not isinstance(self.name, str | None):
            raise TypeError(f"name must be a string, got {self.name!r}. Is it an initializer=?")
        if self.initializer is not None and not callable(self.initializer):
            raise TypeError(f"initializer must be callable, got {self.initializer!r}.")
        if not isinstance(self.regularizer, L1Decay | L2Decay | None):
            raise TypeError(f"regularizer must be L1Decay or L2Decay, got {self.regularizer!r}.")


Attr: TypeAlias = ParamAttr | Initializer | bool | None


def parameter(
    name: str,
    attr: Attr,
    default: Initializer,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    rngs: nnx.Rngs | None,
    **metadata: Any,
) -> Any:
    """`attr` is a `ParamAttr`, an initializer, None for `default` or False for no parameter."""
    if attr is False:
        return nnx.data(None)
    if isinstance(attr, ParamAttr):
        metadata |= metadata_of(attr)
        attr = attr.initializer
    if attr is None or attr is True:
        attr = default
    elif not callable(attr):
        raise TypeError(
            f"{name}_attr must be None, False, a ParamAttr or an initializer (key, shape, dtype) ->"
            f" array, such as those of nn.initializer and jax.nn.initializers; got {attr!r}."
        )
    is_fixed = attr in (jax.nn.initializers.zeros, jax.nn.initializers.ones)
    if is_fixed or (isinstance(attr, initializer.Initializer) and not attr.is_random):
        return nnx.Param(attr(None, shape, dtype), **metadata)
    if rngs is None:
        raise ValueError(f"This initializer for {name} needs rngs=, such as nnx.Rngs(0).")
    return nnx.Param(attr(rngs.params(), shape, dtype), **metadata)


def metadata_of(attr: ParamAttr) -> dict[str, Any]:
    given = vars(attr) | {"paddle_name": attr.name}
    return {
        field.name: given[field.name]
        for field in dataclasses.fields(Attributes)
        if given[field.name] != field.default
    }


def normal(std: float) -> Initializer:
    return initializer.Normal(0.0, std)


def uniform(bound: float) -> Initializer:
    return initializer.Uniform(-bound, bound)


def required_weight(attr: Attr) -> Attr:
    if attr is False:
        raise ValueError("This layer needs its weight, so weight_attr cannot be False.")
    return attr


def value_of(variable: nnx.Variable | None) -> jax.Array | None:
    return None if variable is None else variable[...]
