import collections
import pickle
import tracemalloc
from io import BytesIO

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import paddlejax
from paddlejax import io
from paddlejax.io._array_files import flatten
from tests.support.helpers import ROOT, normal

TABLE = "StructuredToParameterName@@"
PROTOCOLS = [2, 3, 4, 5]


def loads(data, **options):
    return io.load(BytesIO(data), **options)


def split(array, parts):
    slices = {f"w@@.{i}": part for i, part in enumerate(np.array_split(array.ravel(), parts))}
    table = {"w": {"OriginShape": array.shape, "slices": list(slices)}}
    return {**slices, "UnpackBigParamInfor@@": table}


def test_the_shared_samples_match_their_arrays_bit_for_bit(samples):
    paths = sorted(samples.glob("*.pd*"))
    assert len(paths) == 11
    for path in paths:
        arrays = {k: v for k, v in flatten(io.load(path)).items() if isinstance(v, np.ndarray)}
        expected = dict(np.load(path.with_suffix(".npz")))
        assert arrays.keys() == expected.keys()
        for key, array in arrays.items():
            assert array.dtype != np.uint16
            bits = array.view(np.uint16) if array.dtype == jnp.bfloat16 else array
            assert (bits.dtype, bits.shape) == (expected[key].dtype, expected[key].shape)
            assert bits.tobytes() == expected[key].tobytes()


def test_containers_and_other_values_are_kept(samples):
    nested = io.load(samples / "nested.pdobj")
    assert (type(nested["list"]), type(nested["pair"])) == (list, tuple)
    assert (nested["step"], nested["tag"]) == (7, "x")
    scheduler = io.load(samples / "momentum.pdopt")["LR_Scheduler"]
    assert scheduler == {"last_epoch": 3, "last_lr": 0.05}


def test_both_layouts_give_a_name_table_on_request(samples):
    flat = io.load(samples / "model_split.pdparams", keep_name_table=True)[TABLE]
    general = io.load(samples / "checkpoint.pdckpt", keep_name_table=True)["model"][TABLE]
    assert flat == general
    assert flat["bn._mean"] == "batch_norm1d_0.w_1"


@pytest.mark.parametrize(
    ("name", "count", "fortran"),
    [
        ("2020-linear-regression.pdparams", 2, 0),
        ("2023-heat-pinn-nested.pdparams", 100, 0),
        ("2023-laplace2d-adam.pdopt", 80, 0),
        ("2025-chgnet.pdparams", 136, 48),
    ],
)
def test_published_checkpoints_open(name, count, fortran):
    path = ROOT.parent / "shared" / "paddle-files-public" / name
    if not path.is_file():
        pytest.skip("needs ../shared")
    arrays = [v for v in flatten(io.load(path)).values() if isinstance(v, np.ndarray)]
    assert (len(arrays), sum(map(np.isfortran, arrays))) == (count, fortran)
    assert all(np.isfinite(array).all() for array in arrays)


DTYPES = (
    hnp.boolean_dtypes()
    | hnp.integer_dtypes()
    | hnp.unsigned_integer_dtypes(sizes=(8, 32, 64))
    | hnp.floating_dtypes()
    | hnp.complex_number_dtypes()
    | hnp.unicode_string_dtypes(max_len=3)
)


@settings(max_examples=100)
@given(
    hnp.arrays(DTYPES, hnp.array_shapes(min_dims=0, min_side=0, max_side=9)),
    st.sampled_from(PROTOCOLS),
    st.randoms(),
)
def test_any_array_is_read_as_pickle_wrote_it(array, protocol, random):
    array = array.transpose(random.sample(range(array.ndim), array.ndim))
    loaded = loads(pickle.dumps({"a": array}, protocol))["a"]
    assert (loaded.dtype, loaded.shape) == (array.dtype.newbyteorder("="), array.shape)
    assert loaded.tobytes() == array.astype(loaded.dtype).tobytes()
    assert loaded.flags.writeable
    assert loaded.flags.aligned


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(
    SCALARS | st.binary() | st.complex_numbers(allow_nan=False) | st.sets(SCALARS),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(SCALARS, inner),
    max_leaves=8,
)


@settings(max_examples=50)
@given(VALUES, st.sampled_from(PROTOCOLS))
def test_any_plain_value_is_read_as_pickle_wrote_it(value, protocol):
    assert loads(pickle.dumps(value, protocol)) == value


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_long_and_shared_values(protocol):
    array = normal(600, 500)  # Protocol 2 decodes it in several pieces.
    others = ["é" * 3000, b"\xff" * 3000, list(range(3000)), np.float32(0.5), frozenset({(1, 2)})]
    content = collections.OrderedDict(a=array, b=array, others=others, pair=("name", array[0]))
    loaded = loads(pickle.dumps(content, protocol))
    assert loaded["a"] is loaded["b"]
    np.testing.assert_equal(loaded, {**content, "pair": array[0]})


@pytest.mark.parametrize("protocol", [2, 3])
def test_numpy_1_s_spelling_and_split_bfloat16(protocol):
    bits = np.array([[16320], [49152], [0]], np.uint16)
    data = pickle.dumps(split(bits, 2), protocol).replace(b"numpy._core", b"numpy.core")
    loaded = loads(data)
    assert list(loaded) == ["w"]
    assert (loaded["w"].dtype, loaded["w"].tolist()) == (jnp.bfloat16, [[1.5], [-2], [0]])


@pytest.mark.parametrize("count", [2, 400])
def test_python_2_wrote_bytes_as_strings(count):
    array = normal(count)
    data = pickle.dumps({"w": array}, 3)
    size = array.nbytes
    old, new, length = (b"C", b"U", 1) if size < 256 else (b"B", b"T", 4)
    payload = size.to_bytes(length, "little") + array.tobytes()
    assert old + payload in data
    np.testing.assert_array_equal(loads(data.replace(old + payload, new + payload))["w"], array)


def test_the_eval_form_is_data(recorded):
    path = recorded / "raw.pdobj"
    assert b"eval" in path.read_bytes()
    np.testing.assert_equal(paddlejax.load(str(path)), [np.array([[1, 2], [3, 4]])])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("parts", [1, 3])
def test_an_array_is_held_once(tmp_path, protocol, parts):
    array, path = normal(2048, 2048), tmp_path / "large.pdparams"
    path.write_bytes(pickle.dumps(split(array, parts) if parts > 1 else {"w": array}, protocol))
    tracemalloc.start()
    loaded = io.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.4 * array.nbytes
    np.testing.assert_array_equal(loaded["w"], array)
