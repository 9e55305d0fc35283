import numpy as np
import pytest

from paddlejax.training.data import datasets, images
from paddlejax.training.runtime.errors import UserError

PIXELS = np.random.default_rng(0).integers(0, 256, (10, 6, 5, 3), np.uint8)
LABELS = np.arange(10) % 2


@pytest.fixture
def read(tmp_path):
    def read(layout=None, **arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return datasets.for_training(tmp_path / "data.npz", layout=layout)

    return read


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": PIXELS, "y": LABELS, "notes": np.array([{}])},
        {"arr_0": PIXELS, "arr_1": LABELS.astype(np.float32)},
        {"images": PIXELS.transpose(0, 3, 1, 2), "labels": LABELS[:, None]},
        {"data": PIXELS.astype(">f8"), "target": np.eye(2)[LABELS]},
        {"images": np.asfortranarray(PIXELS), "labels": LABELS.astype("S")},
    ],
)
def test_usual_spellings_read_alike(read, arrays):
    found, clean = read(**arrays), read(images=PIXELS, labels=LABELS)
    assert (found.classes, found.pixel_range) == (("0", "1"), (0, 255))
    np.testing.assert_array_equal(found.train.pixels, clean.train.pixels)
    np.testing.assert_array_equal(found.train.labels, clean.train.labels)


@pytest.mark.parametrize(
    "names", ["x_train y_train test_images test_labels", "images labels x_validation y_validation"]
)
def test_a_file_s_own_split_is_kept(read, names):
    arrays = PIXELS[3:], LABELS[3:], PIXELS[:3], LABELS[:3]
    dataset = read(**dict(zip(names.split(), arrays, strict=True)))
    np.testing.assert_array_equal(dataset.held_out.pixels, PIXELS[:3])


def test_the_first_labelled_part_is_held_out_and_the_first_of_any_predicted(read, tmp_path, caplog):
    arrays = {"x_train": PIXELS, "y_train": LABELS, "x_test": PIXELS[:1]}
    assert len(read(**arrays).train) == 8
    assert "for want of labels: x_test" in caplog.text
    dataset = read(**arrays, x_val=PIXELS[:3], y_val=LABELS[:3])
    assert dataset.held_out.sources.tolist() == ["x_val[0]", "x_val[1]", "x_val[2]"]
    found = datasets.for_prediction(tmp_path / "data.npz", (6, 5, 3), images.BYTE_RANGE, None)
    assert found.sources.tolist() == ["x_test[0]"]


def test_numeric_classes_sort_by_value(read):
    assert read(x=PIXELS, y=[10, 2, -1, 2, 10] * 2).classes == ("-1", "2", "10")


def test_an_open_layout_needs_the_option(read):
    with pytest.raises(UserError, match="--data-format"):
        read(x=PIXELS[:, :4], y=LABELS)
    assert read("NCHW", x=PIXELS[:, :4], y=LABELS).train.pixels.shape[1:] == (5, 3, 4)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS, "y": LABELS[:9]}, "10 images in x but 9 labels in y"),
        ({"x": PIXELS}, "without labels in x"),
        ({"x_train": PIXELS, "x_val": PIXELS, "y_val": LABELS}, "without labels in x_train"),
        ({"pictures": PIXELS, "y": LABELS}, "holds pictures, y, but no images"),
        ({"x": PIXELS.reshape(10, -1), "y": LABELS}, r"shape \(10, 90\)"),
        ({"x": PIXELS[:0], "y": LABELS[:0]}, "not empty"),
        ({"x": PIXELS.astype(str), "y": LABELS}, "real numbers"),
        (
            {"x": np.where(LABELS[:, None, None, None], np.nan, PIXELS), "y": LABELS},
            "NaN.* image 1",
        ),
        ({"x": PIXELS, "y": np.zeros(10, "i4,i4")}, "numbers or text"),
        ({"x": PIXELS, "y": LABELS / 2}, "label 1 is 0.5"),
        ({"x": PIXELS, "y": np.ones((10, 2))}, "one-hot"),
        ({"x": PIXELS, "y": LABELS.astype(object)}, "never unpickled"),
        (
            {"x_train": PIXELS, "y_train": LABELS, "x_val": PIXELS[:, 1:], "y_val": LABELS},
            "held-out ones of",
        ),
    ],
)
def test_mistakes_are_named(read, arrays, message):
    with pytest.raises(UserError, match=message):
        read(**arrays)


def test_seeded_damage_is_reported_or_harmless(tmp_path):
    np.savez_compressed(file := tmp_path / "data.npz", x=PIXELS, y=LABELS)
    content, random, refused = file.read_bytes(), np.random.default_rng(0), 0
    clean = datasets.for_training(file).train.pixels
    for _ in range(300):
        at = random.integers(len(content))
        rest = content[at + 1 :] if random.random() < 0.8 else b""
        file.write_bytes(content[:at] + random.bytes(1) + rest)
        try:
            np.testing.assert_array_equal(datasets.for_training(file).train.pixels, clean)
        except UserError:
            refused += 1
    assert refused > 200


def test_too_much_is_refused_before_unpacking(read, monkeypatch):
    monkeypatch.setattr(images, "MAX_BYTES", 100)
    with pytest.raises(UserError, match="the limit is"):
        read(x=PIXELS, y=LABELS)


def test_prediction_checks_shape_and_scale(tmp_path, caplog):
    np.savez(file := tmp_path / "data.npz", images=PIXELS / 255)
    with pytest.raises(UserError, match=r"\(8, 8, 1\).*\(6, 5, 3\)"):
        datasets.for_prediction(file, (8, 8, 1), (0.0, 255.0), None)
    datasets.for_prediction(file, (6, 5, 3), (0.0, 255.0), None)
    assert "from 0 to 1, but the model was trained on 0 to 255" in caplog.text


@pytest.mark.parametrize(
    ("trained", "given", "warns"),
    [
        ((-3.0, 2.7), (0, 255), True),
        ((-3.0, 2.7), (0, 1), True),
        ((0.0, 255.0), (-3, 2.7), True),
        ((-1.0, 1.0), (-2.1, 2.6), True),
        ((-3.0, 2.7), (-3.6, 3.4), False),
        ((-3.0, 2.7), (0.1, 2), False),
        ((0.0, 255.0), (20, 60), False),
    ],
)
def test_pixels_on_another_scale_are_pointed_out(tmp_path, caplog, trained, given, warns):
    np.savez(file := tmp_path / "data.npz", images=np.linspace(*given, 4).reshape(1, 2, 2))
    datasets.for_prediction(file, (2, 2, 1), trained, None)
    assert ("the model was trained on" in caplog.text) == warns
