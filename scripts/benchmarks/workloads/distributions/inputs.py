"""The parameters and values that every library's distributions get."""

import numpy as np

# A letter for each of a family's parameters, then one for its values.
_KINDS = {
    "Normal": "rs r",
    "LogNormal": "rs s",
    "Uniform": "lh r",
    "Laplace": "rs r",
    "Cauchy": "rs r",
    "Gumbel": "rs r",
    "StudentT": "ars r",
    "Exponential": "a s",
    "Gamma": "as s",
    "Beta": "aa p",
    "Dirichlet": "a x",
    "Bernoulli": "p b",
    "ContinuousBernoulli": "p p",
    "Geometric": "p k",
    "Poisson": "a k",
    "Binomial": "np k",
    "Categorical": "r c",
    "HalfNormal": "s s",
    "HalfCauchy": "s s",
    "InverseGamma": "as s",
    "Weibull": "ss s",
    "VonMises": "ra r",
    "TruncatedNormal": "rslh p",
    "NegativeBinomial": "ap k",
    "OneHotCategorical": "r o",
    "RelaxedBernoulli": "r p",
    "RelaxedOneHotCategorical": "r x",
    "MultivariateNormalDiag": "rs r",
    "LowRankMultivariateNormal": "rfs r",
    "MixtureSameFamily": "rrs m",
}
TEMPERATURE, RANK = 0.5, 4


def builder(library, family, temperature=TEMPERATURE):
    """A function of the arrays that makes the distribution, in paddlejax or torch."""
    cls = getattr(library, family)
    if family == "MixtureSameFamily":
        return lambda logits, *normal: cls(
            library.Categorical(logits=logits), library.Normal(*normal)
        )
    if family.startswith("Relaxed"):
        return lambda logits: cls(temperature, logits=logits)
    return (lambda logits: cls(logits=logits)) if family.endswith("Categorical") else cls


def _draw(kind, shape, random, widening):
    if kind in "kcb":
        return random.randint(0, {"k": 20, "b": 2, "c": shape[-1]}[kind], shape[:1])
    if kind == "x":
        return random.dirichlet(np.full(shape[-1], 5), shape[:-1])
    if kind == "o":
        return np.eye(shape[-1])[random.randint(0, shape[-1], shape[:-1])]
    if kind in "fm":
        return random.uniform(-1, 1, (*shape, RANK) if kind == "f" else shape[:-1])
    low, high = {
        "r": (-2, 2),
        "s": (0.5, 3),
        "a": (0.3, 20),
        "p": (0.02, 0.45),
        "n": (40, 40),
        "l": (-2 - widening, -1 - widening),
        "h": (1 + widening, 2 + widening),
    }[kind]
    return random.uniform(low, high, shape)


def arguments(family, op, shape):
    """The parameters, then a value or a second distribution's parameters if `op` takes them."""
    parameters, value = _KINDS[family].split()
    random = np.random.RandomState(0)
    extra = {"kl": parameters, "log_prob": value, "cdf": value}.get(op, "")
    return [
        _draw(kind, shape, random, index >= len(parameters)).astype(
            "int32" if kind == "c" else "float32"
        )
        for index, kind in enumerate(parameters + extra)
    ]


def evaluate(build, kl, op, arrays):
    """`op` of the distribution that `build` makes, in any library."""
    if op == "kl":
        half = len(arrays) // 2
        return kl(build(*arrays[:half]), build(*arrays[half:]))
    if op == "entropy":
        return build(*arrays).entropy()
    return getattr(build(*arrays[:-1]), op)(arrays[-1])


def moments(draws, family):
    """What two libraries' draws must share, but for chance."""
    draws = np.asarray(draws, np.float64)
    if family in ("HalfCauchy", "InverseGamma", "Weibull"):  # Heavy tails never settle.
        draws = np.log1p(draws)
    return [np.abs(draws).mean(), draws.std()]


def shape_and_count(size, family, event):
    """One Categorical is drawn from `size` times. Elsewhere each draw has its own parameters."""
    return (event, [size]) if family == "Categorical" else ([size, *event], [])
