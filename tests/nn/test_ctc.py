"""The CTC loss against every alignment listed, and against the forward algorithm in float64."""

import functools
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from paddlejax.nn import functional as F
from tests.support.compiling import quick_jit
from tests.support.helpers import normal

TIME, CLASSES, WIDTH = 5, 3, 3


def with_gradient(*arguments, **options):
    losses, pull_back = jax.vjp(
        lambda x: F.ctc_loss(x, *arguments[1:], reduction="none", **options), arguments[0]
    )
    return losses, *pull_back(jax.numpy.ones_like(losses))


compiled = jax.jit(with_gradient)


def beside_a_plain_row(scores, labels, frames=TIME, length=None):
    """One row's loss and gradient. Whatever it holds, it must leave the other row alone."""
    padded = [*labels, *[-7] * (WIDTH - len(labels))]
    lengths = np.array([len(labels) if length is None else length, 0])
    batch = np.stack([scores, np.zeros_like(scores)], 1), np.array([padded] * 2)
    losses, grads = jax.device_get(compiled(*batch, np.array([frames, 1]), lengths))
    np.testing.assert_allclose(losses[1], np.log(CLASSES), rtol=1e-6)
    np.testing.assert_allclose(grads[0, 1], [-2 / 3, 1 / 3, 1 / 3], rtol=1e-6)
    return losses[0], grads[:, 0]


def by_listing(scores, labels):
    log_p, frames = special.log_softmax(np.float64(scores), 1), np.arange(len(scores))
    paths = [
        path
        for path in itertools.product(range(CLASSES), repeat=len(scores))
        if [c for c, _ in itertools.groupby(path) if c] == labels
    ]
    if not paths:
        return 0.0, np.zeros_like(log_p)
    paths = np.array(paths, int)
    scored = log_p[frames, paths].sum(1)
    posterior = np.tensordot(special.softmax(scored), np.eye(CLASSES)[paths], 1)
    return -special.logsumexp(scored), np.exp(log_p) - posterior


