"""What every family must do: shapes, dtypes and JAX's transformations."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from paddlejax import distribution as D
from tests.distribution.catalog import CATALOG, members
from tests.support.compiling import quick_jit

KEY, COUNT = jax.random.key(0), 40_000
every_family = pytest.mark.parametrize("name", CATALOG)


def first(d):
    return jax.tree.map(lambda leaf: np.asarray(leaf)[0], d)


@quick_jit
def moments(d):
    return d.mean, d.variance, d.stddev


def summary(entry, d):
    """A number for each member of the batch: its entropy, or else its density somewhere."""
    return d.log_prob(1 / 3) if "entropy" in entry.lacks else d.entropy()


def expected_signature(name, member, d, dtype):
    per_event = member in ("sample", "rsample", "mean", "variance", "stddev", "mode")
    draws = (4,) if member in ("sample", "rsample", "log_prob", "prob", "cdf", "icdf") else ()
    integer = name.startswith("Categorical") and member in ("sample", "mode", "icdf")
    shape = draws + d.batch_shape + (d.event_shape if per_event else ())
    return shape, jnp.dtype("int32" if integer else dtype)


@pytest.mark.parametrize(("dtype", "batch_shape"), [("float32", ()), ("float64", (2,))])
@every_family
def test_shapes_and_dtypes(name, dtype, batch_shape):
    entry = CATALOG[name]
    with jax.enable_x64():
        d = entry.make(dtype) if batch_shape else first(entry.make(dtype))
        assert (d.batch_shape, d.dtype) == (batch_shape, dtype)
        for member, shaped in jax.eval_shape(lambda d: members(entry, d, KEY), d).items():
            expected = expected_signature(name, member, d, dtype)
            assert (shaped.shape, shaped.dtype) == expected, member


@every_family
def test_16_bit_parameters_are_held_in_float32(name):
    with jax.enable_x64():
        narrow, single = (CATALOG[name].make(dtype) for dtype in (jnp.bfloat16, np.float32))
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), narrow, single)


@every_family
def test_missing_members_say_so(name):
    d = CATALOG[name].make()
    calls = {
        "rsample": lambda: d.rsample(KEY),
        "kl": lambda: d.kl_divergence(d),
        "entropy": d.entropy,
    }
    for member in CATALOG[name].lacks.split():
        with pytest.raises((NotImplementedError, ValueError), match=type(d).__name__):
            calls.get(member, lambda member=member: getattr(d, member)(0.5))()


@every_family
def test_values_broadcast_and_are_never_narrowed(name):
    with jax.enable_x64():
        d = CATALOG[name].make(np.float32)
        for dtype, result in [
            ("float64", "float64"),
            ("bfloat16", "float32"),
            ("int32", "float32"),
        ]:
            value = jax.ShapeDtypeStruct((5, 1, *d.event_shape), dtype)
            shaped = jax.eval_shape(d.log_prob, value)
            assert (shaped.shape, shaped.dtype) == ((5, 2), result)
    assert jax.eval_shape(lambda: d.sample(KEY, (0, 3))).shape == (0, 3, 2, *d.event_shape)


@every_family
def test_passes_through_jit_vmap_and_scan(name):
    entry = CATALOG[name]
    d, parameters = entry.make(), {k: np.float32(x) for k, x in entry.parameters.items()}

    def build(parameters):
        return entry.build(**parameters)

    @quick_jit
    def transformed(parameters, start, d):
        _, scanned = jax.lax.scan(lambda carry, one: (one, one), start, d)
        entropy = jax.vmap(lambda one: summary(entry, one))(d)
        return [build(parameters), jax.vmap(build)(parameters), scanned], entropy

    copies, entropy = transformed(parameters, first(d), d)
    for copy in [*copies, pickle.loads(pickle.dumps(d))]:
        assert type(copy) is type(d)
        assert (copy.batch_shape, copy.event_shape) == (d.batch_shape, d.event_shape)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), copy, d)
    np.testing.assert_allclose(entropy, summary(entry, d), 1e-5)


@every_family
def test_a_mapped_parameter_gets_its_own_axis(name):
    entry = CATALOG[name]
    mapped = list(entry.parameters)[-1]
    rows = np.asarray(entry.parameters[mapped], float)[[0, 1, 0]]
    if len(entry.parameters) == 1 or name == "Uniform":
        rows = np.stack([entry.parameters[mapped]] * 3)
    stacked = jax.vmap(lambda x: entry.build(**entry.parameters | {mapped: x}))(rows)
    assert stacked.batch_shape == (3, 2)
    stacked = jax.device_get(stacked)
    for index, row in enumerate(rows):
        alone = entry.build(**entry.parameters | {mapped: row})
        jax.tree.map(
            lambda a, b, i=index: np.testing.assert_allclose(a[i], b, atol=1e-6),
            stacked,
            alone,
        )


@every_family
def test_draws_agree_with_the_moments_and_the_entropy(name):
    entry = CATALOG[name]
    d = entry.make()
    x = d.sample(KEY, (COUNT,))
    log_prob = np.asarray(d.log_prob(x), float)
    checks = [] if "entropy" in entry.lacks else [(-log_prob, np.asarray(d.entropy()))]
    if name == "VonMises":
        angles = np.float64(x) - np.asarray(d.mean)
        checks += [(np.sin(angles), 0), (1 - np.cos(angles), np.asarray(d.variance))]
    elif "mean" not in entry.lacks and name != "HalfCauchy":
        mean, variance, stddev = jax.device_get(moments(d))
        checks += [(np.float64(x), mean), ((np.float64(x) - mean) ** 2, variance)]
        np.testing.assert_allclose(stddev**2, variance, 1e-5)
    for draws, expected in checks:
        assert (abs(draws.mean(0) - expected) <= 4.5 * draws.std(0) / COUNT**0.5 + 1e-5).all()
    assert np.isfinite(log_prob).all()
    if "mode" not in entry.lacks:
        peak = np.asarray(d.log_prob(jnp.asarray(np.broadcast_to(d.mode, x.shape))))
        assert np.isfinite(peak[0]).any()
        assert not (peak < log_prob - 1e-5).any()


@every_family
def test_a_bad_parameter_raises_by_name_or_gives_nan(name):
    entry = CATALOG[name]
    for argument, good in entry.parameters.items():
        spoiled = np.array(good, float)
        spoiled[1] = np.nan
        with pytest.raises(ValueError, match=f"{argument} must be"):
            entry.build(**entry.parameters | {argument: spoiled})

    # A finite value that is out of range, where the family has one.
    spoiled[1] = -5 if "logits" not in argument else np.nan
    spoiled[1] = 0 if name == "TransformedDistribution" else spoiled[1]
    d = quick_jit(lambda x: entry.build(**entry.parameters | {argument: x}))(spoiled)
    x, log_prob = d.sample(KEY, (COUNT,)), d.log_prob(entry.make().sample(KEY, (COUNT,)))
    mode = [] if "mode" in entry.lacks else [d.mode]
    x, log_prob, entropy, *mode = jax.device_get((x, log_prob, summary(entry, d), *mode))
    for result in [x[0], log_prob[0], entropy, *mode]:
        assert (result[1] == -1).all() if result.dtype == "int32" else np.isnan(result[1]).all()
    assert np.isfinite(entropy[0])


def other(name):
    """The entry's two members in the other order, but for what has to agree."""
    entry = CATALOG[name]
    if name == "Uniform":
        return D.Uniform(-2, [3, 4])
    if name == "TruncatedNormal":
        return D.TruncatedNormal([-1.0, 0.5], [1.0, 0.5], [-1.0, -np.inf], [4.0, 0.25])
    if name == "TransformedDistribution":
        return D.TransformedDistribution(D.Gumbel(0.5, [1, 2]), entry.make().transforms)
    return entry.build(
        **{k: x if k == "total_count" else x[::-1] for k, x in entry.parameters.items()}
    )


@pytest.mark.parametrize("name", [name for name in CATALOG if "kl" not in CATALOG[name].lacks])
def test_kl_is_the_mean_log_ratio_and_zero_from_itself(name):
    p, q = CATALOG[name].make(), other(name)
    x = p.sample(KEY, (COUNT,))
    ratios, kl = np.float64(p.log_prob(x)) - np.float64(q.log_prob(x)), D.kl_divergence(p, q)
    assert (abs(ratios.mean(0) - np.asarray(kl)) <= 4.5 * ratios.std(0) / COUNT**0.5 + 1e-6).all()
    np.testing.assert_array_equal(D.kl_divergence(p, p), 0)
    column = jax.tree.map(lambda leaf: np.asarray(leaf)[:, None], p)
    assert jax.eval_shape(D.kl_divergence, column, q).shape == (2, 2)
