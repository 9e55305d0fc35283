"""Schedules that rise and fall."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_choice, check_count, check_number
from paddlejax.optimizer.lr._scheduler import LRScheduler, check_function, check_positive, power

_LAST_STEP = 2**31 - 1


class CosineAnnealingDecay(LRScheduler):
    """`eta_min + (learning_rate - eta_min) * (1 + cos(pi * epoch / T_max)) / 2`.

    Past `T_max` it rises again, as Paddle's does and optax's does not.

    Args:
        learning_rate: The rate at epoch 0.
        T_max: The epoch at which it reaches `eta_min`.
        eta_min: The lowest rate.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(CosineAnnealingDecay(1.0, 10)(5)), 4)
    0.5
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        T_max: int,
        eta_min: ArrayLike = 0,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        check_count("T_max", T_max)
        self.T_max, self.eta_min = T_max, check_number("eta_min", eta_min, 0)

    def get_lr(self) -> ArrayLike:
        left = jnp.abs(self.T_max - self.last_epoch % (2 * self.T_max))
        return _cosine(self.base_lr, self.eta_min, left / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half a cosine from `learning_rate` to `eta_min`, again and again.

    This is SGDR: Loshchilov and Hutter (2017), "Stochastic gradient descent with warm restarts".

    Args:
        learning_rate: The rate at each restart.
        T_0: The epochs of the first run.
        T_mult: How many times longer each run is than the one before.
        eta_min: The rate that each run falls toward.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(CosineAnnealingWarmRestarts(1.0, 2, 2)(4)), 4)
    0.5
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        T_0: int,
        T_mult: int = 1,
        eta_min: ArrayLike = 0,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        check_count("T_0", T_0)
        check_count("T_mult", T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, check_number("eta_min", eta_min, 0)

    def get_lr(self) -> ArrayLike:
        epoch = self.last_epoch
        if self.T_mult == 1:
            return _cosine(self.base_lr, self.eta_min, (self.T_0 - epoch % self.T_0) / self.T_0)
        # A logarithm would find the run too, but rounds to the wrong one at some restarts.
        ends = itertools.accumulate(int(self.T_0) * int(self.T_mult) ** i for i in range(32))
        starts = jnp.array([0, *(end for end in ends if end < _LAST_STEP), _LAST_STEP])
        run = jnp.sum(jnp.expand_dims(epoch, -1) >= starts[1:-1], -1)
        left = (starts[run + 1] - epoch) / (starts[run + 1] - starts[run])
        return _cosine(self.base_lr, self.eta_min, left)


class OneCycleLR(LRScheduler):
    """Up to `max_learning_rate` and down to `end_learning_rate`, once. It then stays there.

    This is the policy of Smith and Topin (2017), "Super-convergence".

    Args:
        max_learning_rate: The peak.
        total_steps: The epochs of the whole cycle.
        divide_factor: The peak over the first rate.
        end_learning_rate: The rate at epoch `total_steps - 1`.
        phase_pct: The share of the cycle that rises.
        anneal_strategy: "cos" or "linear", the shape of each phase.
        three_phase: Fall back to the first rate as fast as it rose, and only then to the last.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(OneCycleLR(1.0, 10)(2)), 4)
    1.0
    """

    def __init__(
        self,
        max_learning_rate: ArrayLike,
        total_steps: int,
        divide_factor: ArrayLike = 25.0,
        end_learning_rate: ArrayLike = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        peak = check_number("max_learning_rate", max_learning_rate, 0)
        first = peak / check_positive("divide_factor", divide_factor)
        super().__init__(first, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        check_count("total_steps", total_steps)
        check_number("phase_pct", phase_pct, 0, 0.5 if three_phase else 1)
        check_choice("anneal_strategy", anneal_strategy, ("cos", "linear"))
        self.total_steps, self.anneal_strategy = total_steps, anneal_strategy
        top = phase_pct * total_steps - 1
        back = [(2 * top, first)] if three_phase else []
        last = check_number("end_learning_rate", end_learning_rate, 0)
        self._corners = [(0, first), (top, peak), *back, (total_steps - 1, last)]

    def get_lr(self) -> ArrayLike:
        anneal = _cosine if self.anneal_strategy == "cos" else _line
        epoch, rate = jnp.minimum(self.last_epoch, self.total_steps - 1), self._corners[-1][1]
        for (start, since), (end, until) in reversed(list(itertools.pairwise(self._corners))):
            left = (end - epoch) / (end - start) if end > start else 0.0
            rate = jnp.where(epoch <= end, anneal(since, until, left), rate)
        return rate


class CyclicLR(LRScheduler):
    """Lines from `base_learning_rate` up to `max_learning_rate` and back, again and again.

    These are the policies of Smith (2017), "Cyclical learning rates for training neural networks".

    Args:
        base_learning_rate, max_learning_rate: The lowest and the highest rate.
        step_size_up: The epochs of each rise.
        step_size_down: Those of each fall. Default: as many.
        mode: What scales the height: nothing ("triangular"), a half for each cycle
            ("triangular2"), or `exp_gamma**epoch` ("exp_range").
        exp_gamma: For "exp_range".
        scale_fn: A function that JAX can trace, which gives that scale instead of `mode`.
        scale_mode: What `scale_fn` gets: the "cycle", from 1, or the epoch ("iterations").
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(CyclicLR(0.0, 1.0, 4)(5)), 4)
    0.75
    """

    def __init__(
        self,
        base_learning_rate: ArrayLike,
        max_learning_rate: ArrayLike,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: ArrayLike = 1.0,
        scale_fn: Callable[[jax.Array], ArrayLike] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(base_learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        self.max_lr = check_number("max_learning_rate", max_learning_rate, 0)
        self.step_size_up = step_size_up
        self.step_size_down = step_size_up if step_size_down is None else step_size_down
        check_count("step_size_up", self.step_size_up)
        check_count("step_size_down", self.step_size_down)
        check_choice("scale_mode", scale_mode, ("cycle", "iterations"))
        if scale_fn is None:
            check_choice("mode", mode, ("triangular", "triangular2", "exp_range"))
        else:
            check_function("scale_fn", scale_fn)
        self.mode, self.gamma = mode, check_number("exp_gamma", exp_gamma, 0)
        self.scale_fn, self.scale_mode = scale_fn, scale_mode

    def get_lr(self) -> ArrayLike:
        epoch, up, down = self.last_epoch, self.step_size_up, self.step_size_down
        cycles, place = jnp.divmod(epoch, up + down)
        height = (self.max_lr - self.base_lr) * jnp.minimum(place / up, (up + down - place) / down)
        if self.scale_fn is not None:
            height *= self.scale_fn(cycles + 1.0 if self.scale_mode == "cycle" else epoch)
        elif self.mode != "triangular":
            height *= power(0.5, cycles) if self.mode == "triangular2" else power(self.gamma, epoch)
        return self.base_lr + height


def _line(start: Any, end: Any, left: Any) -> jax.Array:
    """From `start`, when the share `left` is 1, to `end` when it is 0."""
    return end + (start - end) * left


def _cosine(start: Any, end: Any, left: Any) -> jax.Array:
    """As `_line`, along half a cosine: `(1 + cos x) / 2` as a sine, which keeps small rates."""
    return _line(start, end, jnp.sin(jnp.pi / 2 * left) ** 2)
