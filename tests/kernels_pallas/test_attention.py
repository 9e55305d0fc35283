"""Attention on every back end, against dense float64 matrices."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kernels_pallas import attention, masked_softmax
from kernels_pallas._attention import xla
from tests.support.attention_cases import FEATURES, case_of, errors, random_case
from tests.support.compiling import quick_jit
from tests.support.helpers import normal

TOLERANCES = {"float32": 2e-5, "bfloat16": 4 * 2**-8, "float16": 4 * 2**-11}
NATIVE = {"cpu": "cpu", "mosaic_gpu": "gpu", "cudnn": "gpu", "mosaic_tpu": "tpu"}
BACK_ENDS = ["xla", *NATIVE]


@pytest.fixture(autouse=True, scope="module")
def _small_blocks():
    """So that short cases have many, some of them hidden."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(xla, "_SIDES", (32,))
        patch.setattr(xla, "_WIDEST", 64)
        xla.with_log_sum_exp.clear_cache()
        yield
    jax.clear_caches()


def on(back_end):
    """Options that run it on its own hardware if that is present, and else interpreted."""
    if back_end == "xla" or NATIVE[back_end] == jax.default_backend():
        return {"implementation": back_end}
    if jax.default_backend() != "cpu":
        pytest.skip("Other platforms' kernels are interpreted on machines with a CPU only")
    if back_end == "mosaic_gpu" and jax.__version_info__ < (0, 12):
        pytest.skip("Interpreting it needs jax 0.12")
    return {"implementation": back_end, "interpret": True}


def dtype_on(back_end):
    return "bfloat16" if NATIVE.get(back_end) == "gpu" else "float32"


def check(case, back_end):
    found = case.run(quick_jit, **on(back_end))
    assert {x.dtype for x in found.values()} == {case.cotangent.dtype}
    for name, error in errors(found, case.expected()).items():
        assert error < TOLERANCES[case.cotangent.dtype.name], name


def lengths(seed, most):
    return np.random.default_rng(seed + 1000).integers(1, most, 2).tolist()


@pytest.mark.parametrize("seed", range(len(FEATURES)))
@pytest.mark.parametrize("back_end", ["xla", "cpu"])
def test_random_masks(back_end, seed):
    sizes = lengths(seed, 100 if back_end == "xla" else 300)
    check(random_case(seed, *sizes, widths=(1, 7, 16, 40)), back_end)


@pytest.mark.parametrize("seed", [2, 3, 8, 9])
def test_random_masks_in_mosaic_gpu(seed):
    dtype = "float16" if seed % 2 else "bfloat16"
    check(
        random_case(seed, *lengths(seed, 300), widths=(16, 72), dtype=dtype, most=1), "mosaic_gpu"
    )


@pytest.mark.parametrize(
    ("sizes", "features"),
    [
        ((1, 128, 700, 1, 1, 64, 64), {"causal"}),  # The ring of buffers goes round.
        ((1, 100, 130, 4, 2, 8, 8), {"hidden_rows", "bias"}),
    ],
)
def test_long_and_grouped_keys_in_mosaic_gpu(sizes, features):
    check(case_of(sizes, features, dtype="bfloat16"), "mosaic_gpu")


@pytest.mark.parametrize("seed", range(5))
def test_random_masks_in_splash(seed):
    features = "causal", "window", "lengths", "padding", "segments", "top_left"
    check(random_case(seed, *lengths(seed, 400), features=features, most=2), "mosaic_tpu")


@pytest.mark.parametrize("features", [{"lengths"}, {"causal", "top_left", "lengths"}, {"causal"}])
def test_the_masks_of_cudnn(features):
    case = case_of(
        (4, 70, 50 if "lengths" in features else 70, 4, 2, 16, 16), features, 0, "float16"
    )
    if "lengths" in features:
        case.traced["key_lengths"][:2] = 0, 1
    else:
        case.fixed["window"] = 9, 0
    check(case, "cudnn")


@pytest.mark.parametrize("seed", range(len(FEATURES)))
def test_a_few_queries_against_a_long_cache(seed):
    case = random_case(seed, 1 + seed % 2, 100 + 90 * seed, widths=(7, 64))
    call = functools.partial(attention, **case.fixed, **on("cpu"))
    found = quick_jit(lambda arrays: call(**arrays))(case.arrays | case.traced)
    assert errors({"out": found}, {"out": case.expected()["out"]})["out"] < 2e-6


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_what_is_hidden_stays_hidden_and_an_empty_row_gives_zeros(back_end):
    """The first example has no keys, and the second's last 20 queries see a key that is NaN."""
    case = case_of((2, 70, 70, 1, 1, 8, 8), {"causal"}, dtype=dtype_on(back_end))
    case.traced["key_lengths"] = np.array([0, 60])
    expected, (query, key, value) = case.expected(), case.arrays.values()
    query[0] = key[0] = case.cotangent[0] = key[1, 60:] = value[1, 50, 0, 3] = np.nan
    value[0] = value[1, 60:] = np.inf
    found = case.run(quick_jit, **on(back_end))
    for name in ("out", "query"):
        assert np.isnan(np.float32(found[name][1, 50:])).any(-1).all()
        clean = [{name: x[name][1, :50]} for x in (found, expected)]
        assert errors(*clean)[name] < TOLERANCES[dtype_on(back_end)]
    assert not any(np.float32(x[0]).any() for x in found.values())
    assert not np.float32([found["key"][1, 60:], found["value"][1, 60:]]).any()


