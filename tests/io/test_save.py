import enum
import pickle
import pickletools
import stat
from io import BytesIO

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import paddlejax
from paddlejax import io, nn
from tests.io.test_load import SCALARS, TABLE, loads
from tests.support.round_trip import DTYPES, arrays


def dumps(value):
    file = BytesIO()
    io.save(value, file)
    return file.getvalue()


def test_a_state_dict_has_paddle_s_flat_layout():
    state = arrays() | {"half": jnp.array([[1.5], [-2]], jnp.bfloat16), "big": np.ones(2, ">f4")}
    raw = pickle.loads(dumps({**state, TABLE: {"half": "linear_0.w_0", "gone": "linear_1.w_0"}}))
    assert raw.pop(TABLE) == {key: key for key in state} | {"half": "linear_0.w_0"}
    expected = state | {"half": np.array([[16320], [49152]], np.uint16), "big": np.ones(2, "f4")}
    for key, array in expected.items():
        np.testing.assert_array_equal(raw[key], array, strict=True)


def test_anything_else_has_paddle_s_general_layout():
    raw = pickle.loads(dumps({"model": {"w": np.ones(1), TABLE: {"w": "w_0"}}, "epoch": 3}))
    np.testing.assert_equal(raw, {"model": {"w": ("w_0", np.ones(1))}, "epoch": 3})


def test_only_globals_that_numpy_1_has_are_named():
    data = dumps([np.ones(1), np.float32(1)])
    assert {name for opcode, name, _ in pickletools.genops(data) if "GLOBAL" in opcode.name} == {
        "numpy dtype",
        "numpy ndarray",
        "numpy.core.multiarray _reconstruct",
        "numpy.core.multiarray scalar",
    }


ARRAYS = hnp.arrays(st.sampled_from(DTYPES), hnp.array_shapes(min_dims=0, min_side=0))


@given(
    st.recursive(
        SCALARS | ARRAYS,
        lambda inner: (
            st.lists(inner) | st.tuples(st.text(), inner) | st.dictionaries(SCALARS, inner)
        ),
        max_leaves=8,
    )
)
def test_what_is_saved_comes_back(value):
    np.testing.assert_equal(loads(dumps(value)), value)


def test_the_shared_samples_survive_with_their_names(samples):
    for path in samples.glob("*.pd*"):
        content = io.load(path, keep_name_table=True)
        np.testing.assert_equal(loads(dumps(content)), io.load(path))
        if path.name != "nested.pdobj":  # Its bare array gains a name.
            np.testing.assert_equal(loads(dumps(content), keep_name_table=True), content)


def test_subclasses_and_variables_become_plain():
    kind = enum.StrEnum("Kind", ["small"]).small
    loaded = loads(dumps([kind, enum.IntEnum("Size", ["one"]).one, nnx.Param(jnp.ones(1))]))
    assert [type(value) for value in loaded] == [str, int, np.ndarray]
    assert loaded[0] == "small"


def test_the_deepest_object_that_is_saved_also_loads():
    value = np.ones(1)
    for _ in range(96):
        value = [value]
    assert dumps(loads(dumps(value))) == dumps(value)
    with pytest.raises(ValueError, match="96 levels"):
        dumps([value])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.ones(1, np.uint16), "read back as bfloat16"),
        (np.ones(1, np.uint32), "dtype uint32"),
        (jax.random.key(0), "dtype key"),
        (np.array([None]), "dtype object"),
        (b"bytes", "is a bytes"),
        (nn.ReLU(), "state_dict"),
    ],
)
def test_a_failed_save_names_the_entry_and_leaves_the_old_file(tmp_path, value, message):
    path = tmp_path / "model.pdparams"
    path.write_bytes(b"old")
    with pytest.raises((TypeError, ValueError), match=f"odd.*{message}"):
        io.save({"fine": np.ones(9999), "odd": value}, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_folders_are_made_and_links_and_permissions_kept(tmp_path):
    path, link = tmp_path / "new" / "model.pdparams", tmp_path / "latest.pdparams"
    paddlejax.save(1, str(path))
    path.chmod(0o640)
    link.symlink_to(path)
    io.save(2, link)
    assert (io.load(path), stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == (2, 0o640, True)


def test_swapped_arguments_say_so():
    with pytest.raises(TypeError, match="then a path"):
        io.save("model.pdparams", {})


@pytest.mark.parametrize(
    "value",
    [
        np.longdouble(1),
        np.timedelta64(3, "s"),
        2**2100,
        np.ones((1,) * 33),
        {"UnpackBigParamInfor@@": np.ones(2)},
        [np.ones((), np.float32)] * 60,
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_load_would_refuse_leaves_the_old_file(value, tmp_path, monkeypatch):
    monkeypatch.setattr("paddlejax.io._paddle.pickle_tree._MAX_CONTAINERS", 500)
    io.save({"step": 1}, path := tmp_path / "ck.pdparams")
    with pytest.raises(ValueError, match="Nothing was saved, because load would say"):
        io.save({"step": 2, "value": value}, path)
    assert io.load(path) == {"step": 1}
    assert list(tmp_path.iterdir()) == [path]


@given(
    st.recursive(
        st.integers(-(2**2100), 2**2100) | hnp.scalar_dtypes().flatmap(hnp.from_dtype),
        lambda items: (
            st.lists(items)
            | st.dictionaries(st.sampled_from(["a", "UnpackBigParamInfor@@"]), items)
        ),
    )
)
def test_whatever_is_written_loads(value):
    file = BytesIO()
    try:
        io.save(value, file)
    except (TypeError, ValueError):
        assert file.getvalue() == b""
    else:
        assert type(io.load(BytesIO(file.getvalue()))) is type(value)
