import re

import numpy as np
import pytest
from PIL import ExifTags, Image

from paddlejax.training.data import datasets, decoding, images
from paddlejax.training.runtime.errors import UserError

UPRIGHT = np.repeat(np.repeat(np.uint8([[0, 80, 160], [240, 120, 40]]), 8, 0), 8, 1)


def make(root, *names, size=(6, 4)):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, "red").save(root / name, "PNG")
    return root


@pytest.fixture
def folder(tmp_path):
    return make(tmp_path, "a/1.png", "a/2.png", "b/1.png", "b/2.png")


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("L", "png"),
        ("LA", "PNG"),
        ("P", "gif"),
        ("RGB", "JPG"),
        ("RGB", "bmp"),
        ("RGB", "webp"),
        ("RGBA", "png"),
        ("CMYK", "jpeg"),
        ("I;16", "png"),
        ("I;16", "pgm"),
        ("F", "tif"),
    ],
)
def test_every_mode_reads_as_the_same_picture(tmp_path, mode, suffix):
    deep = {"I;16": UPRIGHT.astype(np.uint16) * 257, "F": UPRIGHT / np.float32(255)}
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(UPRIGHT).convert(mode)
    image.save(file := tmp_path / f"x.{suffix}", quality=100, lossless=True)
    for channels in (1, 3):
        pixels = decoding.decode([file], (16, 24, channels))[0]
        assert abs(pixels.astype(int) - UPRIGHT[..., None]).max() <= 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_undone(tmp_path, suffix, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    file = tmp_path / f"x.{suffix}"
    Image.fromarray(np.rot90(UPRIGHT, turns)).convert("RGB").save(
        file, exif=exif, **({} if suffix == "tif" else {"quality": 100, "lossless": True})
    )
    assert decoding.typical_size([file], 224) == UPRIGHT.shape
    assert abs(decoding.decode([file], (16, 24, 1))[0, ..., 0].astype(int) - UPRIGHT).max() <= 1


def test_transparency_is_white(tmp_path):
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(tmp_path / "x.png")
    assert (decoding.decode([tmp_path / "x.png"], (2, 2, 3)) == 255).all()


def test_mixed_sizes_take_the_median_or_the_size_asked_for(folder):
    make(folder, "a/large.png", size=(500, 900))
    assert datasets.for_training(folder).train.pixels.shape[1:] == (4, 6, 3)
    assert datasets.for_training(folder, image_size=9).train.pixels.shape[1:] == (9, 9, 3)
    assert decoding.typical_size([folder / "a/large.png"], 90) == (90, 50)


def test_stray_files_are_passed_over(folder, caplog):
    make(
        folder,
        "a/deeper/3.PNG",
        ".thumbnails/1.png",
        "a/.cache/1.png",
        "__MACOSX/a/1.png",
        "cover.png",
    )
    for name in (".DS_Store", "README.md", "a/._1.png", "a/Thumbs.db", "b/notes.txt"):
        (folder / name).write_text("no image")
    (folder / "a/loop").symlink_to(folder / "a")
    dataset = datasets.for_training(folder)
    assert (dataset.classes, len(dataset.train), len(dataset.held_out)) == (("a", "b"), 3, 2)
    assert "notes.txt" in caplog.text
    assert "cover.png" in caplog.text


def test_train_and_test_folders_are_a_split_not_classes(tmp_path):
    make(tmp_path, "train/a/1.png", "train/b/1.png", "Val/b/1.png")
    dataset = datasets.for_training(tmp_path)
    assert (dataset.classes, dataset.held_out.labels.tolist()) == (("a", "b"), ["b"])
    make(tmp_path, "Val/c/1.png")
    with pytest.raises(UserError, match="no training image: c"):
        datasets.for_training(tmp_path)


def test_unlabelled_and_further_parts_are_left_out(tmp_path, caplog):
    make(
        tmp_path, "Training/a/1.png", "Training/b/1.png", "eval/a/1.png", "test/1.png", "pred/1.png"
    )
    dataset = datasets.for_training(tmp_path)
    assert (dataset.classes, dataset.held_out.labels.tolist()) == (("a", "b"), ["a"])
    assert "pred" in caplog.text


def test_a_split_under_unknown_names_is_pointed_out(tmp_path, caplog):
    make(tmp_path, "fit/a/1.png", "fit/b/1.png", "check/a/1.png", "check/b/1.png")
    assert datasets.for_training(tmp_path).classes == ("check", "fit")
    assert "If you meant a, b" in caplog.text


def test_an_earlier_run_inside_the_data_is_no_class(folder):
    make(folder, "run/curves.png", "run/metrics.json", "run/model.safetensors")
    assert datasets.for_training(folder).classes == ("a", "b")


def test_a_class_may_be_called_train(tmp_path):
    make(tmp_path, "train/1.png", "train/2.png", "test/1.png")
    assert datasets.for_training(tmp_path).classes == ("test", "train")


@pytest.mark.parametrize(
    ("folders", "classes", "note"),
    [
        ("train/cat train/dog Unlabeled", "cat dog", "Not used: .*Unlabeled"),
        ("train/cat train/dog extra", "extra train", "If you meant cat, dog, give .*train as DATA"),
        ("train test", "test train", "If those are parts of the data"),
        ("train val/cat val/dog", "train val", "If those are parts of the data"),
        ("train unlabelled", "train unlabelled", "If those are parts of the data"),
        ("train car", "car train", "^$"),
        ("train/photos car/photos", "car train", "^$"),
    ],
)
def test_parts_are_never_taken_for_classes_in_silence(tmp_path, caplog, folders, classes, note):
    make(tmp_path, *(f"{folder}/{i}.png" for folder in folders.split() for i in range(2)))
    assert datasets.for_training(tmp_path).classes == tuple(classes.split())
    assert re.search(note, caplog.text)


def test_the_first_labelled_part_is_held_out_and_the_first_of_any_predicted(tmp_path, caplog):
    make(tmp_path, "train/a/1.png", "train/a/2.png", "train/b/1.png", "test/unknown/1.png")
    assert datasets.for_training(tmp_path).held_out.labels.tolist() == ["a"]
    assert f"Not used: {tmp_path / 'test'}" in caplog.text
    make(tmp_path, "val/b/1.png")
    assert datasets.for_training(tmp_path).held_out.labels.tolist() == ["b"]
    found = datasets.for_prediction(tmp_path, (4, 6, 3), images.BYTE_RANGE, None)
    assert found.sources.tolist() == [str(tmp_path / "test/unknown/1.png")]


def test_held_out_classes_that_are_spelt_otherwise_are_refused(tmp_path):
    make(tmp_path, "train/a/1.png", "train/b/1.png", "test/A/1.png", "test/B/1.png")
    with pytest.raises(UserError, match="no training image: A, B"):
        datasets.for_training(tmp_path)


def test_every_corrupt_image_is_named(folder):
    (folder / "a/empty.jpg").touch()
    (folder / "b/text.png").write_text("<html>")
    with pytest.raises(UserError, match=r"2 image.*empty\.jpg.*text\.png"):
        datasets.for_training(folder)


def test_a_truncated_image_is_named(folder):
    Image.effect_noise((64, 64), 50).save(file := folder / "a/cut.jpg")
    file.write_bytes(file.read_bytes()[:900])
    with pytest.raises(UserError, match=r"cut\.jpg.*truncated"):
        datasets.for_training(folder)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a/1.png", "b/.hidden.png"], "Empty class: no images in .*b"),
        (["1.png"], "no subfolder"),
        (["a/1.png", "a/2.png"], "single class 'a'"),
        (["a/1.png", "b/1.png"], "none to hold out"),
    ],
)
def test_unusable_layouts_are_explained(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        datasets.for_training(make(tmp_path, *names))


def test_too_much_is_refused_before_decoding(folder):
    with pytest.raises(UserError, match="limit is 8 GiB"):
        datasets.for_training(folder, image_size=10**5)


def test_files_are_scaled_to_the_range_that_the_model_knows(tmp_path):
    Image.new("L", (3, 3), 255).save(tmp_path / "white.png")
    found = datasets.for_prediction(tmp_path, (8, 8, 1), (0.0, 16.0), None)
    assert (found.pixels.shape, found.labels) == ((1, 8, 8, 1), None)
    np.testing.assert_allclose(found.pixels, 16)


def test_the_held_out_digits_are_a_fixed_fifth_of_each_class():
    train, held_out = datasets.hold_out(datasets.digits())
    assert (len(train), len(held_out)) == (1438, 359)
    assert not set(train.sources) & set(held_out.sources)
    assert set(np.unique(held_out.labels, return_counts=True)[1]) <= {35, 36, 37}
    assert held_out.sources[:3].tolist() == ["digits[4]", "digits[5]", "digits[6]"]


def test_a_flat_test_folder_is_the_one_predicted(tmp_path):
    make(tmp_path, "train/a/1.png", "train/b/1.png", "val/a/1.png", "test/1.png")
    found = datasets.for_prediction(tmp_path, (4, 6, 3), images.BYTE_RANGE, None)
    assert found.sources.tolist() == [str(tmp_path / "test/1.png")]
