import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from paddlejax import text
from tests.support import store
from tests.support.helpers import run_python
from tests.text import references

RECORDED = store.load("paddle2_tagging")["chunks"]
INFERENCE, LABELS, LENGTHS = RECORDED["IOB"]["inputs"]
SCHEMES = ["IOB", "IOBES", "IOE", "plain"]


def evaluate(*arrays, **options):
    return jax.device_get(text.chunk_eval(*arrays, **{"num_chunk_types": 3, **options}))


def counts(scores):
    return [scores.num_infer_chunks, scores.num_label_chunks, scores.num_correct_chunks]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_matches_paddle_and_seqeval(scheme):
    recorded = RECORDED[scheme]
    for name, strict in [("seqeval", False), ("seqeval_strict", True)]:
        found = evaluate(*recorded["inputs"], chunk_scheme=scheme, strict=strict, by_type=True)
        assert_array_equal(counts(found), recorded[name])
    for name, excluded in [("paddle", []), ("paddle_without_type_1", [1])]:
        options = {"chunk_scheme": scheme, "excluded_chunk_types": excluded, "by_type": True}
        assert_allclose([*evaluate(*recorded["inputs"], **options).total()], recorded[name], 1e-6)


def test_holes_are_skipped_and_padding_may_hold_anything():
    random = np.random.default_rng(0)
    mask = random.permuted(np.arange(24) < LENGTHS[:, None], axis=1)
    spread = random.integers(-(2**31), 2**31, (2, *mask.shape))
    spread[:, mask] = np.stack([INFERENCE, LABELS])[:, np.arange(24) < LENGTHS[:, None]]
    found = evaluate(*spread, mask=mask, strict=True)
    assert_array_equal(counts(found), np.sum(RECORDED["IOB"]["seqeval_strict"], 1))


def test_batches_add_up():
    parts = [
        evaluate(INFERENCE, LABELS, LENGTHS * (np.arange(60) % 3 == part), by_type=True)
        for part in range(3)
    ]
    assert_array_equal(counts(sum(parts)), RECORDED["IOB"]["seqeval"])
    with pytest.raises(ValueError, match="by_type"):
        parts[0] + parts[1].total()


def test_devices_add_up():
    def on_one_device(*arrays):
        return jax.lax.psum(text.chunk_eval(*arrays, num_chunk_types=3), "devices")

    shards = [x.reshape(4, 15, *x.shape[1:]) for x in (INFERENCE, LABELS, LENGTHS)]
    found = jax.jit(jax.vmap(on_one_device, axis_name="devices", out_axes=None))(*shards)
    assert_allclose([*found], RECORDED["IOB"]["paddle"], 1e-6)


def test_nothing_to_count_scores_zero():
    assert not np.any([*evaluate(INFERENCE, LABELS, LENGTHS * 0, by_type=True)])


@pytest.mark.parametrize(("which", "value"), [(0, -1), (1, 7), (2, 25), (2, -1)])
def test_a_bad_value_is_not_lost_in_a_sum(which, value):
    arrays = [x.copy() for x in (INFERENCE, LABELS, LENGTHS)]
    arrays[which][LENGTHS.argmax()] = value
    total = evaluate(*arrays, by_type=True) + evaluate(INFERENCE, LABELS, LENGTHS, by_type=True)
    assert_array_equal([*total.total()], [np.nan] * 3 + [-1] * 3)
    assert total.num_invalid_rows == 1


