"""Schedules that are constant between their drops."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from paddlejax._core.checks import check_count, check_number
from paddlejax.optimizer.lr._scheduler import LRScheduler, power


class StepDecay(LRScheduler):
    """`learning_rate * gamma**(epoch // step_size)`.

    Args:
        learning_rate: The rate at epoch 0.
        step_size: The epochs between drops.
        gamma: The factor of each drop, at most 1.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(StepDecay(1.0, 30)(65)), 4)
    0.01
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        step_size: int,
        gamma: ArrayLike = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        check_count("step_size", step_size)
        self.step_size, self.gamma = step_size, check_number("gamma", gamma, 0, 1)

    def get_lr(self) -> ArrayLike:
        return self.base_lr * power(self.gamma, self.last_epoch // self.step_size)


class MultiStepDecay(LRScheduler):
    """`learning_rate`, times `gamma` for each milestone that the epoch has reached.

    Args:
        learning_rate: The rate at epoch 0.
        milestones: Rising epochs.
        gamma: The factor of each drop, at most 1.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(MultiStepDecay(1.0, [30, 80])(30)), 4)
    0.1
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        milestones: Sequence[int],
        gamma: ArrayLike = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        self.milestones = _numbers("milestones", milestones)
        if np.any(np.diff(self.milestones) <= 0):
            raise ValueError(f"milestones must rise, got {milestones}.")
        self.gamma = check_number("gamma", gamma, 0, 1)

    def get_lr(self) -> ArrayLike:
        return self.base_lr * power(self.gamma, _reached(self.milestones, self.last_epoch))


class PiecewiseDecay(LRScheduler):
    """`values[i]` for the first `i` with `epoch < boundaries[i]`, or else the last value.

    Args:
        boundaries: The epochs at which the rate changes.
        values: The rates, one more than the boundaries.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(PiecewiseDecay([3, 6], [1.0, 0.5, 0.1])(3)), 4)
    0.5
    """

    def __init__(
        self,
        boundaries: Sequence[int],
        values: Sequence[float],
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        self.boundaries, rates = _numbers("boundaries", boundaries), _numbers("values", values)
        if len(rates) <= len(self.boundaries):
            raise ValueError(
                f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, got {len(rates)}."
            )
        self.values = np.append(rates[: len(self.boundaries)], rates[-1])
        super().__init__(rates[0], last_epoch, verbose, steps_per_epoch=steps_per_epoch)

    def get_lr(self) -> ArrayLike:
        return jnp.asarray(self.values)[_reached(self.boundaries, self.last_epoch)]


def _numbers(name: str, values: Sequence[float]) -> np.ndarray:
    array = np.asarray(values)
    if array.ndim != 1 or array.dtype.kind not in "iuf" or not np.all(array >= 0):
        raise ValueError(f"{name} must be a list of numbers, none below 0, got {values!r}.")
    return array.astype(float)


def _reached(boundaries: np.ndarray, epoch: jax.Array) -> jax.Array:
    """The index of the first boundary past `epoch`. Some recipes have one for every step."""
    rising = np.ceil(np.maximum.accumulate(boundaries)).clip(max=2**31 - 1).astype(np.int32)
    found = jnp.searchsorted(rising, epoch, side="right", method="scan_unrolled")
    return found.astype(int)
