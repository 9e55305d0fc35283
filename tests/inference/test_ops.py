"""The table of ops against real Paddle's predictor, through both formats."""

import itertools

import hypothesis
import jax
import numpy as np
import pytest
from hypothesis import strategies as st

from paddlejax.inference._ops.table import TABLE
from paddlejax.inference._program import Value, walk
from tests.support.recorded_programs import FORMATS, Sketch, assert_close, load, recorded, run_once

PROGRAMS = [(name, kind) for name in recorded("pir") for kind in FORMATS]
DETECTORS = ("anchor_free", "yolo_v3")


@pytest.mark.parametrize(("name", "kind"), PROGRAMS)
def test_a_program_gives_what_paddle_does(name, kind):
    case = recorded(kind)[name]
    outputs = jax.tree.leaves(
        run_once(lambda model, x: model(**x), load(name, kind), case["inputs"])
    )
    labels = case["labels"] or itertools.repeat("padded" if name in DETECTORS else name)
    assert len(outputs) == len(case["outputs"])
    wrong = []
    for label, ours, theirs in zip(labels, map(np.asarray, outputs), case["outputs"], strict=False):
        try:
            if label.startswith("padded"):
                ours, padding = np.split(ours, [len(theirs)])
                first = padding.reshape(len(padding), *padding.shape[1:] or [1])[:, 0]
                assert ((first == -1) | np.isnan(first)).all(), label
            assert_close(ours, theirs, label=label)
        except AssertionError as error:
            wrong.append(str(error))
    assert not wrong, "\n".join(wrong)


def test_the_detectors_find_something_and_leave_padding():
    for name in DETECTORS:
        counts = recorded("pir")[name]["outputs"][1]
        assert counts.min() > 3
    assert len(recorded("pir")["anchor_free"]["outputs"][0]) < 60


def test_every_op_of_the_table_is_tested():
    names = {op.name for case in PROGRAMS for op in walk(load(*case)._plan.program.ops)}
    tested = {TABLE[name].function for name in names | BY_HAND.keys() if name in TABLE}
    assert [name for name, entry in TABLE.items() if entry.function not in tested] == []


X = np.arange(-3.0, 3.0, dtype=np.float32).reshape(2, 3)
# What no recorded program holds: the op's call, and its answer for X.
BY_HAND = {
    "empty": (lambda s, x: s.shape(s.empty([2, 0])), np.array([2, 0])),
    "empty_like": (lambda s, x: s.shape(s.empty_like(x)), np.array([2, 3])),
    "norm": (
        lambda s, x: s.norm(x, axis=1, epsilon=1.0),
        X / np.sqrt((X**2).sum(1, keepdims=True) + 1),
    ),
    "linear_v2": (lambda s, x: s.linear_v2(x, x, 1.0, transpose_weight=True), X @ X.T + 1),
    "divide": (
        lambda s, x: s.divide(s.cast(x, dtype=np.dtype(np.int64)), 2),
        np.array([[-1, -1, 0], [0, 0, 1]]),
    ),
    "cumsum": (
        lambda s, x: s.cumsum(x, 1, exclusive=True, reverse=True),
        np.array([[-3, -1, 0], [3, 2, 0]], np.float32),
    ),
    "prelu": (
        lambda s, x: s.prelu(x, s.sum(x, [0]), mode="element"),
        np.where(X > 0, X, X * X.sum(0)),
    ),
    "set_value": (
        lambda s, x: s.set_value(x, [0], [3], [2], axes=(1,), shape=(2,), values=(7, 8)),
        np.array([[7, -2, 8], [7, 1, 8]], np.float32),
    ),
    "crop": (lambda s, x: s.crop(x, [-1, 2], [1, 1]), X[1:, 1:]),
    "inverse": (lambda s, x: s.inverse(s.crop(x, [2, 2], [0, 0])), np.linalg.inv(X[:, :2])),
    "swiglu": (lambda s, x: s.swiglu(x, s.abs(x)), X / (1 + np.exp(-X)) * abs(X)),
    "gather": (lambda s, x: s.gather(x, [1, 2], 0), np.stack([X[1], X[1] * np.nan])),
}


def test_ops_that_no_recorded_program_holds():
    sketch, x = Sketch(), Value("x")
    outputs = sketch.model([x], [call(sketch, x) for call, _ in BY_HAND.values()])(X)
    for ours, (name, (_, expected)) in zip(outputs, BY_HAND.items(), strict=True):
        assert_close(ours, expected, label=name)


@pytest.fixture(scope="module")
def suppress():
    sketch, given = Sketch(), (Value("boxes"), Value("scores"))
    limits = {"score_threshold": 0.2, "nms_top_k": 6, "keep_top_k": 8, "background_label": 1}
    return sketch.model(given, sketch.multiclass_nms3(*given, results=3, **limits))


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


@hypothesis.given(st.integers(0, 2**32 - 1))
def test_suppression_is_the_greedy_one_even_with_tied_scores(suppress, seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, random.uniform(1, 9), (2, 10, 2))
    boxes = np.concatenate([corners, corners + random.uniform(1, 4, corners.shape)], -1)
    scores = (random.integers(0, random.integers(1, 9, (2, 1, 1)), (2, 4, 10)) / 8).astype("f4")
    expected, counts = [], []
    for image in range(2):
        kept = []
        for label in (0, 2, 3):
            for i in np.argsort(-scores[image, label], kind="stable")[:6]:
                rivals = [boxes[image, j] for other, j in kept if other == label]
                if scores[image, label, i] > 0.2 and all(
                    overlap(boxes[image, i], rival) <= 0.3 for rival in rivals
                ):
                    kept.append((label, i))
        best = sorted(kept, key=lambda found: -scores[image][found])[:8]
        expected += [(label, 10 * image + i) for label, i in kept if (label, i) in best]
        counts.append(len(best))
    rows, index, ours = map(np.asarray, suppress(boxes.astype(np.float32), scores))
    assert ours.tolist() == counts
    padding = [(-1, -1)] * (16 - len(expected))
    assert list(zip(rows[:, 0], index[:, 0], strict=True)) == expected + padding
