"""Schedules that begin with a ramp."""

from typing import Any

import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.checks import check_count, check_number
from paddlejax.optimizer.lr._plateau import ReduceOnPlateau
from paddlejax.optimizer.lr._scheduler import LRScheduler, check_positive


class LinearWarmup(LRScheduler):
    """A line from `start_lr` toward `end_lr`, and from `warmup_steps` on `learning_rate`.

    A schedule given as `learning_rate` starts from its own epoch 0 when the warm-up ends. To warm
    up by the step and then decay by the epoch, give `steps_per_epoch` to that schedule alone.

    Args:
        learning_rate: A number, one of these schedules, or one of optax's.
        warmup_steps: The epochs of the ramp.
        start_lr: The rate at epoch 0.
        end_lr: The rate that the ramp would have at `warmup_steps`.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(LinearWarmup(0.5, 10, 0.0, 0.5)(4)), 4)
    0.2
    """

    def __init__(
        self,
        learning_rate: ArrayLike | optax.Schedule,
        warmup_steps: int,
        start_lr: ArrayLike,
        end_lr: ArrayLike,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        check_count("warmup_steps", warmup_steps)
        self.start_lr = check_number("start_lr", start_lr, 0)
        super().__init__(start_lr, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        self.warmup_steps, self.end_lr = warmup_steps, check_number("end_lr", end_lr, 0)
        if isinstance(learning_rate, ReduceOnPlateau):
            raise TypeError(
                "ReduceOnPlateau is no function of the step. Chain it after an optimizer whose rate"
                " is LinearWarmup(1.0, warmup_steps, 0.0, 1.0)."
            )
        if not callable(learning_rate):
            learning_rate = check_number("learning_rate", learning_rate, 0)
        self.learning_rate: Any = learning_rate
        inner = learning_rate.steps_per_epoch if isinstance(learning_rate, LRScheduler) else 1
        if inner > 1 and inner % steps_per_epoch:
            raise ValueError(
                f"The schedule's steps_per_epoch ({inner}) must be 1 or a multiple of its"
                f" warm-up's ({steps_per_epoch})."
            )
        self._epochs_per_inner = max(inner // steps_per_epoch, 1)

    def get_lr(self) -> ArrayLike:
        epoch, after = self.last_epoch, self.learning_rate
        if callable(after):
            rate_at = after._rate_at if isinstance(after, LRScheduler) else after
            after = rate_at(self._inner_epoch(epoch))
        ramp = self.start_lr + (self.end_lr - self.start_lr) * (epoch / self.warmup_steps)
        return jnp.where(epoch < self.warmup_steps, ramp, after)

    def _inner_epoch(self, epoch: Any) -> Any:
        return jnp.maximum(epoch - self.warmup_steps, 0) // self._epochs_per_inner

    def _state_at(self, epoch: int) -> dict[str, Any]:
        state = super()._state_at(epoch)
        if isinstance(self.learning_rate, LRScheduler):
            state["LinearWarmup_LR"] = self.learning_rate._state_at(int(self._inner_epoch(epoch)))
        return state


class LinearLR(LRScheduler):
    """`learning_rate` times a factor that goes in a line from `start_factor` to `end_factor`.

    Args:
        learning_rate: The rate that is scaled.
        total_steps: The epoch from which the factor stays at `end_factor`.
        start_factor, end_factor: From 0 to 1.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(LinearLR(1.0, 4, 0.5)(2)), 4)
    0.75
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        total_steps: int,
        start_factor: ArrayLike = 1.0 / 3,
        end_factor: ArrayLike = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        check_count("total_steps", total_steps)
        self.total_steps = total_steps
        self.start_factor = check_number("start_factor", start_factor, 0, 1)
        self.end_factor = check_number("end_factor", end_factor, 0, 1)

    def get_lr(self) -> ArrayLike:
        factor = optax.linear_schedule(self.start_factor, self.end_factor, self.total_steps)
        return self.base_lr * factor(self.last_epoch)


class NoamDecay(LRScheduler):
    """The schedule of Vaswani et al. (2017), "Attention is all you need":

        learning_rate / sqrt(d_model) * min(1 / sqrt(epoch), epoch / warmup_steps**1.5)

    Args:
        d_model: The model's width.
        warmup_steps: The epoch of the peak.
        learning_rate: A multiplier.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(NoamDecay(4, 25)(100)), 4)
    0.05
    """

    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: ArrayLike = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        self.d_model = check_positive("d_model", d_model)
        self.warmup_steps = check_positive("warmup_steps", warmup_steps)

    def get_lr(self) -> ArrayLike:
        rising, falling = self.last_epoch * self.warmup_steps**-1.5, 1 / jnp.sqrt(self.last_epoch)
        return self.base_lr * self.d_model**-0.5 * jnp.minimum(rising, falling)
