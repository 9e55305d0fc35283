"""`save` writes what Paddle wrote, but for the weights that changed."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from paddlejax import inference
from paddlejax.inference import _files
from paddlejax.inference._files import pdiparams
from paddlejax.inference._files.builder import DTYPE_BY_CODE
from paddlejax.inference._program import Value
from tests.support.program_files import PUBLISHED, unpack_recorded


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    unpack_recorded(folder)
    return folder


def contents(folder, pattern="*"):
    return {file.name: file.read_bytes() for file in folder.glob(pattern)}


@pytest.mark.parametrize("name", ["classifier_pir", "classifier_legacy", "branches_pir"])
def test_unchanged_weights_give_paddle_s_bytes(recorded, tmp_path, name):
    """The classifiers hold a float64 buffer, which JAX rounds."""
    inference.save(inference.load(recorded / name), tmp_path)
    assert contents(tmp_path) == contents(recorded, f"{name}.*")


@pytest.mark.skipif(not PUBLISHED.is_dir(), reason="needs ../shared")
@pytest.mark.parametrize("name", ["published/PP-OCRv4_rec", "exported/buffers", "exported/lstm"])
def test_so_do_published_models(tmp_path, name):
    inference.save(inference.load(PUBLISHED.parent / name), tmp_path)
    assert contents(tmp_path) == contents(PUBLISHED.parent / name, "model.*")


def test_a_cut_model_saves_the_whole_program_with_its_own_weights(recorded, tmp_path):
    program, before = _files.read(recorded / "classifier_pir")
    first = next(op for op in program.ops if op.name == "conv2d")
    model = inference.load(recorded / "classifier_pir", outputs=first.results[0].name)
    name = first.operands[1].name
    getattr(model, name).set_value(jnp.full(before[name].shape, 0.5, jnp.bfloat16))
    inference.save(model, tmp_path / "tuned")
    for key, array in _files.read(tmp_path / "tuned")[1].items():
        wanted = np.full_like(before[key], 0.5) if key == name else before[key]
        np.testing.assert_array_equal(array, wanted, strict=True)


@pytest.mark.parametrize(
    ("path", "written"),
    [
        ("new/", "new/classifier_legacy"),
        ("new/v1.2", "new/v1.2"),
        ("a.pdmodel", "a"),
        ("a.pdiparams", "a"),
    ],
)
def test_a_path_is_a_folder_a_prefix_or_a_file(recorded, tmp_path, path, written):
    inference.save(inference.load(recorded / "classifier_legacy"), f"{tmp_path}/{path}")
    files = {str(file) for file in tmp_path.rglob("*") if file.is_file()}
    assert files == {f"{tmp_path}/{written}.{suffix}" for suffix in ("pdmodel", "pdiparams")}


def test_another_model_of_the_same_format_is_replaced(recorded, tmp_path):
    for name, parameters in (("classifier_pir", 9), ("branches_pir", 0), ("classifier_pir", 9)):
        inference.save(inference.load(recorded / name), tmp_path / "model")
        assert len(_files.read(tmp_path)[1]) == parameters


def test_a_refused_or_failed_save_leaves_the_old_model(recorded, tmp_path, monkeypatch):
    inference.save(inference.load(recorded / "classifier_pir"), tmp_path / "model")
    inference.save(inference.load(recorded / "old_ops_legacy"), tmp_path / "other")
    old, model = contents(tmp_path), inference.load(recorded / "classifier_legacy")
    with pytest.raises(ValueError, match=r"must end in \.pdmodel"):
        inference.save(model, tmp_path / "model.json")
    with pytest.raises(FileExistsError, match="another program, which would lose its weights"):
        inference.save(model, tmp_path / "model")

    def fill_the_disk(file, arrays):
        file.write(b"part")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(pdiparams, "write", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            inference.save(model, tmp_path / "other")
    getattr(model, "linear_0.w_0").set_value(np.zeros((3, 8), np.float32))
    with pytest.raises(ValueError, match=r"'linear_0.w_0' is float32\[3, 8\], where"):
        inference.save(model, tmp_path / "other")
    assert contents(tmp_path) == old


@given(
    st.lists(
        st.tuples(
            st.sampled_from(list(DTYPE_BY_CODE.values())),
            arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=200),
        ),
        max_size=4,
    )
)
def test_tensors_of_any_type_come_back_bit_for_bit(tmp_path_factory, types):
    rng = np.random.default_rng(0)
    tensors = [rng.normal(0, 30, shape[::-1]).T.astype(dtype) for dtype, shape in types]
    with (tmp_path_factory.getbasetemp() / "tensors").open("w+b") as file:
        pdiparams.write(file, tensors)
        found = pdiparams.read(file, [Value(str(i), *pair) for i, pair in enumerate(types)])
    assert [array.tobytes() for array in found.values()] == [array.tobytes() for array in tensors]
