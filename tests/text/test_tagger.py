import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from numpy.testing import assert_allclose, assert_array_equal

from paddlejax import asp, io, text
from paddlejax.models import Tagger
from paddlejax.nn import LinearChainCRF
from tests.support.compiling import quick_jit
from tests.support.models_and_runs import filled
from tests.text import references
from tests.text.crf_cases import case

ALLOWED = text.allowed_transitions(num_chunk_types=1)


def small_tagger(**options):
    options = {"embedding_dim": 4, "hidden_size": 4, "allowed": ALLOWED} | options
    return filled(lambda: Tagger(9, 3, **options, rngs=nnx.Rngs(0)))


def test_the_layer_forbids_without_storing_an_infinity():
    emissions, transition, labels, mask = case(0)
    crf = LinearChainCRF(3, allowed=ALLOWED)
    io.set_state_dict(crf, {"transition": transition})
    found = quick_jit(
        lambda crf: (crf(emissions, labels, mask=mask), crf.decode(emissions, mask=mask))
    )
    expected = references.answers(emissions, np.where(ALLOWED, transition, -np.inf), labels, mask)
    assert np.isinf(expected.loss).any()
    for ours, theirs in zip(found(crf), (expected.loss, expected.paths), strict=True):
        assert_allclose(ours, theirs, 3e-6)
    assert_array_equal(io.state_dict(crf)["transition"], transition)


@pytest.mark.parametrize("allowed", [ALLOWED[2:], np.where(ALLOWED, 0, -np.inf)])
def test_allowed_must_be_booleans_like_the_transition(allowed):
    with pytest.raises(ValueError, match=r"booleans of shape \(5, 3\)"):
        LinearChainCRF(3, allowed=allowed)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_the_tagger_is_a_crf_over_its_emissions_and_ignores_padding(dtype):
    tagger = small_tagger(padding_idx=0, dropout=0.5, dtype=dtype)
    tagger.eval()
    ids, lengths = np.array([[1, 2, 3, 4], [5, 6, -1, 99], [7, 7, 7, 7]]), np.array([4, 2, 0])
    labels, mask = np.array([[0, 1, 2, 0]] * 3), np.arange(4) < lengths[:, None]

    @quick_jit
    def run(tagger):
        with_absent_feature = np.stack([ids * mask, 0 * ids], -1)
        results = tagger.loss(ids, labels, lengths), tagger.marginals(ids, lengths)
        return tagger(with_absent_feature, lengths), *results, tagger.decode(ids, lengths)

    emissions, *found = run(tagger)
    transition = np.where(ALLOWED, np.float32(tagger.crf.transition[...]), -np.inf)
    expected = references.answers(emissions, transition, labels, mask)
    tolerance = 3e-6 if dtype == jnp.float32 else 2**-8
    for ours, theirs in zip(
        found, (expected.loss, expected.marginals, expected.paths), strict=True
    ):
        assert_allclose(ours, theirs, tolerance, tolerance)


def test_a_mask_hides_tokens_from_the_crf_but_not_from_the_gru():
    ids, labels = np.array([[1, 2, 3, 4], [5, 6, 7, 8]]), np.array([[0, -9, 1, -9], [2, 0, -9, 2]])
    mask, lengths = labels >= 0, np.array([4, 3])

    tagger = small_tagger()

    @quick_jit
    def run(tagger):
        loss = tagger.loss(ids, labels, lengths, mask=mask)
        return (
            tagger(ids, lengths),
            loss,
            tagger(ids, np.array([3, 4])),
            tagger.decode(ids, mask=mask),
        )

    emissions, loss, emissions_to_last, paths = run(tagger)
    transition = np.where(ALLOWED, tagger.crf.transition[...], -np.inf)
    within = mask & (np.arange(4) < lengths[:, None])
    assert_allclose(loss, references.answers(emissions, transition, labels, within).loss, 3e-6)
    assert_array_equal(paths, references.answers(emissions_to_last, transition, labels, mask).paths)


def test_a_mask_of_the_real_tokens_equals_their_lengths():
    tagger, marginals = small_tagger(), quick_jit(Tagger.marginals)
    ids, lengths = np.arange(9).reshape(3, 3), np.array([3, 1, 0])
    mask = np.arange(3) < lengths[:, None]
    assert_array_equal(marginals(tagger, ids, mask=mask), marginals(tagger, ids, lengths))
    assert np.isnan(marginals(tagger, ids, np.array([4, 1, 0]), mask=mask)[0]).all()
    with pytest.raises(ValueError, match=r"mask must have shape \(3, 3\)"):
        tagger.decode(ids, mask=mask[0])


def test_a_tagger_can_be_pruned_and_names_a_bad_shape():
    tagger = small_tagger()
    assert [*asp.prune_model(nnx.state(tagger, nnx.Param))[1]] == ["fc.weight"]
    with pytest.raises(ValueError, match=r"ids must be \[batch, time\]"):
        tagger([1, 2])
