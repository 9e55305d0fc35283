"""Paddle's learning-rate schedules. Each is an optax schedule: call it with the step.

An optimizer does that itself, so nothing here is stepped by hand. Where Paddle's scheduler was
stepped once an epoch, give `steps_per_epoch`.

>>> from paddlejax.optimizer import lr
>>> schedule = lr.LinearWarmup(lr.CosineAnnealingDecay(1.0, T_max=4), 2, 0.0, 1.0)
>>> [round(float(schedule(step)), 2) for step in range(7)]
[0.0, 0.5, 1.0, 0.85, 0.5, 0.15, 0.0]
"""

from paddlejax.optimizer.lr._cycles import (
    CosineAnnealingDecay,
    CosineAnnealingWarmRestarts,
    CyclicLR,
    OneCycleLR,
)
from paddlejax.optimizer.lr._decays import (
    ExponentialDecay,
    InverseTimeDecay,
    LambdaDecay,
    MultiplicativeDecay,
    NaturalExpDecay,
    PolynomialDecay,
)
from paddlejax.optimizer.lr._plateau import PlateauState, ReduceOnPlateau
from paddlejax.optimizer.lr._scheduler import LRScheduler
from paddlejax.optimizer.lr._stairs import MultiStepDecay, PiecewiseDecay, StepDecay
from paddlejax.optimizer.lr._warmups import LinearLR, LinearWarmup, NoamDecay

__all__ = [
    "CosineAnnealingDecay",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialDecay",
    "InverseTimeDecay",
    "LRScheduler",
    "LambdaDecay",
    "LinearLR",
    "LinearWarmup",
    "MultiStepDecay",
    "MultiplicativeDecay",
    "NaturalExpDecay",
    "NoamDecay",
    "OneCycleLR",
    "PiecewiseDecay",
    "PlateauState",
    "PolynomialDecay",
    "ReduceOnPlateau",
    "StepDecay",
]
