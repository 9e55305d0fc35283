import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from paddlejax import text
from paddlejax.text._chain import make_chain
from paddlejax.text._scaled import scaled_posterior
from tests.support import store
from tests.support.compiling import quick_jit
from tests.support.helpers import run_python
from tests.text import references
from tests.text.crf_cases import SHAPE, case, results

BATCH, TIME, TAGS = SHAPE
LONG, MANY_TAGS = (3, 20_000, 3), (16, 32, 37)
LOWEST = np.finfo(np.float32).min

# Accuracy is tested on the code that users get, at these three shapes. The rest compiles quickly.
everything, quickly = jax.jit(results), quick_jit(results)


@quick_jit
def is_fast(emissions, transition, labels, mask):
    return scaled_posterior(make_chain(emissions, transition, None, mask)[0], labels * mask)[1]


def check(emissions, transition, labels, mask, tolerance=3e-6, run=everything):
    inputs = np.float32(emissions), np.float32(transition), labels, mask
    found, expected = jax.device_get(run(*inputs)), references.answers(*inputs)
    for name, ours, theirs in zip(found._fields, found, expected, strict=True):
        with np.errstate(over="ignore"):
            theirs = np.float32(theirs)
        assert_allclose(ours, theirs, tolerance, tolerance, equal_nan=False, err_msg=name)
    return found


def sometimes(value, array, seed, share=0.25):
    return np.where(np.random.default_rng([seed, 1]).random(array.shape) < share, value, array)


@pytest.mark.parametrize("scale", [0, 1, 10, 30, 100, 1e4, 1e9, 1e30])
@pytest.mark.parametrize("seed", range(3))
def test_scores_of_any_size_equal_enumeration(seed, scale):
    emissions, transition, labels, mask = case(seed)
    with np.errstate(all="ignore"):
        scaled = emissions * np.float32(scale)
    check(scaled, transition * scale, labels, mask, 1e-5)
    check(scaled, transition, labels, mask, 1e-5)


@pytest.mark.parametrize("offset", [100, -120, 800, 1e6, -1e6])
def test_an_offset_on_every_score_changes_nothing(offset):
    emissions, transition, labels, mask = case(0)
    check(emissions + offset, transition, labels, mask)
    check(emissions, transition + offset, labels, mask)


@pytest.mark.parametrize("forbidden", [-np.inf, -1e4, -1e9, -1e30])
@pytest.mark.parametrize("seed", range(6))
def test_hard_constraints_equal_enumeration(seed, forbidden):
    emissions, transition, labels, mask = case(seed)
    transition = sometimes(forbidden, transition, seed)
    check(emissions, transition, labels, mask)
    check(sometimes(forbidden, emissions, seed, 0.4), transition, labels, mask)


@pytest.mark.parametrize("seed", range(4))
def test_huge_scores_that_cancel_or_lead_nowhere_leave_the_small_ones_intact(seed):
    emissions, transition, labels, mask = case(seed)
    for huge, forbidden in [(1e4, -1e4), (1e9, -np.inf), (2.0**30, -(2.0**30))]:
        steps = sometimes(forbidden, transition, seed, 0.4)
        check(sometimes(huge, emissions, seed), steps, labels, mask)


@pytest.mark.parametrize("rows", [slice(0, 1), slice(1, 2), slice(2, None)])
def test_every_start_end_or_step_may_be_forbidden(rows):
    emissions, transition, labels, mask = case(0)
    transition[rows], mask[0, 1:] = -np.inf, False
    check(emissions, transition, labels, mask)


def test_the_lowest_float_forbids_like_minus_infinity():
    emissions, transition, labels, mask = case(0)
    allowed = text.allowed_transitions(num_chunk_types=1)
    emissions[:, 2, 0] = LOWEST
    check(emissions, np.where(allowed, transition, LOWEST), np.full_like(labels, 2), mask)


