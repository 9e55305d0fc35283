"""When an answer counts as right, and a case's inputs as one flat dictionary."""

import numpy as np

VALUE_TOLERANCE = 1e-5
GRADIENT_TOLERANCE = 1e-4


def inputs(case):
    """Parameters by name, the other distribution's as `other.NAME`, and `value`."""
    flat = case["params"] | {f"other.{name}": x for name, x in case.get("other", {}).items()}
    flat |= {"value": case["value"]} if "value" in case else {}
    return {name: np.asarray(x, float) for name, x in flat.items()}


def split(flat):
    """The keyword arguments of the distribution and of the other one."""
    own = {name: x for name, x in flat.items() if name != "value" and "." not in name}
    return own, {name.split(".")[1]: x for name, x in flat.items() if "." in name}


def value_error(case, value, tolerance=VALUE_TOLERANCE):
    """The error in units of the tolerance: relative, or for a logarithm near 0 of 1e-6."""
    value, expected = float(value), float(case["expected"])
    if not (np.isfinite(value) and np.isfinite(expected)):
        return 0.0 if value == expected else np.inf
    floor = 1e-6 / tolerance if case["op"] in ("log_prob", "entropy") else 1e-200
    return abs(value - expected) / (tolerance * max(abs(expected), floor))


def gradient_error(case, gradient, tolerance=GRADIENT_TOLERANCE):
    """The largest error in units of the tolerance, relative to the largest component."""
    expected, actual = (
        np.concatenate([np.ravel(np.asarray(source[name], float)) for name in case["gradient"]])
        for source in (case["gradient"], gradient)
    )
    error = np.abs(actual - expected).max() / (tolerance * np.abs(expected).max())
    return np.inf if np.isnan(error) else error
