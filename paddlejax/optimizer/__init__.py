"""Paddle's optimizers, clips, master weights and averages as optax transformations.

The schedules are in `optimizer.lr`.

>>> from paddlejax import optimizer
>>> tx = optimizer.momentum(0.5, weight_decay=0.25)
>>> update, state = tx.update(1.0, tx.init(4.0), 4.0)
>>> float(update)  # -0.5 * (1 + 0.25 * 4)
-1.0
"""

from paddlejax._core.attributes import AttributedState, L1Decay, L2Decay
from paddlejax._core.clip import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from paddlejax.optimizer import lr
from paddlejax.optimizer._averaged import averaged_model, averaged_params
from paddlejax.optimizer._ema import EmaState, ema
from paddlejax.optimizer._lookahead import LookaheadState, lookahead
from paddlejax.optimizer._master_weights import MasterWeightsState, master_weights
from paddlejax.optimizer._model_average import ModelAverageState, model_average
from paddlejax.optimizer._momentum import MomentumState, momentum
from paddlejax.optimizer._rules.adagrad import (
    AdadeltaState,
    AdagradState,
    RMSPropState,
    adadelta,
    adagrad,
    rmsprop,
)
from paddlejax.optimizer._rules.adam import AdamState, adam, adamw, lamb
from paddlejax.optimizer._rules.adam_variants import (
    AdamaxState,
    NAdamState,
    RAdamState,
    adamax,
    nadam,
    radam,
)
from paddlejax.optimizer._rules.sgd import SGDState, sgd

__all__ = [
    "AdadeltaState",
    "AdagradState",
    "AdamState",
    "AdamaxState",
    "AttributedState",
    "ClipGradByGlobalNorm",
    "ClipGradByNorm",
    "ClipGradByValue",
    "EmaState",
    "L1Decay",
    "L2Decay",
    "LookaheadState",
    "MasterWeightsState",
    "ModelAverageState",
    "MomentumState",
    "NAdamState",
    "RAdamState",
    "RMSPropState",
    "SGDState",
    "adadelta",
    "adagrad",
    "adam",
    "adamax",
    "adamw",
    "averaged_model",
    "averaged_params",
    "ema",
    "lamb",
    "lookahead",
    "lr",
    "master_weights",
    "model_average",
    "momentum",
    "nadam",
    "radam",
    "rmsprop",
    "sgd",
]