def test_a_path_that_underflows_from_both_ends_is_still_found():
    emissions, transition = np.zeros(SHAPE), np.zeros((TAGS + 2, TAGS))
    transition[2:] = np.where(np.eye(TAGS), 0, -np.inf)
    emissions[:, :, 1] = [-110, 75, 75, 75, -110]
    inputs = emissions, transition, np.zeros((BATCH, TIME), int), np.ones((BATCH, TIME), bool)
    assert check(*inputs).marginals[0, 2, 1] > 0.98


@pytest.mark.parametrize("forbidden", [-np.inf, -1e4])
def test_ordinary_constraints_stay_fast_and_give_exact_zeros(forbidden):
    emissions, transition, labels, mask = case(0)
    allowed = text.allowed_transitions(num_chunk_types=1)
    emissions[0, 0, 0] = forbidden  # So the second token cannot be I either.
    inputs = emissions, np.where(allowed, transition, np.float32(forbidden)), labels * 0 + 2, mask
    found = check(*inputs)
    assert is_fast(*inputs).all()
    assert not found.marginals[0, :2, 1].any()
    assert not found.transition_gradient[~allowed].any()


def test_ties_go_to_the_lower_tag():
    for seed in range(5):
        emissions, transition, labels, mask = case(seed)
        check(emissions.round(), transition.round(), labels, mask)
        check(emissions.round() + 1000, transition.round(), labels, mask)


def test_a_hole_is_a_token_removed():
    emissions, transition = np.zeros(SHAPE), np.zeros((5, 3))
    emissions[0, :4, :2], emissions[..., 2] = [[1, 0], [0, 5], [0, 2], [1, 1.5]], -np.inf
    transition[2:4, :2] = [[0.5, -1], [0, 1]]
    labels, mask = np.tile([0, 1, 1, 1, -100], (BATCH, 1)), np.tile([1, 0, 1, 1, 0], (BATCH, 1)) > 0
    found = check(emissions, transition, labels, mask)
    assert_allclose(found.loss[0], 1.5935647, 1e-6)
    assert found.paths[0].tolist() == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("value", ["label", -1, np.nan, np.inf])
def test_a_bad_value_spoils_its_own_row_only(value):
    emissions, transition, labels, mask = case(0)
    clean = everything(emissions, transition, labels, mask)
    if value in ("label", -1):
        labels[0, 2] = TAGS if value == "label" else value
    else:
        emissions[0, 2, 1] = value
    found = jax.device_get(everything(emissions, transition, labels, mask))
    assert np.isnan(found.loss[0])
    assert np.isnan(found.emission_gradient[0]).any()
    if value not in ("label", -1):
        assert np.isnan(found.marginals[0]).any()
        assert (found.paths[0] == -1).all()
    for name in ("loss", "emission_gradient", "marginals", "paths"):
        assert_array_equal(getattr(found, name)[1:], np.asarray(getattr(clean, name))[1:])


@pytest.mark.parametrize(
    ("kind", "seed"),
    [("ordinary", 0), ("ordinary", 1), ("confident", 0), ("huge", 0), ("drifting", 0)],
)
def test_long_sequences_equal_float64(kind, seed):
    emissions, transition, labels, mask = case(seed, LONG)
    emissions[~mask], labels = 0, labels * mask
    if kind == "confident":
        emissions += 14 * np.eye(3, dtype=np.float32)[labels]
    elif kind == "huge":
        emissions, transition = 100 * emissions, 100 * transition
    elif kind == "drifting":  # No step changes the tag, and the early leader loses.
        transition[2:], labels = np.where(np.eye(3), 0, -np.inf), labels * 0
        emissions[..., 0] += np.where(np.arange(20_000) < 10_000, 0.5, -0.6)
    inputs = emissions, transition, labels, mask
    found, expected = everything(*inputs), references.answers(*inputs)
    assert is_fast(*inputs).all() == (kind in ("ordinary", "confident"))
    assert_allclose(found.loss, expected.loss, 2e-6, 2e-4)
    assert_allclose(found.marginals, expected.marginals, atol=2e-6)
    assert_allclose(found.emission_gradient, expected.emission_gradient, atol=2e-6)
    # These are differences of counts in the thousands.
    assert_allclose(found.transition_gradient, expected.transition_gradient, 1e-6, 5e-3)
    assert_array_equal(found.paths, expected.paths)


