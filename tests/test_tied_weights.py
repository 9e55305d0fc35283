"""A weight with two names stays one weight, and answers to both."""

import warnings
from functools import partial

import jax
import numpy as np
import pytest
from flax import nnx

from paddlejax import asp, io, nn, optimizer


class Net(nnx.Module):
    def __init__(self, seed=0):
        rngs = nnx.Rngs(seed)
        self.embed, self.head, self.other = (nn.Linear(8, 8, rngs=rngs) for _ in range(3))
        self.head.weight = self.embed.weight
        self.again = self.other

    def __call__(self, x):
        return self.again(self.other(self.head(self.embed(x))))


def is_tied(net):
    return net.head.weight is net.embed.weight and net.again is net.other


def test_pruning_a_model_keeps_its_ties_and_leaves_it_alone():
    net = Net()
    pruned, masks = asp.prune_model(net)
    assert is_tied(pruned)
    assert sorted(masks) == ["again.weight", "embed.weight", "head.weight", "other.weight"]
    assert [asp.calculate_density(m.head.weight[...]) for m in (pruned, net)] == [0.5, 1]


@pytest.mark.parametrize(
    "options",
    [
        {"exclude": "head"},
        {"exclude": "embed.weight"},
        {"axes": {"head.weight": None}},
        {"axes": lambda path, _: None if path == "head.weight" else (0, 1)},
    ],
)
def test_either_name_keeps_it_dense(options):
    pruned, masks = asp.prune_model(Net(), **options)
    assert (sorted(masks), is_tied(pruned)) == (["again.weight", "other.weight"], True)
    assert asp.calculate_density(pruned.embed.weight[...]) == 1


def test_two_sets_of_axes_for_one_weight_are_refused():
    with pytest.raises(ValueError, match="are one weight"):
        asp.prune_model(Net(), axes=lambda path, _: (1, 0) if "head" in path else (0, 1))


@pytest.mark.parametrize("glob", ["head", "head.weight", "h*"])
def test_a_state_has_only_the_first_name_and_says_so(glob):
    params = nnx.state(Net(), nnx.Param)
    for prune in (partial(asp.prune_model, exclude=glob), asp.sparsify(exclude=glob).init):
        with pytest.raises(ValueError, match=r"(?s)h.*tied.*embed\.weight"):
            prune(params)


def test_the_transforms_warn_of_a_layer_whose_weight_is_elsewhere():
    params = nnx.state(Net(), nnx.Param)
    for make in (
        lambda globs: optimizer.momentum(0.1, lr_scale=globs),
        lambda globs: optimizer.momentum(0.1, decay_mask=globs),
        lambda globs: optimizer.model_average(0.1, mask=globs),
    ):
        with pytest.warns(UserWarning, match="covers head.*embed.weight"):
            make({"head": 0}).init(params)
        with warnings.catch_warnings(action="error"):
            for globs in ({"head": 0, "embed.weight": 0}, {"head.bias": 0}, {"*.bias": 0}):
                make(globs).init(params)


def test_files_and_checkpoints_keep_the_tie(tmp_path):
    net, x = Net(), np.ones((1, 8), np.float32)
    with io.Checkpoints(tmp_path) as checkpoints:
        checkpoints.save(1, (net, 7))
        (resumed, number), _ = checkpoints.resume((Net(1), 0))
    loaded = Net(2)
    io.set_state_dict(loaded, {k: v for k, v in io.state_dict(net).items() if k != "embed.weight"})
    trainer = nnx.Optimizer(net, optimizer.model_average(0.1), wrt=nnx.Param)
    assert number == 7
    for copy in (resumed, loaded, optimizer.averaged_model(net, trainer)):
        assert is_tied(copy)
        np.testing.assert_array_equal(copy(x), net(x))


def test_copies_that_were_trained_apart_resume_as_they_were_saved(tmp_path):
    apart = jax.tree.map(lambda x: x, Net())
    apart.head.weight[...] += 1
    with io.Checkpoints(tmp_path) as checkpoints:
        checkpoints.save(1, apart)
        resumed, _ = checkpoints.resume(Net())
    np.testing.assert_array_equal(resumed.head.weight[...], resumed.embed.weight[...] + 1)