@pytest.mark.parametrize("back_end", ["xla", "cpu", "mosaic_gpu", "mosaic_tpu"])
def test_a_nan_stays_in_its_own_document(back_end):
    case = case_of((1, 40, 40, 1, 1, 8, 8), set(), dtype=dtype_on(back_end))
    case.traced["segment_ids"] = (np.arange(40)[None] // 20,) * 2
    expected = case.expected()
    case.arrays["key"][0, 30] = np.nan
    found = case.run(quick_jit, **on(back_end))
    assert np.isnan(np.float32(found["out"][0, 20:])).all()
    first = [{name: x[0, :20] for name, x in answers.items()} for answers in (found, expected)]
    assert np.max([*errors(*first).values()]) < TOLERANCES[dtype_on(back_end)]


def test_a_hidden_nan_stays_out_of_one_query():
    query, key = normal(1, 1, 2, 8), normal(1, 9, 1, 8, seed=1)
    call = jax.jit(lambda key: attention(query, key, key, mask=np.arange(9) != 4))
    np.testing.assert_array_equal(call(np.where(key == key[:, 4], np.nan, key)), call(key))
    assert np.isnan(call(np.where(key == key[:, 5], np.nan, key))).all()


@pytest.mark.parametrize("back_end", ["xla", "cpu", "mosaic_gpu"])
def test_a_row_of_the_lowest_bias_is_uniform_in_both_passes(back_end):
    """Masks from transformers are of this kind."""
    case = case_of((1, 40, 40, 1, 1, 8, 8), set(), dtype=dtype_on(back_end))
    case.traced["mask"] = np.where(np.arange(40)[:, None] < 9, np.finfo("f4").min, np.float32(0))
    check(case, back_end)


def dense(query, key, value, mask, scale):
    seen = np.tri(query.shape[1], key.shape[1], key.shape[1] - query.shape[1], bool)
    scores = scale * jnp.einsum("bqhd,bkd->bhqk", query, key[:, :, 0]) + mask
    return jnp.einsum("bhqk,bkd->bqhd", jax.nn.softmax(scores, where=seen), value[:, :, 0])


def fused(query, key, value, mask, scale):
    return attention(query, key, value, mask=mask, scale=scale, is_causal=True)


def loss_of(function):
    return lambda operands: jnp.sin(function(*operands)).sum()


def twice(x):
    return jax.tree.map(lambda leaf: jnp.stack([leaf, leaf / 2]), x)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x: jax.jvp(loss_of(f), (x,), (x,)),
        lambda f, x: jax.jvp(jax.grad(loss_of(f)), (x,), (x,)),
        lambda f, x: jax.grad(lambda x: jnp.square(jax.grad(loss_of(f))(x)[1]).sum())(x),
        lambda f, x: jax.vmap(jax.grad(jax.checkpoint(loss_of(f))))(twice(x)),
        lambda f, x: jax.grad(lambda k: jax.vmap(lambda q: f(q, k, *x[2:]))(twice(x[0])).std())(
            x[1]
        ),
    ],
    ids=["jvp", "jvp of grad", "grad of grad", "vmap of grad", "grad of vmap"],
)
def test_every_derivative_is_that_of_dense_attention(transform):
    keys = [normal(1, 40, 1, 4, seed=seed) for seed in (1, 2)]
    operands = normal(1, 36, 2, 4), *keys, normal(2, 1, 40), np.float32(-0.7)
    found, expected = (quick_jit(functools.partial(transform, f))(operands) for f in (fused, dense))
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


def test_float64_is_kept():
    with jax.enable_x64():
        case = case_of((1, 40, 50, 2, 1, 4, 4), {"causal", "bias", "dropout"}, dtype="float64")
        assert np.max([*errors(case.run(quick_jit), case.expected()).values()]) < 1e-13


