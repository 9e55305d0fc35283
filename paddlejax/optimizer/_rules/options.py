"""The options that all update rules share, and what they come to for each leaf."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.attributes import ORDINARY, Attributes, L1Decay, L2Decay, trained_leaves
from paddlejax._core.checks import check_number, concrete, is_inexact
from paddlejax._core.clip import ClipGradBase
from paddlejax._core.globs import Selector, check_selector, select, warn_about_ties
from paddlejax._core.paths import PyTree
from paddlejax.optimizer.lr import ReduceOnPlateau

LearningRate: TypeAlias = ArrayLike | optax.Schedule | ReduceOnPlateau
WeightDecay: TypeAlias = ArrayLike | L1Decay | L2Decay | None


class Parameter(str):
    """What Paddle's callbacks get: a name, which also has a parameter's `name`, `shape`, `ndim`."""

    name: str
    shape: list[int]
    ndim: int

    def __new__(cls, name: str, leaf: ArrayLike) -> Self:
        self = super().__new__(cls, name)
        self.name, self.shape, self.ndim = name, list(jnp.shape(leaf)), jnp.ndim(leaf)
        return self


class Settings(NamedTuple):
    """One leaf's. None stands for a decay known to be zero, which then costs nothing."""

    lr_scale: Any
    l1: Any
    l2: Any
    decoupled: Any


@dataclass
class Options:
    """`weight_decay` and `l1_decay` join the gradient. `decoupled_decay` is left to the rule."""

    learning_rate: LearningRate
    grad_clip: ClipGradBase | None
    decay_mask: Selector
    lr_scale: Selector
    multi_precision: bool
    weight_decay: Any = None
    l1_decay: Any = 0.0
    decoupled_decay: Any = 0.0
    rescale_grad: ArrayLike = 1.0
    is_decayed: Callable[[Parameter], Any] | None = None
    lr_ratio: Callable[[Parameter], Any] | None = None

    def __post_init__(self) -> None:
        if not (callable(self.learning_rate) or isinstance(self.learning_rate, ReduceOnPlateau)):
            self.learning_rate = check_number("learning_rate", self.learning_rate, 0)
        if not isinstance(self.grad_clip, ClipGradBase | None):
            raise TypeError(
                "grad_clip must be a ClipGradByValue, a ClipGradByNorm or a ClipGradByGlobalNorm,"
                f" got a {type(self.grad_clip).__name__}. Chain optax's clips before the optimizer."
            )
        check_selector("decay_mask", self.decay_mask)
        check_selector("lr_scale", self.lr_scale)
        check_number("rescale_grad", self.rescale_grad)
        self.l1_decay = check_number("l1_decay", self.l1_decay, 0)
        l1, self.weight_decay = _coefficients(self.weight_decay)
        if concrete(l1) != 0:
            self.l1_decay = self.l1_decay + l1

    def check_against(self, params: PyTree, attributes: Mapping[str, Attributes]) -> None:
        """A mistyped glob fails at `init` rather than at the first update."""
        self.by_leaf(params, trained_leaves(params), attributes)
        warn_about_ties("decay_mask", self.decay_mask, params)
        warn_about_ties("lr_scale", self.lr_scale, params)

    def by_leaf(
        self, tree: PyTree, leaves: Mapping[str, Any], attributes: Mapping[str, Attributes]
    ) -> dict[str, Settings]:
        """The settings of these `leaves` of `tree`."""
        decays = _multipliers("decay_mask", self.decay_mask, tree)
        scales = _multipliers("lr_scale", self.lr_scale, tree)
        settings = {}
        for path, leaf in leaves.items():
            own = attributes.get(path, ORDINARY)
            parameter = Parameter(own.paddle_name or path, leaf)
            decay = 0 if self.is_decayed and not self.is_decayed(parameter) else decays.get(path, 1)
            scale = scales.get(path, 1) * own.learning_rate
            if self.lr_ratio:
                scale *= check_number(f"lr_ratio for {path}", self.lr_ratio(parameter), 0)
            if own.regularizer is None:
                l1, l2 = _product(self.l1_decay, decay), _product(self.weight_decay, decay)
            else:
                l1, l2 = (coeff or None for coeff in _coefficients(own.regularizer))
            settings[path] = Settings(scale, l1, l2, _product(self.decoupled_decay, decay))
        return settings


def check_share(name: str, value: Any, high: float = 1.0) -> Any:
    """A moving average's decay, such as `beta1`, which must stay below `high`."""
    value = check_number(name, value, 0, high)
    known, dtype = concrete(value), jnp.result_type(value)
    if is_inexact(value) and dtype.itemsize < 4:
        message = (
            f"{name} arrived rounded to {dtype}, in which values near 1 become 1."
            " With 16-bit parameters, give optax.inject_hyperparams hyperparam_dtype=jnp.float32."
        )
        if known == 1:
            raise ValueError(message)
        warnings.warn(message, stacklevel=3)
    if known == high:
        raise ValueError(f"{name} must be below {high:g}.")
    return value


def check_callback(name: str, callback: Any) -> Any:
    if callback is None or callable(callback):
        return callback
    hint = (
        " optax.inject_hyperparams takes any function for a schedule and passes on its result:"
        f" give it static_args=({name!r},)."
    )
    is_result = isinstance(callback, int | float | jax.Array)
    raise TypeError(f"{name} must be a function, got {type(callback).__name__}.{hint * is_result}")


def _coefficients(decay: WeightDecay) -> tuple[Any, Any]:
    """Those of L1 and of L2 decay."""
    coeff = decay.coeff if isinstance(decay, L1Decay | L2Decay) else decay
    coeff = 0.0 if coeff is None else check_number("weight_decay", coeff, 0)
    return (coeff, 0.0) if isinstance(decay, L1Decay) else (0.0, coeff)


def _product(coeff: Any, multiplier: Any) -> Any:
    return None if 0 in (concrete(coeff), concrete(multiplier)) else coeff * multiplier


def _multipliers(name: str, selector: Selector, tree: PyTree) -> dict[str, Any]:
    chosen = select(name, selector, tree)
    for path, value in chosen.items():
        check_number(f"{name} for {path}", value, 0)
    return chosen
