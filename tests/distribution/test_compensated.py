"""The evaluation of a function with its rounding errors, against float64."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from paddlejax.distribution._special.compensated import compensated


def _all(x, y, xp, sp, sigmoid, trigamma):
    """Each rule, fed an operand that has an error of its own."""
    z = x / y
    return {
        "arithmetic": (z * x - y) ** 3 / z**2,
        "sum": (xp.stack([z, 1e3 * x, -1e3 * x]).T[:, ::-1]).sum(-1),
        "sqrt": xp.sqrt(z),
        "power": (-z) ** 2.0 + z**y,
        "log": xp.log(z),
        "log1p": xp.log1p(-1 / (1 + z)),
        "exp": xp.exp(z),
        "expm1": xp.expm1(-z),
        "sigmoid": sigmoid(z - 1),
        "gammaln": sp.gammaln(1e4 * z),
        "digamma": sp.digamma(1e4 * z),
        "trigamma": 1e4 * trigamma(1e4 * z),
    }


def test_every_rule_keeps_a_hundred_times_the_digits():
    x, y = np.random.default_rng(0).uniform(0.5, 2, (2, 256)).astype(np.float32)

    @jax.jit
    def precise(x, y):
        functions = jnp, jax.scipy.special, jax.nn.sigmoid, lambda z: jax.lax.polygamma(1.0, z)
        return compensated(lambda: _all(x, y, *functions))

    highs, lows = jax.device_get(precise(x, y))
    functions = np, special, special.expit, lambda z: special.polygamma(1, z)
    for name, expected in _all(x.astype(float), y.astype(float), *functions).items():
        actual = highs[name].astype(float) + lows[name]
        np.testing.assert_allclose(actual, expected, 2e-9, 1e-9, err_msg=name)


def test_infinities_other_operations_and_derivatives_are_as_they_were():
    def function(x):
        return jnp.stack([jnp.sin(x * x), jnp.log(x - x), jnp.exp(100 * x), jax.lax.lgamma(-x)])

    @jax.jit
    def both(x):
        forms = function, lambda x: compensated(lambda: function(x))[0]
        return [jax.jvp(form, (x,), (jnp.float32(1),)) for form in forms]

    np.testing.assert_allclose(*both(np.float32(1.3)), 1e-5)
