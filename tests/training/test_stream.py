import os
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from paddlejax.training.data import datasets, decoding, folders, survey
from paddlejax.training.data.images import stream
from paddlejax.training.runtime.errors import UserError
from tests.training.runs import make_folder


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_MOST_CACHED_BYTES", 0)
    return make_folder(tmp_path, 50)


def pixels_of(images):
    return np.stack([Image.open(path) for path in images.sources])


def test_batches_and_statistics_are_those_of_the_files(root):
    dataset = datasets.for_training(root)
    expected, batches = pixels_of(dataset.train), np.random.default_rng(0).integers(0, 40, (5, 37))
    np.testing.assert_array_equal(list(stream(dataset.train.pixels, batches)), expected[batches])
    np.testing.assert_allclose(dataset.survey.mean, expected.mean((0, 1, 2)))
    np.testing.assert_allclose(dataset.survey.std, expected.std((0, 1, 2)))


def test_a_stream_reads_ahead_but_not_far(root, monkeypatch):
    files, reads = datasets.for_training(root).train.pixels, []
    monkeypatch.setattr(decoding, "_pixels", lambda *_: reads.append(1) or 0)
    batches = stream(files, np.zeros((1000, 16), int))
    next(batches)
    deadline = time.monotonic() + 60
    while len(reads) < 32 and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.1)
    batches.close()
    assert 32 <= len(reads) <= 16 * 34


def test_a_crop_depends_on_its_seed_and_image_alone(root):
    files = datasets.for_training(root).train.pixels
    [whole] = stream(files, np.arange(20)[None], (0, 1))
    [part] = stream(files, np.array([[19, 3]]), (0, 1))
    [later] = stream(files, np.arange(20)[None], (0, 2))
    np.testing.assert_array_equal(part, whole[[19, 3]])
    assert (whole != later).any((1, 2, 3)).all()


SIZES = st.tuples(st.integers(1, 5000), st.integers(1, 5000))


@given(SIZES, SIZES, st.integers(0, 99))
def test_a_crop_lies_inside_its_image_and_keeps_its_shape_roughly(whole, wanted, seed):
    left, top, right, bottom = decoding._random_box(whole, wanted, np.random.default_rng(seed))
    assert 0 <= left < right <= whole[0]
    assert 0 <= top < bottom <= whole[1]
    assert 0.749 < (right - left) / (bottom - top) * wanted[1] / wanted[0] < 1.334
    assert max((right - left) / whole[0], (bottom - top) / whole[1]) >= 0.499


def test_only_a_folder_that_was_touched_is_surveyed_again(root, monkeypatch):
    first = datasets.for_training(root).survey
    with monkeypatch.context() as patch:
        patch.setattr(survey, "_share", None)
        assert datasets.for_training(root, earlier=first).survey == first
    (file := root / "0/000000.png").write_bytes(file.read_bytes())
    again = datasets.for_training(root, earlier=first).survey
    assert (again.digest, again.stamps != first.stamps) == (first.digest, True)


def test_unreadable_files_are_named_all_at_once_or_when_they_vanish(root):
    train = datasets.for_training(root).train
    for path in train.sources[:30]:
        Path(path).write_text("")
    with pytest.raises(UserError, match=r"Cannot read 30 image.* and 22 more"):
        datasets.for_training(root)
    Path(train.sources[35]).unlink()
    with pytest.raises(UserError, match="No such file"):
        list(stream(train.pixels, np.array([[34, 35]])))


@pytest.mark.parametrize("marks", [["run.json", "checkpoints"], [".paddlejax.lock"]])
def test_an_unfinished_run_inside_the_data_is_no_class(root, marks):
    for run in ("run", "runs/1", "0/run"):
        (root / run).mkdir(parents=True)
        for name in marks:
            (root / run / name).touch()
    assert datasets.for_training(root).classes == ("0", "1", "2")


def test_other_pixels_with_the_same_names_sizes_and_times_are_other_data(tmp_path):
    for version, shade in (("v1", 0), ("v2", 100)):
        for index, name in enumerate(["a/0.bmp", "a/1.bmp", "b/0.bmp", "b/1.bmp"]):
            (path := tmp_path / version / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (8, 8), shade + index).save(path)
            os.utime(path, (0, 0))
    first = datasets.for_training(tmp_path / "v1").survey
    assert datasets.for_training(tmp_path / "v2", earlier=first).survey.digest != first.digest
