"""Lowering the rate when a metric stops improving."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.checks import check_choice, check_count, check_number, is_inexact
from paddlejax._core.paths import PyTree
from paddlejax._core.state import check_state
from paddlejax.optimizer.lr._scheduler import check_quiet


class PlateauState(NamedTuple):
    """Paddle's five numbers, and how many values this epoch has had. `best` starts infinite.

    >>> state = ReduceOnPlateau(0.5).init(None)
    >>> isinstance(state, PlateauState), float(state.last_lr)
    (True, 0.5)
    """

    last_epoch: jax.Array
    last_lr: jax.Array
    best: jax.Array
    num_bad_epochs: jax.Array
    cooldown_counter: jax.Array
    steps_in_epoch: jax.Array


class ReduceOnPlateau(optax.GradientTransformationExtraArgs):
    """Multiply the rate by `factor` once a metric has not improved for over `patience` epochs.

    Give this to an optimizer as its `learning_rate`, and give each `update` the metric as `value=`,
    or None when there is no new one. As in Paddle, the update takes the rate that stood before.
    It is an optax transformation too, which scales by the rate: chain it after any optimizer whose
    own rate is 1.

    Args:
        learning_rate: The first rate.
        mode: "min" if lower is better, or "max".
        factor: The multiplier of each drop.
        patience: How many bad epochs in a row are let pass.
        threshold: By how much a value must beat the best.
        threshold_mode: "rel" if that is a share of the best's size, or "abs".
        cooldown: The epochs after a drop in which the metric is not read.
        min_lr: The lowest rate.
        epsilon: A drop no larger than this is not made.
        verbose: Must be False, since a compiled step prints nothing.
        steps_per_epoch: Read only the last of each so many values.

    >>> from paddlejax import optimizer
    >>> tx = optimizer.sgd(ReduceOnPlateau(1.0, factor=0.5, patience=0))
    >>> state = tx.init(0.0)
    >>> for loss in (3.0, 3.0, 3.0):
    ...     update, state = tx.update(1.0, state, value=loss)
    >>> float(update)
    -0.5
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # A chain passes `value` on only to instances of this base, which is the pair of functions.
        self: Self = super().__new__(
            cls, lambda params: self.init(params), lambda *a, **k: self.update(*a, **k)
        )
        return self

    def __init__(
        self,
        learning_rate: ArrayLike,
        mode: str = "min",
        factor: ArrayLike = 0.1,
        patience: int = 10,
        threshold: ArrayLike = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: ArrayLike = 0,
        epsilon: ArrayLike = 1e-8,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        self.mode, self.threshold_mode = str(mode).lower(), str(threshold_mode).lower()
        check_choice("mode", self.mode, ("min", "max"))
        check_choice("threshold_mode", self.threshold_mode, ("rel", "abs"))
        check_count("patience", patience, 0)
        check_count("cooldown", cooldown, 0)
        check_count("steps_per_epoch", steps_per_epoch)
        check_quiet(verbose)
        self.patience, self.cooldown, self.steps_per_epoch = patience, cooldown, steps_per_epoch
        self.base_lr = check_number("learning_rate", learning_rate, 0)
        self.factor = check_number("factor", factor, 0, 1)
        self.threshold = check_number("threshold", threshold, 0)
        self.min_lr = check_number("min_lr", min_lr, 0)
        self.epsilon = check_number("epsilon", epsilon, 0)

    def init(self, params: PyTree) -> PlateauState:
        """The state before any value. It does not depend on `params`."""
        epoch, bad, cooling, steps = (jnp.zeros((), jnp.int32) for _ in range(4))
        worst = jnp.array(jnp.inf if self.mode == "min" else -jnp.inf, float)
        return PlateauState(epoch, jnp.array(self.base_lr, float), worst, bad, cooling, steps)

    def update(
        self, updates: PyTree, state: PlateauState, params: PyTree = None, **extra_args: Any
    ) -> tuple[PyTree, PlateauState]:
        """Scale by the present rate, and then read the metric.

        Args:
            updates: Those of an optimizer whose rate is 1.
            state: From `init`.
            params: Not needed.
            extra_args: Must hold `value`: a scalar, or None.

        Returns:
            The scaled updates and the next state.
        """
        check_state(state, PlateauState)
        if "value" not in extra_args:
            raise TypeError(
                "ReduceOnPlateau needs its metric: call update(..., value=loss), or with value=None"
                " when there is no new one."
            )

        def scaled(update: Any) -> Any:
            if not is_inexact(update):
                return update
            return (state.last_lr * update).astype(jnp.result_type(update))

        value = extra_args["value"]
        return jax.tree.map(scaled, updates), state if value is None else self._read(state, value)

    def _read(self, state: PlateauState, value: ArrayLike) -> PlateauState:
        metric = jnp.asarray(value, state.best.dtype)
        if metric.size != 1:
            raise ValueError(f"value must be one number, got shape {metric.shape}. Take its mean.")
        steps = (state.steps_in_epoch + 1) % self.steps_per_epoch
        state = state._replace(steps_in_epoch=steps)
        return optax.tree.where(steps == 0, self._after_epoch(state, metric.reshape(())), state)

    def _after_epoch(self, state: PlateauState, metric: jax.Array) -> PlateauState:
        size = jnp.where(jnp.isinf(state.best), 0, jnp.abs(state.best))
        margin = self.threshold * (size if self.threshold_mode == "rel" else 1)
        is_better = (
            metric < state.best - margin if self.mode == "min" else metric > state.best + margin
        )
        bad_epochs = jnp.where(is_better, 0, state.num_bad_epochs + 1)
        is_due = bad_epochs > self.patience
        lower = jnp.maximum(state.last_lr * self.factor, self.min_lr).astype(state.last_lr.dtype)

        state = state._replace(last_epoch=optax.safe_increment(state.last_epoch))
        cooling = state._replace(cooldown_counter=state.cooldown_counter - 1)
        judged = state._replace(
            last_lr=jnp.where(
                is_due & (state.last_lr - lower > self.epsilon), lower, state.last_lr
            ),
            best=jnp.where(is_better, metric, state.best),
            num_bad_epochs=jnp.where(is_due, 0, bad_epochs),
            cooldown_counter=jnp.where(is_due, self.cooldown, 0).astype(jnp.int32),
        )
        return optax.tree.where(state.cooldown_counter > 0, cooling, judged)