@given(
    st.lists(st.integers(1, CLASSES - 1), max_size=WIDTH),
    st.integers(0, TIME),
    st.sampled_from([1, 10, 200]),
    st.integers(0, 99),
)
def test_every_alignment_counts_once(labels, frames, scale, seed):
    scores = scale * normal(TIME, CLASSES, seed=seed)
    scores[frames:] = np.nan
    loss, grad = beside_a_plain_row(scores, labels, frames)
    expected, slope = by_listing(scores[:frames], labels)
    np.testing.assert_allclose(loss, expected, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(grad[:frames], slope, atol=1e-6 * scale)
    assert not grad[frames:].any()


@pytest.mark.parametrize("mask", [-np.inf, -1e4, -1e9, -1e30])
def test_masked_classes(mask):
    scores = normal(TIME, CLASSES)
    scores[[0, 1, 2, 3], [0, 0, 2, 1]] = mask
    for found, exact in zip(
        beside_a_plain_row(scores, [1, 2]), by_listing(scores, [1, 2]), strict=True
    ):
        np.testing.assert_allclose(found, exact, atol=1e-6)


@pytest.mark.parametrize("masked", [np.s_[:, 1], np.s_[2, :2]])
def test_a_row_with_every_alignment_masked_is_infinite_and_has_no_gradient(masked):
    scores = normal(TIME, CLASSES)
    scores[masked] = -np.inf
    loss, grad = beside_a_plain_row(scores, [1])
    assert loss == np.inf
    assert not grad.any()


@pytest.mark.parametrize(
    "wrong",
    [
        {"labels": [1, CLASSES]},
        {"labels": [-1]},
        {"labels": [0, 1]},
        {"labels": [1, 9, 1], "frames": 1},
        {"labels": [1], "frames": TIME + 1},
        {"labels": [1], "frames": -1},
        {"labels": [1], "length": -1},
        {"labels": [1, 2, 1], "length": WIDTH + 1},
    ],
    ids=str,
)
def test_bad_values_give_nan(wrong):
    loss, grad = beside_a_plain_row(normal(TIME, CLASSES), **wrong)
    assert np.isnan(loss)
    assert np.isnan(grad).any() or wrong.get("frames") == -1


@pytest.mark.parametrize("place", [(0, 0), (2, 1), (4, 2)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_score_that_is_no_number_shows(place, value):
    scores = normal(TIME, CLASSES)
    scores[place] = value
    assert np.isnan(beside_a_plain_row(scores, [1])[0])


def by_recursion(scores, labels):
    log_p = special.log_softmax(np.float64(scores), 1)
    states = np.insert(labels, np.arange(len(labels) + 1), 0)

    def arrivals(log_p, states):
        skip = np.where(states[2:] != states[:-2], 0, -np.inf)
        found = np.full((len(log_p), len(states)), -np.inf)
        found[0, :2] = 0
        for t in range(1, len(log_p)):
            found[t] = before = found[t - 1] + log_p[t - 1, states]
            found[t, 1:] = np.logaddexp(before[1:], before[:-1])
            found[t, 2:] = np.logaddexp(found[t, 2:], before[:-2] + skip)
        return found

    backward = arrivals(log_p[::-1], states[::-1])[::-1, ::-1]
    joint = arrivals(log_p, states) + log_p[:, states] + backward
    posterior = special.softmax(joint, 1) @ np.eye(scores.shape[1])[states]
    return -special.logsumexp(joint[0]), np.exp(log_p) - posterior


def test_long_inputs_keep_their_digits_in_float32():
    """An untrained model, one that is sure of blanks, and one that is nearly right."""
    time, width, classes = 3000, 300, 200
    labels = np.random.default_rng(0).integers(1, classes, (3, width))
    scores = normal(time, 3, classes)
    scores[:, 1:, 0] += 12
    scores[np.arange(width) * 10, 2, labels[2]] += 24
    losses, grads = jax.device_get(compiled(scores, labels, np.full(3, time), np.full(3, width)))
    for row in range(3):
        loss, grad = by_recursion(scores[:, row], labels[row])
        np.testing.assert_allclose(losses[row], loss, rtol=1e-6, atol=1e-4)
        np.testing.assert_allclose(grads[:, row], grad, atol=1e-5)


def test_second_derivatives_in_float64():
    scores, direction = (np.float64(normal(TIME, 1, CLASSES, seed=seed)) for seed in (0, 1))
    loss = functools.partial(F.ctc_loss, labels=[[2, 2]], input_lengths=[TIME], label_lengths=[2])
    with jax.enable_x64():
        curved = quick_jit(lambda x, v: jax.jvp(jax.grad(loss), (x,), (v,)))(scores, direction)
        slope, curve = (2 * array[:, 0] for array in jax.device_get(curved))
    before, at, after = (
        by_listing((scores + h * direction)[:, 0], [2, 2])[1] for h in (-1e-5, 0, 1e-5)
    )
    np.testing.assert_allclose(slope, at, atol=1e-14)
    np.testing.assert_allclose(curve, (after - before) / 2e-5, atol=1e-9)


def test_the_mean_with_no_labels_at_all_and_with_infinity_zeroed():
    scores = np.zeros((2, 2, 2), np.float32)
    scores[0, 1, 0] = -np.inf
    mean = quick_jit(functools.partial(F.ctc_loss, zero_infinity=True))
    found = mean(scores, np.zeros((2, 0), np.uint8), np.array([2, 2]), np.array([0, 0]))
    np.testing.assert_allclose(found, np.log(2), rtol=1e-6)


@pytest.mark.parametrize("classes", [3, 200])
def test_a_sharded_or_symbolic_batch(classes):
    def arrays(batch, sharding=lambda *spec: None):
        scores = jax.ShapeDtypeStruct((4, batch, classes), "float32", sharding=sharding(None, "d"))
        shapes = (batch, 2), (batch,), (batch,)
        return scores, *(jax.ShapeDtypeStruct(s, "int32", sharding=sharding("d")) for s in shapes)

    mesh = jax.sharding.AbstractMesh((2,), ("d",), (jax.sharding.AxisType.Explicit,))
    with jax.sharding.use_abstract_mesh(mesh):
        sharded = arrays(6, lambda *spec: jax.NamedSharding(mesh, jax.P(*spec)))
        losses, grads = compiled.trace(*sharded).jaxpr.out_avals
    assert (losses.sharding.spec, grads.sharding.spec) == (jax.P("d"), jax.P(None, "d", None))
    (batch,) = jax.export.symbolic_shape("batch")
    assert jax.eval_shape(compiled, *arrays(batch))[0].shape == (batch,)


def test_mistakes_are_named():
    good = {"log_probs": normal(4, 2, 3), "labels": np.ones((2, 1), int)}
    good |= {"input_lengths": [4, 4], "label_lengths": [1, 1]}
    for change, error, message in [
        ({"log_probs": normal(2, 4, 3)}, ValueError, r"\[time, batch, classes\]"),
        ({"labels": np.ones(2, int)}, ValueError, r"labels \[batch, width\]"),
        ({"labels": np.ones((2, 1))}, TypeError, "labels must hold integers"),
        ({"input_lengths": [4]}, ValueError, r"input_lengths must have shape \(2,\)"),
        ({"blank": 3}, ValueError, "blank must be one of the 3 classes"),
        ({"reduction": "batchmean"}, ValueError, "reduction must be one of"),
    ]:
        with pytest.raises(error, match=message):
            jax.eval_shape(functools.partial(F.ctc_loss, **good | change))
