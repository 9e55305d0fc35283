"""Schedules that fall smoothly, or as a function says."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_count, check_number
from paddlejax.optimizer.lr._scheduler import LRScheduler, check_function, check_positive, power


class ExponentialDecay(LRScheduler):
    """`learning_rate * gamma**epoch`.

    Args:
        learning_rate: The rate at epoch 0.
        gamma: The factor of each epoch, at most 1.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(ExponentialDecay(1.0, 0.5)(3)), 4)
    0.125
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        gamma: ArrayLike,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        self.gamma = check_number("gamma", gamma, 0, 1)

    def get_lr(self) -> ArrayLike:
        return self.base_lr * power(self.gamma, self.last_epoch)


class NaturalExpDecay(LRScheduler):
    """`learning_rate * exp(-gamma * epoch)`.

    Args:
        learning_rate: The rate at epoch 0.
        gamma: How fast it falls.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(NaturalExpDecay(1.0, 0.5)(2)), 4)
    0.3679
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        gamma: ArrayLike,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        self.gamma = check_number("gamma", gamma, 0)

    def get_lr(self) -> ArrayLike:
        return self.base_lr * jnp.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(LRScheduler):
    """`learning_rate / (1 + gamma * epoch)`.

    Args:
        learning_rate: The rate at epoch 0.
        gamma: How fast it falls.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(InverseTimeDecay(1.0, 0.5)(6)), 4)
    0.25
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        gamma: ArrayLike,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        self.gamma = check_number("gamma", gamma, 0)

    def get_lr(self) -> ArrayLike:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class PolynomialDecay(LRScheduler):
    """`end_lr + (learning_rate - end_lr) * (1 - epoch / decay_steps)**power`, and then `end_lr`.

    Args:
        learning_rate: The rate at epoch 0.
        decay_steps: The epoch at which it reaches `end_lr`.
        end_lr: The last rate.
        power: 1 for a straight line.
        cycle: Past `decay_steps`, aim at its next multiple instead, so that the rate jumps back up.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(PolynomialDecay(1.0, 10, 0.0, 2.0)(5)), 4)
    0.25
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        decay_steps: int,
        end_lr: ArrayLike = 0.0001,
        power: ArrayLike = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        check_count("decay_steps", decay_steps)
        self.decay_steps, self.cycle = decay_steps, cycle
        self.end_lr, self.power = check_number("end_lr", end_lr, 0), check_positive("power", power)

    def get_lr(self) -> ArrayLike:
        epoch, period = self.last_epoch, self.decay_steps
        end = period * jnp.maximum(-(-epoch // period), 1) if self.cycle else period
        left = jnp.maximum(end - epoch, 0) / end
        return self.end_lr + (self.base_lr - self.end_lr) * left**self.power


class LambdaDecay(LRScheduler):
    """`learning_rate * lr_lambda(epoch)`.

    Args:
        learning_rate: The rate that is scaled.
        lr_lambda: A function of the epoch that JAX can trace.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(LambdaDecay(2.0, lambda epoch: 1 / (1 + epoch))(3)), 4)
    0.5
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        lr_lambda: Callable[[jax.Array], ArrayLike],
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        self.lr_lambda = check_function("lr_lambda", lr_lambda)

    def get_lr(self) -> ArrayLike:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(LRScheduler):
    """`learning_rate * lr_lambda(1) * ... * lr_lambda(epoch)`.

    As in Paddle, each call takes the whole product again.

    Args:
        learning_rate: The rate at epoch 0.
        lr_lambda: A function of the epoch that JAX can trace.
        last_epoch, verbose, steps_per_epoch: As for `LRScheduler`.

    >>> round(float(MultiplicativeDecay(1.0, lambda epoch: 1 / epoch)(3)), 4)
    0.1667
    """

    def __init__(
        self,
        learning_rate: ArrayLike,
        lr_lambda: Callable[[jax.Array], ArrayLike],
        last_epoch: int = -1,
        verbose: bool = False,
        *,
        steps_per_epoch: int = 1,
    ) -> None:
        super().__init__(learning_rate, last_epoch, verbose, steps_per_epoch=steps_per_epoch)
        self.lr_lambda = check_function("lr_lambda", lr_lambda)

    def get_lr(self) -> ArrayLike:
        def times_next(epoch: jax.Array, so_far: jax.Array) -> jax.Array:
            return so_far * self.lr_lambda(epoch + 1)

        @jnp.vectorize
        def product(epochs: jax.Array) -> jax.Array:
            return jax.lax.fori_loop(0, epochs, times_next, jnp.ones(()))

        return self.base_lr * product(self.last_epoch)
