"""Many means with one covariance cost memory for one matrix."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from paddlejax import distribution as D
from tests.support.helpers import normal

KEY = jax.random.key(0)
USES = {
    "log_prob": lambda d, x: d.log_prob(x),
    "scored draws": lambda d, x: d.rsample_and_log_prob(KEY),
    "moments": lambda d, x: (d.variance, d.entropy()),
    "kl": lambda d, x: d.kl_divergence(D.MultivariateNormal(x[0], jnp.eye(x.shape[1]))),
    "squashed": lambda d, x: D.TanhTransform()(d).log_prob(x),
    "independent": lambda d, x: D.Independent(d, 1).log_prob(x),
}


@pytest.mark.parametrize("use", USES)
def test_memory_follows_the_means(use):
    def total(loc, matrix, x):
        results = USES[use](D.MultivariateNormal(loc, matrix), x)
        return sum(result.sum() for result in jax.tree.leaves(results))

    rows, matrix = (jax.ShapeDtypeStruct((n, 256), np.float32) for n in (4096, 256))
    program = jax.jit(jax.value_and_grad(total, (0, 1))).lower(rows, matrix, rows).compile()
    assert program.memory_analysis().temp_size_in_bytes < 16 * 4 * rows.size


@pytest.mark.parametrize("shared", [(), (3,), (2, 1), (1, 3)])
def test_partly_shared_matrices_give_each_member_its_own_density(shared):
    root, loc, x = normal(*shared, 4, 4), normal(2, 3, 4), normal(5, 2, 3, 4)
    matrix = root @ root.mT + np.eye(4, dtype=np.float32)
    each = np.broadcast_to(matrix, (2, 3, 4, 4))
    d, apart = D.MultivariateNormal(loc, matrix), D.MultivariateNormal(loc, each)
    other = D.MultivariateNormal(loc[0], each[:, :1] * 2)
    for i, j in np.ndindex(2, 3):
        expected = stats.multivariate_normal(loc[i, j], each[i, j]).logpdf(x[:, i, j])
        np.testing.assert_allclose(d.log_prob(x)[:, i, j], expected, rtol=1e-5)
    for member in (
        lambda d: d.sample(KEY, (2,)),
        lambda d: d.scale_tril,
        lambda d: d.covariance_matrix,
        lambda d: d.entropy(),
        lambda d: d.kl_divergence(other),
        other.kl_divergence,
        jax.vmap(lambda d: d.variance),
    ):
        np.testing.assert_allclose(member(d), member(apart), rtol=1e-5, atol=1e-6, strict=True)
    assert (jax.tree.structure(d), repr(d)[:30]) == (jax.tree.structure(apart), repr(apart)[:30])