@pytest.mark.parametrize("form", ["scaled", "log space"])
@pytest.mark.parametrize(
    ("shape", "seed", "lead"), [(LONG, 1, 14), (LONG, 2, 22), (MANY_TAGS, 3, 25), (SHAPE, 4, 20)]
)
def test_a_confident_model_s_small_loss_and_gradients_keep_their_digits(shape, seed, lead, form):
    emissions, transition, labels, mask = case(seed, shape)
    emissions[~mask], labels = 0, labels * mask
    emissions += lead * np.eye(shape[2], dtype=np.float32)[labels]
    if form == "log space":  # Start scores that underflow, and emissions that make up for them.
        rows, firsts = np.arange(len(mask)), mask.argmax(1)
        labels[rows, firsts], transition[0, 0] = 0, -200
        emissions[rows, firsts, 0] = 200 + lead
        emissions[rows, firsts, 1:] = 0
    inputs = emissions, transition, labels, mask
    assert (is_fast(*inputs) == (form == "scaled"))[mask.any(1)].all()
    found, expected = everything(*inputs), references.small_answers(*inputs)
    assert_allclose(found.loss, expected.loss, 3e-6)
    assert_allclose(found.marginals, expected.marginals, 1e-5)
    assert_allclose(found.emission_gradient, expected.emission_gradient, 1e-5)
    largest = abs(expected.transition_gradient).max()
    assert_allclose(found.transition_gradient, expected.transition_gradient, 0, 3e-6 * largest)


@pytest.mark.parametrize("gap", [60, 75, 80, 84, 87, 90, 120])
def test_labels_that_underflow_have_the_right_loss(gap):
    emissions, transition, labels, mask = case(0)
    emissions[..., 0] -= gap
    assert is_fast(emissions, transition, labels * 0, mask).all()
    check(emissions, transition, labels * 0, mask)
    emissions, transition, *_ = case(0)
    transition[2, 0] -= gap
    check(emissions, transition, labels * 0, mask)


def test_the_only_allowed_path_has_a_loss_of_exactly_zero():
    emissions, transition, labels, mask = case(0)
    emissions[labels[..., None] != np.arange(TAGS)] = -np.inf
    found = jax.device_get(everything(emissions, transition, labels, mask))
    assert not found.loss.any()
    assert not found.emission_gradient.any()
    assert_allclose(found.transition_gradient, 0, atol=1e-30)


@pytest.mark.parametrize(("tags", "run"), [(37, everything), (90, quickly)], ids=["37", "90"])
def test_many_tags_equal_float64_beside_rows_that_fail(tags, run):
    emissions, transition, labels, mask = case(0, (16, 32, tags))
    transition = sometimes(-np.inf, transition, 0, 0.02)
    emissions[3, mask[3]] *= 100
    emissions[0, 9] = -np.inf
    check(emissions, transition, labels, mask, 1e-5, run)
    emissions[0, 9, 1:] = 0
    emissions[0, 9, 5] = np.nan
    found = jax.device_get(run(emissions, transition, labels, mask))
    assert np.isnan(found.loss[0])
    assert (found.paths[0] == -1).all()


def test_one_tag_and_one_token():
    check(*case(0, (3, 1, 1)), run=quickly)


@quick_jit
def as_paddle(emissions, transition, labels, lengths):
    loss, pullback = jax.vjp(
        lambda *scores: text.linear_chain_crf(*scores, labels, lengths), emissions, transition
    )
    return {
        "loss": loss,
        "gradients": list(pullback(jnp.ones_like(loss))),
        "paths": text.crf_decoding(emissions, transition, lengths),
        "matches": text.crf_decoding(emissions, transition, lengths, labels=labels),
        "viterbi": [
            list(text.viterbi_decode(emissions, transition[2:], lengths, flag))
            for flag in (False, True)
        ],
    }


@pytest.mark.parametrize("recorded", store.load("paddle2_tagging")["crf"])
def test_matches_paddle(recorded):
    expected = {name: value for name, value in recorded.items() if name != "inputs"}
    found = as_paddle(*recorded["inputs"])
    jax.tree.map(lambda ours, theirs: assert_allclose(ours, theirs, 3e-6, 3e-6), found, expected)