def test_the_report():
    scores = text.ChunkScores(*np.array([[4, 0], [2, 3], [1, 0]]), np.array(0))
    assert [line.split() for line in scores.report(["PER", "LOC"]).splitlines()] == [
        ["type", "precision", "recall", "f1", "predicted", "labelled", "correct"],
        ["PER", "25.00", "50.00", "33.33", "4", "2", "1"],
        ["LOC", "0.00", "0.00", "0.00", "0", "3", "0"],
        ["all", "25.00", "20.00", "22.22", "4", "5", "1"],
    ]
    with pytest.raises(ValueError, match="1 names"):
        scores.report(["PER"])
    with pytest.raises(ValueError, match="by_type=True"):
        scores.total().report()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_chunk_types": 0}, "num_chunk_types"),
        ({"chunk_scheme": "BIO"}, "'IOB'"),
        ({"excluded_chunk_types": [3]}, "from 0 to 2"),
        ({"excluded_chunk_types": 1}, "must list"),
        ({"mask": LENGTHS}, "mask must have shape"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(INFERENCE, LABELS, **options)


@pytest.mark.parametrize("scheme", ["IOB", "IOE", "IOBES"])
def test_exactly_the_well_formed_paths_are_allowed(scheme):
    ordered = text.chunk_tags(["x", "y"], scheme)
    assert_array_equal(
        text.allowed_transitions(ordered, scheme),
        text.allowed_transitions(num_chunk_types=2, chunk_scheme=scheme),
    )
    names = np.random.default_rng(0).permutation(ordered).tolist()
    allowed = text.allowed_transitions(names, scheme)
    for time in range(1, 5):
        for path in itertools.product(range(len(names)), repeat=time):
            is_allowed = allowed[[0, *(tag + 2 for tag in path[:-1]), 1], [*path, path[-1]]].all()
            assert is_allowed == references.is_well_formed([names[i] for i in path], scheme)


def test_plain_tags_may_come_in_any_order():
    assert text.chunk_tags(["NOUN", "VERB"], "plain") == ["NOUN", "VERB", "O"]
    assert_array_equal(text.allowed_transitions(["NOUN", "VERB"], "plain"), np.ones((4, 2)))


@pytest.mark.parametrize(
    ("tags", "error", "message"),
    [
        (["O", "S-PER"], ValueError, "got 'S-PER'. Check chunk_scheme"),
        (["O", "B-PER", "O"], ValueError, "'O' more than once"),
        ("B-PER", TypeError, "list of names"),
        (3, TypeError, "list of names"),
        ({"O": 1, "B-PER": 0}, TypeError, "list of names"),
        (None, ValueError, "num_chunk_types"),
    ],
)
def test_bad_tags_are_named(tags, error, message):
    with pytest.raises(error, match=message):
        text.allowed_transitions(tags)


def test_sharded_and_host_arrays_mix_on_an_explicit_mesh():
    run_python(
        """
        import jax, numpy as np
        from paddlejax import text

        jax.config.update("jax_disable_most_optimizations", True)
        mesh = jax.make_mesh((2,), ("data",), (jax.sharding.AxisType.Explicit,))
        host = np.array([[0, 1, 2, 0], [0, 2, 0, 1]]), np.array([[0, 1, 2, 0], [2, 2, 0, 1]])
        host += (np.array([4, 3]),)
        split = jax.device_put(host, jax.NamedSharding(mesh, jax.P("data")))

        def check(*arrays):
            scores = text.chunk_eval(*arrays, num_chunk_types=1, by_type=True)
            assert [count.tolist() for count in jax.tree.leaves(scores)] == [[4], [3], [3], 0]
            assert scores.num_correct_chunks.is_fully_replicated

        with jax.set_mesh(mesh):
            check(host[0], split[1], host[2])
            check(*split)
        """,
        devices=2,
    )


@pytest.mark.parametrize("by_type", [False, True])
def test_memory_follows_the_tokens_and_not_the_types(by_type):
    tags = jax.ShapeDtypeStruct((100, 512), "int32")
    scores = jax.jit(lambda a, b: text.chunk_eval(a, b, num_chunk_types=1000, by_type=by_type))
    assert scores.lower(tags, tags).compile().memory_analysis().temp_size_in_bytes < 200 * tags.size


def test_the_m_of_bmes_is_an_i():
    bmes, bies = (["O", *(f"{role}-LOC" for role in roles)] for roles in ("BMES", "BIES"))
    found, expected = (text.allowed_transitions(tags, "IOBES") for tags in (bmes, bies))
    assert found.tolist() == expected.tolist()
