"""Optimizers and schedules, written once for Paddle and for us.

`lib` has `lr`, the two regularizers and the three clips.
"""

import numpy as np

STEPS, SAVED_AT, RETURNED_AT, EPOCHS = 20, 8, 13, 60
NAMES = {"w": "linear_0.w_0", "b": "linear_0.b_0", "scale": "norm_scale", "fixed": "fixed_moment_0"}
_SHAPES = {"w": (5, 3), "b": (3,), "scale": (3,), "fixed": (3,)}
_random = np.random.RandomState(0)
START = {key: _random.standard_normal(shape).astype("f4") / 4 for key, shape in _SHAPES.items()}
START["b"][:] = 0  # Where sign and Lamb's trust ratio have their special cases.
GRADS = {key: _random.standard_normal((STEPS, *s)).astype("f4") for key, s in _SHAPES.items()}
GRADS["w"] *= np.float32([1, 1e-3, 1e-6, 1e-8, 0])[:, None]  # So that epsilon's place matters.
for _grads in GRADS.values():
    _grads[3::4] /= 16  # Under the clips' limits.
METRICS = [5, 4, 4, 3.9999, 4.5, 3, 3, 3, 3.5, 2.95, 6, 6, 6, 6, 6.2, 2, 2, 2, 2, 2]


def attributes(lib):
    return {
        "w": {"learning_rate": 0.5},
        "b": {"learning_rate": 2.0, "regularizer": lib.L2Decay(0.0), "need_clip": False},
        "scale": {"regularizer": lib.L1Decay(0.25)},
        "fixed": {"trainable": False},
    }


def optimizers(lib):
    """`{case: (Paddle's class, its options)}`. A case that ends in "attributes" has those."""
    lr, rate = lib.lr, {"learning_rate": 0.05}
    betas = {**rate, "beta1": 0.7, "beta2": 0.9, "epsilon": 1e-3}
    l1, l2 = {"weight_decay": lib.L1Decay(0.05)}, {"weight_decay": lib.L2Decay(0.1)}
    by_value, by_norm = lib.ClipGradByValue(0.5, -0.25), lib.ClipGradByNorm(1.0)

    def recipe(decay="weight_decay"):
        warm = lr.LinearWarmup(lr.CosineAnnealingDecay(0.1, 10), 4, 0.0, 0.1)
        return {"learning_rate": warm, decay: 0.1, "grad_clip": lib.ClipGradByGlobalNorm(1.0)}

    def plateau():
        return {"learning_rate": lr.ReduceOnPlateau(0.1, factor=0.5, patience=1, cooldown=1)}

    def is_norm(parameter):
        return parameter.name.startswith("norm") or len(parameter.shape) > 1

    spare = {"apply_decay_param_fun": lambda name: name != "norm_scale"}
    late = lr.LinearWarmup(lr.PolynomialDecay(0.1, 8, power=0.9), 10, 0.01, 0.1)
    cases = {
        "sgd": ("SGD", {"learning_rate": 0.1}),
        "sgd l1": ("SGD", {**rate, **l1, "grad_clip": lib.ClipGradByValue(0.5)}),
        "momentum l1": ("Momentum", {"learning_rate": late, **l1, "use_nesterov": True}),
        "adam": ("Adam", {}),
        "adam amsgrad": ("Adam", {**betas, **l2, "amsgrad": True, "grad_clip": by_value}),
        "adamw": ("AdamW", {}),
        "adamw spared": ("AdamW", {**betas, **spare, "weight_decay": 0.5, "amsgrad": True}),
        "adamw plateau": ("AdamW", plateau()),
        "adamax": ("Adamax", {}),
        "adamax options": ("Adamax", {**betas, **l1}),
        "adagrad": ("Adagrad", rate),
        "adagrad options": ("Adagrad", {**rate, "epsilon": 0.1, "initial_accumulator_value": 0.5}),
        "adadelta": ("Adadelta", {"learning_rate": 1.0}),
        "adadelta options": ("Adadelta", {**rate, "epsilon": 0.01, "rho": 0.5, **l2}),
        "rmsprop": ("RMSProp", rate),
        "rmsprop centered": ("RMSProp", {**rate, "rho": 0.8, "epsilon": 0.01, "centered": True}),
        "rmsprop plateau": ("RMSProp", {**plateau(), "momentum": 0.5}),
        "lamb": ("Lamb", rate),
        "lamb spared": ("Lamb", {**betas, "exclude_from_weight_decay_fn": is_norm}),
        "lamb always": ("Lamb", {**rate, "lamb_weight_decay": 0.0, "always_adapt": True}),
        "nadam": ("NAdam", {}),
        "nadam options": ("NAdam", {**betas, "momentum_decay": 0.5, "grad_clip": by_norm}),
        "radam": ("RAdam", {}),
        "radam options": ("RAdam", {**betas, **l2}),
        "lamb attributes": ("Lamb", recipe("lamb_weight_decay")),
        "rmsprop attributes": ("RMSProp", {**recipe(), "momentum": 0.5, "grad_clip": by_norm}),
        "adagrad attributes": ("Adagrad", {**recipe(), "grad_clip": by_value}),
    }
    for kind in ("SGD", "Momentum", "Adam", "AdamW", "Adamax", "Adadelta", "NAdam", "RAdam"):
        cases[f"{kind.lower()} attributes"] = kind, recipe()
    return cases