def test_empty_rows_bad_lengths_and_rows_without_a_path():
    emissions, transition, labels, _ = store.load("paddle2_tagging")["crf"][1]["inputs"]
    emissions[3, 1], emissions[4, 1, 0], labels[5, 0] = -np.inf, np.nan, 5
    found = jax.device_get(as_paddle(emissions, transition, labels, np.array([0, -1, 13, 2, 2, 2])))
    assert_array_equal(found["loss"], [0, np.nan, np.nan, np.inf, np.nan, np.nan])
    assert_array_equal(found["matches"].T, [[0, -1, -1, -1, -1, -1]] * 12)
    scores, paths = found["viterbi"][1]
    assert_array_equal(scores[:5], [0, np.nan, np.nan, -np.inf, np.nan])
    assert_array_equal(paths[:5].T, [[0, -1, -1, -1, -1]] * 12)


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 0, 3)])
def test_an_empty_batch_or_no_time(shape):
    inputs = np.ones(shape, np.float32), np.ones((5, 3), np.float32)
    found = quickly(*inputs, np.zeros(shape[:2], int), np.ones(shape[:2], bool))
    assert [x.shape for x in found] == [shape[:1], shape, (5, 3), shape, shape[:2]]
    assert not any(x.any() for x in found)
    assert not text.viterbi_decode(inputs[0], inputs[1][2:], np.zeros(shape[0], int))[0].any()


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_16_bit_inputs_are_computed_in_float32(dtype):
    emissions, transition, labels, mask = case(0)
    inputs = (30 * np.where(mask[..., None], emissions, 0)).astype(dtype), transition.astype(dtype)
    found, expected = quickly(*inputs, labels, mask), references.answers(*inputs, labels, mask)
    assert [x.dtype for x in found] == [np.float32, dtype, dtype, np.float32, np.int32]
    assert_allclose(found.loss, expected.loss, 3e-6)
    assert_allclose(found.marginals, expected.marginals, atol=3e-6)
    assert_array_equal(found.paths, expected.paths)


def test_float64_is_kept():
    emissions, transition, labels, mask = case(0)
    for scale in (1, 1000):
        inputs = np.float64(emissions) * scale, np.float64(transition) * scale, labels, mask
        with jax.enable_x64():
            found = quickly(*inputs)
        for ours, theirs in zip(found, references.answers(*inputs), strict=True):
            assert_allclose(ours, theirs, 1e-12, 1e-12)


def test_vmap_over_fast_and_careful_cases():
    cases = [case(0), case(1)]
    cases[1][1][:] *= 1000
    found = quick_jit(jax.vmap(results))(*map(np.stack, zip(*cases, strict=True)))
    for index, inputs in enumerate(cases):
        for ours, theirs in zip(found, references.answers(*inputs), strict=True):
            assert_allclose(np.asarray(ours)[index], theirs, 3e-6, 3e-6)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_second_derivatives_equal_differences_of_enumerated_gradients(mode):
    @quick_jit
    def curvature(scores, direction, labels, mask):
        slope = jax.grad(lambda scores: text.linear_chain_crf(*scores, labels, mask=mask).sum())
        if mode == "forward":
            return jax.jvp(slope, (scores,), (direction,))[1]
        return jax.vjp(slope, scores)[1](direction)[0]

    for seed, forbidden in enumerate([0, -np.inf, -1e4, -np.inf]):
        emissions, transition, labels, mask = case(seed)
        scores = sometimes(forbidden, emissions, seed, 0.3), sometimes(forbidden, transition, seed)
        direction = np.float32(np.sign(case(9)[0]) > 0), case(9)[1]
        ahead, behind = (
            references.answers(
                *(
                    np.float64(x) + step * np.float64(d)
                    for x, d in zip(scores, direction, strict=True)
                ),
                labels,
                mask,
            )
            for step in (1e-4, -1e-4)
        )
        found = curvature(scores, direction, labels, mask)
        for ours, a, b in zip(found, ahead[1:3], behind[1:3], strict=True):
            assert_allclose(ours, (a - b) / 2e-4, 1e-5, 1e-5, equal_nan=False)


