import itertools

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from paddlejax import io
from tests.cli.commands import refusal, run
from tests.support.helpers import normal

SPARSE = np.float32([[1, 0, 2, 0], [0, 3, 4, 0], [5, 0, 6, 0], [0, 7, 8, 0]])
STATE = {
    "file": normal(3, 2).T,
    "größe/\t": np.array([1.5, -2], jnp.bfloat16),
    "scalar": np.array(3),
    "empty": np.zeros((0, 2), np.float16),
    "flags": np.array([True, False]),
}


def table(path, *options):
    status, out, _ = run("inspect", path, *options)
    assert status == 0
    return [" ".join(line.split()) for line in out.splitlines()]


def test_inspect_lists_shapes_types_density_and_pattern(tmp_path):
    model = {"fc": SPARSE.T, "torch": SPARSE, "conv": SPARSE[..., None, None], "dense": SPARSE + 1}
    io.save({"model": model, "b\x1b": STATE["größe/\t"], "epoch": 3}, tmp_path / "m")
    assert table(tmp_path / "m") == [
        "name shape dtype density n:m",
        "model/fc [4, 4] float32 0.500 2:4",
        "model/torch [4, 4] float32 0.500 no, but on axis 1",
        "model/conv [4, 4, 1, 1] float32 0.500 2:4",
        "model/dense [4, 4] float32 1.000 no",
        r"b\x1b [2] bfloat16 1.000 -",
        "epoch = 3",
        "",
        "Arrays: 5. Values: 66. Bytes: 260.",
    ]
    assert table(tmp_path / "m", "--sparsity", "1:4")[1].endswith("0.500 no")


@pytest.mark.parametrize("order", [("safetensors", "npz"), ("npz", "safetensors", "pdparams")])
def test_convert_loses_no_bit_on_any_route(tmp_path, order):
    paths = [
        tmp_path / f"{i}.{suffix}" for i, suffix in enumerate(["pdparams", *order, "pdparams"])
    ]
    io.save(STATE, paths[0])
    for source, target in itertools.pairwise(paths):
        status, out, err = run("convert", source, target)
        assert (status, out) == (0, f"Wrote 5 arrays to {target}\n")
        assert ("bits of bfloat16" in err) == (source.suffix == ".npz")
        assert sorted(table(target)) == sorted(table(source))
    for key, array in io.load(paths[-1]).items():
        np.testing.assert_array_equal(array, STATE[key], strict=True)
    assert len({path.stat().st_mode for path in paths}) == 1


def test_other_libraries_read_what_convert_writes_and_the_reverse(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", f=STATE["file"].astype(">f4"), b=STATE["größe/\t"])
    run("convert", tmp_path / "a.npz", tmp_path / "b.safetensors")
    run("convert", tmp_path / "b.safetensors", tmp_path / "c.NPZ")
    loaded = safetensors.numpy.load_file(tmp_path / "b.safetensors")
    np.testing.assert_equal(loaded, {"f": STATE["file"], "b": STATE["größe/\t"]})
    np.testing.assert_equal(dict(np.load(tmp_path / "c.NPZ")), {**loaded, "b": [16320, 49152]})


def test_inspect_takes_arrays_that_hold_no_numbers(tmp_path):
    np.savez(tmp_path / "a.npz", text=np.full((4, 4), ""), rows=np.zeros((4, 4), "i4, f4"))
    assert [row[-7:] for row in table(tmp_path / "a.npz")[1:3]] == ["0.000 -"] * 2


def test_a_runs_folder_stands_for_its_model(tmp_path):
    np.savez(tmp_path / "a.npz", w=SPARSE)
    assert run("convert", tmp_path / "a.npz", tmp_path / "model.safetensors")[0] == 0
    assert table(tmp_path) == table(tmp_path / "a.npz")
    assert run("convert", tmp_path, tmp_path / "b.npz")[0] == 0
    np.testing.assert_array_equal(np.load(tmp_path / "b.npz")["w"], SPARSE)


def test_convert_says_what_it_leaves_out(tmp_path):
    io.save({"model": {"w": np.ones(1)}, "epoch": 3}, tmp_path / "run")
    assert "left out: epoch" in run("convert", tmp_path / "run", tmp_path / "run.npz")[2]
    assert np.load(tmp_path / "run.npz").files == ["model/w"]


def test_mistakes_get_one_message_and_harm_nothing(tmp_path):
    good, bad, target = (tmp_path / name for name in ("good.pdparams", "bad", "target.npz"))
    io.save(STATE, good)
    assert "No such file" in refusal("inspect", bad)
    assert "must end in" in refusal("convert", good, tmp_path / "model.onnx")
    target.write_bytes(b"old")
    assert "--overwrite" in refusal("convert", good, target)

    def saved(value, save=io.save):
        with bad.open("wb") as file:
            save(value, file)
        return bad.read_bytes()

    for content, message in (
        (good.read_bytes()[:-9], "truncated"),
        (safetensors.numpy.save({"w": np.ones(9)})[:-9], "truncated"),
        (safetensors.numpy.save({"w": np.ones(9, np.uint16)}), "read back as bfloat16"),
        (saved(np.ones(99), lambda a, file: np.savez(file, a))[:-40], "as an .npz"),
        (saved([None], lambda a, file: np.savez(file, a)), "Python objects"),
        (saved({"a/b": np.ones(1), "a": {"b": np.ones(1)}}), "both be named"),
        (saved({"epoch": 1}), "no arrays"),
    ):
        bad.write_bytes(content)
        assert message in refusal("convert", bad, target, "--overwrite")
    assert (target.read_bytes(), len(list(tmp_path.iterdir()))) == (b"old", 3)
    assert run("convert", good, target, "--overwrite")[0] == 0