def test_dropout_is_unbiased_and_independent():
    zeros, value = np.zeros((2, 128, 2, 1), "f4"), np.eye(128, dtype="f4")[:, None].repeat(2, 1)
    drop = jax.jit(lambda rate, key: attention(zeros, zeros, value, dropout=rate, dropout_key=key))
    weights = 128 * np.asarray(drop(0.25, jax.random.key(0)))
    np.testing.assert_allclose(np.unique(weights.round(5)), [0, 4 / 3], atol=1e-5)
    assert abs(weights.mean() - 1) < 0.01
    others = [np.roll(weights, 1, axis) for axis in range(4)] + [drop(0.25, jax.random.key(1))]
    assert all(abs(np.corrcoef(weights.ravel(), np.ravel(x))[0, 1]) < 0.02 for x in others)
    assert not drop(1.0, jax.random.key(0)).any()
    assert np.isnan(drop(1.5, jax.random.key(0))).all()


def test_batch_axes_broadcast_and_may_be_absent():
    query, key, ends = normal(2, 3, 5, 2, 4), normal(3, 6, 2, 4, seed=1), np.array([[2], [6]])
    call = jax.jit(lambda query, key, ends: attention(query, key, key, key_lengths=ends))
    np.testing.assert_allclose(call(query, key, ends)[0, 1], call(query[0, 1], key[1], 2), 1e-5)


def test_a_length_out_of_range_gives_nan():
    x = normal(3, 4, 1, 2)
    out = jax.jit(lambda ends: attention(x, x, x, key_lengths=ends))(np.array([-1, 4, 5]))
    assert np.isnan(out).all((1, 2, 3)).tolist() == [True, False, True]


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 3, 3), (2, 0, 3), (2, 3, 0)])
def test_empty_arrays_give_zeros(batch, queries, keys):
    query, key = normal(batch, queries, 2, 4), normal(batch, keys, 1, 4)
    out = jax.jit(lambda q, k: attention(q, k, k, is_causal=True, key_lengths=0))(query, key)
    np.testing.assert_array_equal(out, np.zeros_like(query), strict=True)


@pytest.mark.parametrize("shape", ["b, 40, 2, 4", "2, n, 2, 4"])
def test_it_exports_for_any_batch_or_length(shape):
    function, x = jax.jit(lambda x: attention(x, x, x, is_causal=True)), normal(2, 40, 2, 4)
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), x.dtype)
    np.testing.assert_allclose(jax.export.export(function)(spec).call(x), function(x), atol=1e-5)


X = np.zeros((2, 3, 4, 8), np.float32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query": X[0, 0]}, r"must be \[batch, length, heads, width\]"),
        ({"query": X.astype(int)}, "query must be floating point"),
        ({"key": X[..., :4]}, "same width"),
        ({"value": X[:, :2]}, "same length and heads"),
        ({"query": X[:, :, :3]}, "heads must divide"),
        ({"query": np.zeros((3, 3, 4, 8))}, "same batch"),
        ({"mask": np.ones((2, 3))}, r"must broadcast to \[batch, heads, queries, keys\]"),
        ({"scale": np.ones(2)}, "one real number"),
        ({"key_lengths": np.ones(3, int)}, r"key_lengths must be \[batch\]"),
        ({"key_lengths": np.ones(2)}, "key_lengths must be integers"),
        ({"query": X[:, :2], "segment_ids": np.ones((2, 3), int)}, "must be a tuple"),
        ({"segment_ids": np.ones((2, 4), int)}, r"segment_ids must be \[batch, queries\]"),
        ({"hidden_rows": np.ones((2, 1, 3, 3), int)}, "1, 2 or 4"),
        ({"window": (-1, 0)}, "window must be"),
        ({"dropout": 1.5}, "from 0 to 1"),
        ({"dropout": 0.1}, "needs dropout_key"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        attention(**{"query": X, "key": X, "value": X} | options)


@pytest.mark.parametrize(
    ("back_end", "options", "reason"),
    [
        ("cudnn", {"is_causal": True, "query_offset": 1}, "query_offset of 0"),
        ("cudnn", {"window": (1, None)}, "window only if causal"),
        ("cudnn", {"segment_ids": np.ones((2, 3), int)}, "takes no mask, segment_ids"),
        ("mosaic_tpu", {"mask": np.ones(3)}, "no float mask"),
        ("mosaic_tpu", {"mask": np.ones((3, 3), bool)}, "same for all heads and queries"),
        ("mosaic_tpu", {"is_causal": True, "query_offset": np.ones(2, int)}, "Python integer"),
        ("mosaic_tpu", {"is_causal": True, "query_offset": -3}, "some query to see a key"),
    ],
)
def test_a_borrowed_back_end_declines_what_it_would_get_wrong(back_end, options, reason):
    with pytest.raises(NotImplementedError, match=f"{reason}.*implementation='xla'"):
        attention(*[X.astype(jnp.bfloat16)] * 3, **options, implementation=back_end, interpret=True)


def test_cudnn_has_attention_only():
    with pytest.raises(NotImplementedError, match="attention only"):
        masked_softmax(X, None, implementation="cudnn")
