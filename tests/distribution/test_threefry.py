"""The samplers' own Threefry gives what `jax.random` does."""

import jax
import numpy as np
import pytest

from paddlejax.distribution._sampling import threefry


@pytest.mark.parametrize(
    "make", [jax.random.key, jax.random.PRNGKey, lambda seed: jax.random.key(seed, impl="rbg")]
)
def test_bits_and_normals_are_those_of_jax(make):
    @jax.jit
    def both(key):
        folded, theirs = threefry.fold_in(key, np.uint32(9)), jax.random.fold_in(key, 9)
        ours = threefry.bits(key, 1001, 32), threefry.normal(folded, 1001, np.float32)
        return ours, (jax.random.bits(key, (1001,)), jax.random.normal(theirs, (1001,)))

    for seed in (0, 2**31 - 5):
        np.testing.assert_equal(*jax.device_get(both(jax.random.fold_in(make(seed), 7))))


def test_so_are_normals_in_float64():
    with jax.enable_x64():
        key = jax.random.key(3)
        ours = jax.jit(threefry.normal, static_argnums=(1, 2))(key, 101, np.float64)
        np.testing.assert_array_equal(ours, jax.random.normal(key, (101,), np.float64))
