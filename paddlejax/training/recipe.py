"""The phases of a run, and the optimizer that carries them out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import optax

from paddlejax import asp, optimizer
from paddlejax.training.runtime.errors import UserError
from paddlejax.training.settings import Settings

_MOST_STEPS = 2**31 - 1  # The optimizer counts them in int32.
_FULL_BATCH = 64
_FULL_BATCH_RATE = 0.1
_PRETRAINED_RATE = 0.02
_MAX_GRADIENT_NORM = 2.0
_MIN_BATCH = 8
_MIN_STEPS_PER_EPOCH = 8
_DENSE_SHARE = 0.5
_WINDOW_SHARE = 0.125
_WARM_UP_SHARE = 0.1
_RESTART_RATE = 0.5
_AVERAGING_RATE = 0.1


@dataclass(frozen=True)
class Recipe:
    """Half the steps are dense. The rest fine-tune the pruned model, and the last are averaged.

    Training dense, pruning once by magnitude and retraining under that mask is from Mishra et al.
    (2021), "Accelerating Sparse Deep Neural Networks". The shares of the phases are ours.
    """

    settings: Settings
    batch_size: int
    learning_rate: float
    images: int

    @classmethod
    def of(cls, settings: Settings, images: int) -> "Recipe":
        """Choose what `settings` leaves open, for this many training images.

        The peak rate follows square-root scaling, from Krizhevsky (2014), "One weird trick for
        parallelizing convolutional neural networks":

            peak = (0.02 if pretrained else 0.1) * sqrt(batch_size / 64)
        """
        usual = min(_FULL_BATCH, max(_MIN_BATCH, images // _MIN_STEPS_PER_EPOCH))
        most = images if settings.epochs > 1 else math.ceil(images / 2)  # A step for each phase.
        batch_size = min(settings.batch_size or usual, most)
        full_batch_rate = _PRETRAINED_RATE if settings.init else _FULL_BATCH_RATE
        rate = settings.learning_rate or full_batch_rate * math.sqrt(batch_size / _FULL_BATCH)
        recipe = cls(settings, batch_size, rate, images)
        if recipe.steps > _MOST_STEPS:
            raise UserError(
                f"--epochs {settings.epochs} makes {recipe.steps:,} steps, and the limit is"
                f" {_MOST_STEPS:,}."
            )
        return recipe

    def chosen_settings(self, model: str) -> Settings:
        """With nothing left open."""
        return replace(
            self.settings, model=model, batch_size=self.batch_size, learning_rate=self.learning_rate
        )

    def epochs(self) -> Iterator[np.ndarray]:
        """Each one's indices by step. The last batch is filled from the first, for one shape."""
        random = np.random.default_rng(self.settings.seed)
        for _ in range(self.settings.epochs):
            yield np.resize(
                random.permutation(self.images), (self.steps_per_epoch, self.batch_size)
            )

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.images / self.batch_size)

    @property
    def steps(self) -> int:
        return self.settings.epochs * self.steps_per_epoch

    @property
    def dense_steps(self) -> int:
        return int(self.steps * _DENSE_SHARE)

    @property
    def window(self) -> int:
        return max(1, int(self.steps * _WINDOW_SHARE))

    @property
    def averaging_start(self) -> int:
        """The final average covers the last closed window and the open one."""
        return self.steps - self.window - self.steps % self.window

    @property
    def statistics_momentum(self) -> float:
        """The decay `m` of batch norm's moving averages, whose memory is `1 / (1 - m)` steps.

        It is Paddle's 0.9, unless that would remember more than a window of a short run.
        """
        return min(0.9, 1 - 1 / self.window)

    def schedule(self) -> optax.Schedule:
        """Linear warm-up, then cosine annealing with one warm restart where the model is pruned.

        With `c(x) = (1 + cos(pi * min(x, 1))) / 2`, `D` dense steps, `W = D // 10`, and averaging
        from step `A`, the rate at step `t` is the peak times:

            t / W                               if t < W
            c((t - W) / (D - W))                if t < D
            0.1 + 0.4 * c((t - D) / (A - D))    otherwise

        It falls to zero for a fair dense score, and later to a floor that keeps the averaged
        weights moving. See Goyal et al. (2017), "Accurate, Large Minibatch SGD: Training ImageNet
        in 1 Hour", and Loshchilov and Hutter (2017), "SGDR: Stochastic Gradient Descent with Warm
        Restarts".
        """
        peak, warm_up = self.learning_rate, int(self.dense_steps * _WARM_UP_SHARE)
        dense = optax.warmup_cosine_decay_schedule(0, peak, warm_up, max(1, self.dense_steps))
        fine_tuning = optax.cosine_decay_schedule(
            peak * _RESTART_RATE,
            max(1, self.averaging_start - self.dense_steps),
            _AVERAGING_RATE / _RESTART_RATE,
        )
        return optax.join_schedules([dense, fine_tuning], [self.dense_steps])

    def average(self) -> optax.GradientTransformation:
        """Stochastic weight averaging: the mean of the iterates after `averaging_start`.

        See Izmailov et al. (2018), "Averaging Weights Leads to Wider Optima and Better
        Generalization". They recompute batch norm's statistics; here those are averaged too.
        """
        return optimizer.model_average(
            0.0, min_average_window=self.window, max_average_window=self.window
        )

    def optimizer(self) -> optax.GradientTransformation:
        """Nesterov momentum on float32 master weights, with L2 decay of all but the vectors.

        Gradients are first clipped by their global norm, `g * min(1, 2 / |g|)`, as in Pascanu,
        Mikolov and Bengio (2013), "On the difficulty of training recurrent neural networks".
        """
        settings = self.settings
        tx = optimizer.momentum(
            self.schedule(),
            use_nesterov=True,
            weight_decay=settings.weight_decay,
            decay_mask=lambda path, leaf: leaf.ndim > 1,
            lr_scale={"fc": _FULL_BATCH_RATE / _PRETRAINED_RATE} if settings.init else None,
        )
        if settings.sparsity:
            n, m = settings.sparsity
            tx = asp.decorate(
                tx, n=n, m=m, mask_algo=settings.mask_algo, start_step=self.dense_steps
            )
        clip = optax.clip_by_global_norm(_MAX_GRADIENT_NORM)
        return optimizer.master_weights(optax.chain(clip, tx, self.average()))