def schedules(lr):
    def halved(x):
        return 1 / (1 + x / 2)

    return {
        "noam": lr.NoamDecay(64, 7),
        "noam scaled": lr.NoamDecay(10, 20, 2.0, 4),
        "piecewise": lr.PiecewiseDecay([3, 7.5, 30], [0.1, 0.5, 0.01, 0.002]),
        "piecewise loose": lr.PiecewiseDecay([9, 4, 20], [0.1, 0.2, 0.3, 0.4, 0.5]),
        "natural": lr.NaturalExpDecay(0.5, 0.1),
        "inverse time": lr.InverseTimeDecay(0.5, 0.1),
        "polynomial": lr.PolynomialDecay(0.5, 23),
        "polynomial power": lr.PolynomialDecay(0.5, 41, 0.0, 0.9),
        "polynomial cycle": lr.PolynomialDecay(0.5, 13, 0.01, 2.0, True),
        "warm-up": lr.LinearWarmup(0.3, 7, 0.01, 0.5),
        "warm cosine": lr.LinearWarmup(lr.CosineAnnealingDecay(0.5, 10), 4, 0, 0.5),
        "warm steps": lr.LinearWarmup(lr.MultiStepDecay(0.5, [3, 9]), 30, 0, 0.5),
        "warm restarts": lr.LinearWarmup(lr.CosineAnnealingWarmRestarts(0.5, 3, 2), 5, 0, 0.5),
        "warm resumed": lr.LinearWarmup(lr.StepDecay(0.5, 4, 0.5, 2), 6, 0, 0.5, 2),
        "exponential": lr.ExponentialDecay(0.5, 0.9),
        "multi-step": lr.MultiStepDecay(0.5, [2, 11, 40], 0.3),
        "step": lr.StepDecay(0.5, 11),
        "step to zero": lr.StepDecay(0.5, 11, 0.0),
        "step resumed": lr.StepDecay(0.5, 7, 0.8, last_epoch=9),
        "lambda": lr.LambdaDecay(0.5, lambda epoch: 0.95**epoch),
        "cosine": lr.CosineAnnealingDecay(0.5, 17),
        "cosine floor": lr.CosineAnnealingDecay(0.5, 50, 0.05),
        "multiplicative": lr.MultiplicativeDecay(0.5, lambda epoch: 1 - 0.5 / (epoch + 1)),
        "one cycle": lr.OneCycleLR(0.5, EPOCHS),
        "one cycle linear": lr.OneCycleLR(0.5, 63, 10, 0.01, 0.25, "linear"),
        "one cycle three": lr.OneCycleLR(0.5, 61, phase_pct=0.2, three_phase=True),
        "one cycle down": lr.OneCycleLR(0.5, 61, phase_pct=0.0),
        "cyclic": lr.CyclicLR(0.1, 0.5, 7),
        "cyclic halving": lr.CyclicLR(0.1, 0.5, 4, 9, "triangular2"),
        "cyclic range": lr.CyclicLR(0.1, 0.5, 5, 2, "exp_range", 0.97),
        "cyclic by cycle": lr.CyclicLR(0.1, 0.5, 5, scale_fn=halved),
        "cyclic by step": lr.CyclicLR(0.1, 0.5, 5, scale_fn=halved, scale_mode="iterations"),
        "linear": lr.LinearLR(0.5, 21),
        "linear down": lr.LinearLR(0.5, 33, 1.0, 0.1),
        "restarts": lr.CosineAnnealingWarmRestarts(0.5, 7),
        "restarts longer": lr.CosineAnnealingWarmRestarts(0.5, 2, 3, 0.01),
    }


def plateaus(lr):
    return {
        "default": lr.ReduceOnPlateau(1.0, patience=2),
        "max": lr.ReduceOnPlateau(1.0, "max", 0.5, 1, 0.1),
        "absolute": lr.ReduceOnPlateau(1.0, "min", 0.5, 0, 0.1, "abs", 2),
        "max absolute": lr.ReduceOnPlateau(1.0, "max", 0.5, 3, 1.1, "abs"),
        "floor": lr.ReduceOnPlateau(1.0, factor=0.5, patience=0, min_lr=0.1),
        "epsilon": lr.ReduceOnPlateau(1.0, factor=0.5, patience=0, epsilon=0.1),
    }


def assert_follows(path, expected):
    """Each weight is within 1e-5 of the way that it moved, or of float32's rounding on the way."""
    for key, found in path.items():
        moved = np.abs(expected[key] - START[key]).max(0)
        rounding = 4 * np.spacing(np.abs(expected[key]).max(0).astype(np.float32))
        error = np.abs(found - expected[key][-len(found) :]).max(0)
        np.testing.assert_array_less(error, 1e-5 * moved + rounding, err_msg=key)
