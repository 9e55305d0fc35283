"""What all schedules share: counting epochs, and Paddle's record of one."""

import copy
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_count, check_number, concrete


class LRScheduler:
    """The base of the schedules. Calling one gives the rate after `step` updates, at

        epoch = last_epoch + 1 + step // steps_per_epoch

    As in Paddle, a subclass writes `get_lr`, in which `self.last_epoch` is that epoch and
    `self.base_lr` the `learning_rate`. The epoch is an array, so write `jnp.where` for `if`.

    Args:
        learning_rate: The rate that the schedule scales.
        last_epoch: The epoch before the first.
        verbose: Must be False, since a compiled step prints nothing.
        steps_per_epoch: How many updates pass for each call of Paddle's `scheduler.step()`.

    >>> class Halving(LRScheduler):
    ...     def get_lr(self):
    ...         return self.base_lr / 2**self.last_epoch
    >>> Halving(1.0, steps_per_epoch=2)(jnp.arange(5)).tolist()
    [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    def __init__(
        self,
        learning_rate: ArrayLike = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        check_count("last_epoch", last_epoch, -1)
        check_count("steps_per_epoch", steps_per_epoch)
        check_quiet(verbose)
        self.base_lr = check_number("learning_rate", learning_rate, 0)
        self.last_epoch: Any = last_epoch + 1  # As in Paddle, whose constructor takes a step.
        self.steps_per_epoch = steps_per_epoch

    def __call__(self, step: ArrayLike) -> jax.Array:
        """The rate after `step` updates, or the rates for an array of steps."""
        return self._rate_at(self._epoch(jnp.asarray(step, int)))

    def get_lr(self) -> ArrayLike:
        """The rate at the epoch `self.last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr.")

    def state_dict(self, step: int) -> dict[str, Any]:
        """What Paddle's scheduler would save after `step` updates."""
        check_count("step", step, 0)
        with jax.enable_x64():  # Some of Paddle's schedules carry on from last_lr by recurrence.
            return self._state_at(int(self._epoch(step)))

    def _epoch(self, step: Any) -> Any:
        return self.last_epoch + step // self.steps_per_epoch

    def _rate_at(self, epoch: Any) -> jax.Array:
        now = copy.copy(self)
        now.last_epoch = jnp.asarray(epoch, int)
        try:
            rate = now.get_lr()
        except jax.errors.ConcretizationTypeError as error:
            raise TypeError(
                f"Under jit, {type(self).__name__} gets the epoch as a traced array. Write"
                " jnp.where for `if`, jnp.minimum for `min`, and jnp's functions for math's."
            ) from error
        return jnp.broadcast_to(jnp.asarray(rate, float), jnp.shape(epoch))

    def _state_at(self, epoch: int) -> dict[str, Any]:
        return {"last_epoch": epoch, "last_lr": float(self._rate_at(epoch))}


def check_quiet(verbose: bool) -> None:
    if verbose:
        raise ValueError("verbose=True is not supported. Print the rate where you log the loss.")


def check_positive(name: str, value: Any) -> Any:
    if concrete(value := check_number(name, value, 0)) == 0:
        raise ValueError(f"{name} must be above 0.")
    return value


def check_function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {value!r}.")
    return value


def power(base: Any, exponent: Any) -> jax.Array:
    """`base**exponent`. Rounded to float32, 0.99999 would be 0.1% off by its 100,000th power."""
    known = concrete(base)
    return jnp.exp(math.log(known) * exponent) if known else jnp.power(base, 1.0 * exponent)
