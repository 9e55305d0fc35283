import numpy as np
import optax
import pytest
from flax import linen, nnx

from paddlejax import nn
from paddlejax._core.globs import select
from paddlejax._core.paths import leaves_by_path

LAYER = {"weight": 1.0, "bias": 2.0}
TREE = {"linear_1": LAYER, "linear_10": LAYER, "block": [{"linear_1": LAYER}]}


@pytest.mark.parametrize(
    ("glob", "paths"),
    [
        ("linear_1", "linear_1.bias linear_1.weight"),
        ("linear_1*.bias", "linear_1.bias linear_10.bias"),
        ("*.bias", "block.0.linear_1.bias linear_1.bias linear_10.bias"),
        ("bias", "block.0.linear_1.bias linear_1.bias linear_10.bias"),
        ("block.0", "block.0.linear_1.bias block.0.linear_1.weight"),
    ],
)
def test_a_glob_matches_whole_components_and_all_below(glob, paths):
    assert sorted(select("mask", {glob: True}, TREE)) == paths.split()


@pytest.mark.parametrize("glob", ["linear", "ias", "linear_1.", ""])
def test_a_glob_that_matches_nothing_is_an_error(glob):
    with pytest.raises(ValueError, match=r"mask: .* matches no leaf"):
        select("mask", {glob: True}, TREE)


def test_the_narrower_glob_wins_and_otherwise_the_later():
    chosen = select("x", {"linear_1": 1, "*.bias": 2, "*": 3}, TREE)
    paths = "linear_1.weight", "linear_1.bias", "linear_10.weight"
    assert [chosen[path] for path in paths] == [1, 2, 3]


def test_hidden_leaves_count_as_paths():
    assert select("x", {"a": 1, "b": 2}, {"a": optax.MaskedNode(), "b": 0.0}) == {"b": 2}


def test_boxes_add_nothing_to_a_path():
    model = nnx.eval_shape(lambda: nn.Sequential(nn.Linear(2, 2, rngs=nnx.Rngs(0))))
    for tree in (model, nnx.state(model), nnx.as_pure(nnx.state(model))):
        assert sorted(leaves_by_path(tree)) == ["0.bias", "0.weight"]
    assert list(leaves_by_path({"kernel": linen.Partitioned(np.ones(2), ("x",))})) == ["kernel"]


def test_two_leaves_with_one_path_are_refused():
    with pytest.raises(ValueError, match=r"'a\.b'"):
        leaves_by_path({"a.b": 1.0, "a": {"b": 2.0}})