def test_marginals_have_a_gradient_under_constraints():
    emissions, transition, labels, mask = case(0)
    transition = np.where(text.allowed_transitions(num_chunk_types=1), transition, -np.inf)
    weights = np.float32(case(9)[0] > 0)
    found = quick_jit(
        jax.grad(lambda e: (text.crf_marginals(e, transition, mask=mask) * weights).sum())
    )
    # The Jacobian is symmetric.
    ahead, behind = (
        references.answers(
            emissions + step * np.float64(weights), transition, labels, mask
        ).marginals
        for step in (1e-4, -1e-4)
    )
    assert_allclose(found(emissions), (ahead - behind) / 2e-4, atol=3e-6)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_every_matmul_asks_for_the_highest_precision(platform):
    lowered = everything.trace(*case(0)).lower(lowering_platforms=(platform,)).as_text()
    matmuls = [line for line in lowered.splitlines() if "dot_general" in line]
    assert matmuls
    assert all("precision = [HIGHEST, HIGHEST]" in line for line in matmuls)


def test_a_batch_split_over_devices():
    run_python(
        """
        import jax, numpy as np
        from jax.sharding import AxisType, NamedSharding, PartitionSpec as P
        from paddlejax import text
        from tests.text import references
        from tests.text.crf_cases import case, results

        jax.config.update("jax_disable_most_optimizations", True)
        everything = jax.jit(results)
        inputs = case(0)
        inputs[0][5] *= np.where(inputs[3][5, :, None], 1000, 1)
        specs, outputs = (P("x"), P(), P("x"), P("x")), references.Answers(*[P("x")] * 5)
        outputs = outputs._replace(transition_gradient=P())
        for kind in (AxisType.Auto, AxisType.Explicit):
            mesh = jax.make_mesh((2,), ("x",), (kind,))
            placed = [jax.device_put(x, NamedSharding(mesh, s)) for x, s in zip(inputs, specs)]
            runs = [everything(*placed)]
            if kind == AxisType.Explicit:
                tags, real = jax.numpy.where(placed[3], placed[2], 0), placed[3]
                assert text.chunk_eval(tags, tags, mask=real, num_chunk_types=1).f1 == 1
                with jax.set_mesh(mesh):
                    by_hand = jax.shard_map(everything, in_specs=specs, out_specs=outputs)
                    runs.append(jax.jit(by_hand)(*placed))
            for found in runs:
                for ours, theirs in zip(found, references.answers(*inputs)):
                    np.testing.assert_allclose(ours, theirs, 3e-6, 3e-6)
        """,
        devices=2,
    )


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"emissions": np.ones((5, 3))}, ValueError, r"emissions\[None\]"),
        ({"transition": np.ones((3, 3))}, ValueError, r"\(5, 3\) for 3 tags"),
        ({"labels": np.ones((8, 4), int)}, ValueError, r"labels must have shape \(8, 5\)"),
        ({"labels": np.ones((8, 5))}, TypeError, "labels must hold integers"),
        ({"lengths": np.ones(8)}, TypeError, "lengths must hold integers"),
        ({"lengths": np.ones((8, 5), bool)}, ValueError, "mask="),
        ({"mask": np.ones(8, bool)}, ValueError, "mask must have shape"),
        ({"lengths": [1] * 8, "mask": np.ones((8, 5), bool)}, ValueError, "not both"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    arguments = dict(zip(("emissions", "transition", "labels"), case(0), strict=False))
    with pytest.raises(error, match=message):
        text.linear_chain_crf(**arguments | change)


def test_viterbi_names_its_own_arguments():
    with pytest.raises(ValueError, match=r"transition must have shape \(3, 3\)"):
        text.viterbi_decode(*case(0)[:2], [1] * 8)
    with pytest.raises(ValueError, match="at least two tags"):
        text.viterbi_decode(np.ones((1, 1, 1)), np.ones((1, 1)), [1])
