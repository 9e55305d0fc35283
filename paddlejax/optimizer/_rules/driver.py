"""Running an update rule over a tree: clipping, decay, per-leaf rates, dtypes and the state."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.attributes import (
    ORDINARY,
    Attributes,
    attributes_by_path,
    split_attributes,
    trained_leaves,
    with_attributes,
)
from paddlejax._core.checks import concrete, is_inexact, working_dtype
from paddlejax._core.clip import clipped
from paddlejax._core.paths import PyTree, leaves_by_path, only_leaves, with_leaves
from paddlejax._core.state import check_state, full_like, required_params
from paddlejax.optimizer._master_weights import master_weights
from paddlejax.optimizer._rules.options import Options, Settings
from paddlejax.optimizer.lr import ReduceOnPlateau

Values = dict[str, Any]


class Leaf(NamedTuple):
    """What a rule sees of one parameter, in at least float32.

    `grad` is clipped and regularised, `rate` is this leaf's own, `decay` is its decoupled decay or
    None, and `count` is the number of earlier updates.
    """

    grad: jax.Array
    param: Any
    rate: jax.Array
    decay: Any
    count: jax.Array  # type: ignore[assignment]


@dataclass(frozen=True)
class Rule:
    """An optimizer's own arithmetic.

    Attributes:
        name: For errors.
        state: A named tuple of `count`, the slots and the scalars. Its other fields are None.
        step: `(leaf, **slots, **constants) -> (update, *slots)`, for one parameter.
        constants: The hyperparameters.
        slots: The first value of each field that is a tree like the parameters.
        scalars: The first value of each field that all parameters share.
        advance: `(state, **constants) -> (scalars, constants for step)`, once an update.
        needs_params: Whether `step` reads `leaf.param`.
    """

    name: str
    state: Any
    step: Callable[..., tuple[jax.Array, ...]]
    constants: Values = field(default_factory=dict)
    slots: Values = field(default_factory=dict)
    scalars: Values = field(default_factory=dict)
    advance: Callable[..., tuple[Values, Values]] | None = None
    needs_params: bool = False


def transformation(rule: Rule, options: Options) -> optax.GradientTransformationExtraArgs:
    driver, rate = _Driver(rule, options), options.learning_rate
    if isinstance(rate, ReduceOnPlateau):
        tx = _on_plateau(driver, rate)
    else:
        tx = optax.with_extra_args_support(optax.GradientTransformation(driver.init, driver.update))
    return master_weights(tx) if options.multi_precision else tx


@dataclass(frozen=True, eq=False)
class _Driver:
    rule: Rule
    options: Options

    def init(self, params: PyTree) -> optax.OptState:
        attributes, leaves = attributes_by_path(params), trained_leaves(params)
        self.options.check_against(params, attributes)
        fields: Values = dict.fromkeys(self.rule.state._fields)
        for name, start in self.rule.slots.items():
            slot = {path: full_like(x, start, working_dtype(x)) for path, x in leaves.items()}
            fields[name] = only_leaves(params, slot)
        widest = jnp.finfo(working_dtype(jnp.float32, *leaves.values())).dtype
        # These are copies, or the state could not be donated.
        fields |= {name: jnp.array(start, widest) for name, start in self.rule.scalars.items()}
        fields["count"] = jnp.zeros((), jnp.int32)
        return with_attributes(self.rule.state(**fields), attributes)

    def update(
        self, grads: PyTree, state: optax.OptState, params: PyTree = None, rate: Any = None
    ) -> tuple[PyTree, optax.OptState]:
        rule, options = self.rule, self.options
        state, attributes = split_attributes(state)
        check_state(state, rule.state)
        self._check_slots(state)
        slots = {name: leaves_by_path(getattr(state, name)) for name in rule.slots}
        given, tracked = leaves_by_path(grads), next(iter(slots.values()), None)
        weights = {} if params is None else required_params(rule.name, params, tracked or {})
        moving = self._moving(given, tracked, weights, attributes)
        settings = options.by_leaf(grads if params is None else params, moving, attributes)
        if params is None and (rule.needs_params or _is_decayed(settings)):
            required_params(rule.name, params, {})
        if options.grad_clip is not None:
            moving |= clipped(options.grad_clip, moving, attributes)
        if rate is None:
            rate = options.learning_rate
            rate = rate(state.count) if callable(rate) else rate
        scalars, constants = self._advanced(state)

        # On a CPU, XLA makes a pass for each array that it writes, even with its flag for
        # multi-output fusion. So momentum reads or writes a weight's size six times and Adam ten,
        # where one fused loop would do so five and seven times.
        updates = {}
        for path, grad in given.items():
            if not is_inexact(grad):
                updates[path] = jnp.zeros(jnp.shape(grad), jnp.result_type(weights.get(path, 0)))
                continue
            # No wider than needed, since apply_if_finite wants the gradients' dtype back.
            dtype = jnp.result_type(grad, weights.get(path, grad))
            if path not in moving:
                updates[path] = full_like(grad, 0, dtype)
                continue
            leaf = self._leaf(moving[path], weights.get(path), settings[path], rate, state.count)
            own = {name: slot[path] for name, slot in slots.items()}
            step, *new = rule.step(leaf, **own, **_cast(constants, leaf.rate.dtype))
            for slot, value in zip(slots.values(), new, strict=True):
                slot[path] = value
            updates[path] = step.astype(dtype)

        trees = {name: with_leaves(getattr(state, name), slot) for name, slot in slots.items()}
        state = state._replace(count=optax.safe_increment(state.count), **trees, **scalars)
        return with_leaves(grads, updates), with_attributes(state, attributes)

    def _moving(
        self,
        grads: Values,
        tracked: Values | None,
        weights: Values,
        attributes: Mapping[str, Attributes],
    ) -> dict[str, jax.Array]:
        """The gradient of each parameter that is trained, in the dtype of its slots."""
        known = (weights or grads) if tracked is None else tracked  # SGD remembers no shapes.
        moving = {}
        for path, grad in grads.items():
            if not (is_inexact(grad) and attributes.get(path, ORDINARY).trainable):
                continue
            if path not in known or jnp.shape(grad) != jnp.shape(known[path]):
                raise ValueError(
                    f"{self.rule.name} was initialised with no parameter {path} of shape"
                    f" {jnp.shape(grad)}."
                )
            moving[path] = jnp.asarray(grad, working_dtype(known[path]))
        return moving

    def _check_slots(self, state: Any) -> None:
        kept = {name for name, value in state._asdict().items() if value is not None}
        if odd := sorted(kept ^ {"count", *self.rule.slots, *self.rule.scalars}):
            raise ValueError(
                f"This state was made by {self.rule.name} with other options: one of the two keeps"
                f" {' and '.join(odd)}, and the other does not."
            )

    def _advanced(self, state: Any) -> tuple[Values, Values]:
        if self.rule.advance is None:
            return {}, self.rule.constants
        dtype = getattr(state, next(iter(self.rule.scalars))).dtype
        return self.rule.advance(state, **_cast(self.rule.constants, dtype))

    def _leaf(self, grad: jax.Array, param: Any, own: Settings, rate: Any, count: Any) -> Leaf:
        real = jnp.finfo(grad.dtype).dtype
        scale = jnp.asarray(self.options.rescale_grad, real)
        l1, l2, decay = _cast({"l1": own.l1, "l2": own.l2, "decay": own.decoupled}, real).values()
        if param is None:  # A traced decay can do without parameters only if it is zero.
            decays = sum(coeff for coeff in (l1, l2) if coeff is not None)
            grad *= jnp.where(decays == 0, scale, jnp.nan)
        else:
            param = jnp.asarray(param, grad.dtype)
            grad = (grad if l1 is None else grad + l1 * jnp.sign(param)) * scale
            grad = grad if l2 is None else grad + l2 * param
        rate = jnp.asarray(rate, real) * jnp.asarray(own.lr_scale, real)
        return Leaf(grad, param, rate, decay, count)


def _on_plateau(driver: _Driver, plateau: ReduceOnPlateau) -> optax.GradientTransformationExtraArgs:
    """The state is that of a chain, but the rule gets the rate, which RMSProp's momentum keeps."""

    def init(params: PyTree) -> optax.OptState:
        return driver.init(params), plateau.init(params)

    def update(
        grads: PyTree, state: Any, params: PyTree = None, **extra_args: Any
    ) -> tuple[PyTree, optax.OptState]:
        check_state(state, tuple)
        _, after = plateau.update(None, state[-1], **extra_args)
        updates, inner = driver.update(grads, state[0], params, state[-1].last_lr)
        return updates, (inner, after)

    return optax.GradientTransformationExtraArgs(init, update)


def _is_decayed(settings: Mapping[str, Settings]) -> bool:
    return any(x is not None and concrete(x) for own in settings.values() for x in (own.l1, own.l2))


def _cast(values: Mapping[str, ArrayLike | None], dtype: DTypeLike) -> Values:
    return {name: x if x is None else jnp.asarray(x, dtype) for name, x in values.items()}
