import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from paddlejax import asp, io, nn
from tests.support.helpers import normal
from tests.support.models_and_runs import filled, trajectory


def test_a_convolution_is_grouped_along_its_input_channels():
    conv = nnx.eval_shape(lambda: nn.Conv2D(4, 1, (1, 2), bias_attr=False, rngs=nnx.Rngs(0)))
    io.set_state_dict(
        conv, {"weight": np.float32([[1, 8], [2, 7], [3, 6], [4, 5]]).reshape(1, 4, 1, 2)}
    )
    pruned, _ = asp.prune_model(nnx.state(conv))
    assert pruned["weight"][...].reshape(4, 2).tolist() == [[0, 8], [0, 7], [3, 0], [4, 0]]
    assert asp.calculate_density(conv.weight[...]) == 1


def test_stacked_layers_keep_their_tags():
    stack = nnx.vmap(lambda key: nn.Linear(8, 3, rngs=nnx.Rngs(key)))
    stacked = filled(lambda: stack(jax.random.split(jax.random.key(0), 5)))
    _, masks = asp.prune_model(nnx.state(stacked))
    assert list(masks) == ["weight"]
    assert (np.asarray(masks["weight"]).reshape(5, 2, 4, 3).sum(2) == 2).all()


def test_which_leaves_are_pruned():
    params = {
        "Conv_0": {"kernel": normal(3, 3, 3, 8)},
        "Conv_1": {"kernel": normal(3, 3, 8, 8), "bias": normal(8)},
        "embed": {"embedding": normal(8, 8)},
        "linear_1": {"kernel": normal(8, 8)},
        "linear_10": {"kernel": normal(8, 8)},
        "norm": {"weight": normal(8)},
        "torch": {"weight": normal(2, 8), "bias": normal(2)},
        "table": {"weight": normal(8, 8)},
    }
    pruned, masks = asp.prune_model(
        params, exclude=["linear_1"], axes={"torch": (1, 0), "table": None}
    )
    assert sorted(masks) == ["Conv_1.kernel", "linear_10.kernel", "torch.weight"]
    assert asp.check_sparsity(pruned["Conv_1"]["kernel"], input_axis=2)
    assert asp.check_sparsity(pruned["torch"]["weight"], input_axis=1)
    for name in ("Conv_0", "embed", "linear_1", "norm", "table"):
        chex.assert_trees_all_equal(pruned[name], params[name])


def test_axes_override_a_tag():
    state = nnx.state(filled(lambda: nn.Linear(8, 8, rngs=nnx.Rngs(0))))
    _, masks = asp.prune_model(state, axes=lambda path, leaf: (-1, -2))
    assert asp.check_sparsity(masks["weight"], input_axis=-1)


@pytest.mark.parametrize(
    "prune", [asp.prune_model, lambda p, **options: asp.sparsify(**options).init(p)]
)
def test_no_axis_is_guessed(prune):
    params = {"query": {"kernel": normal(8, 2, 4)}, "fc": {"weight": normal(8, 8)}}
    with pytest.raises(ValueError, match=r"fc.weight \(8, 8\), query.kernel \(8, 2, 4\).*axes="):
        prune(params)
    with pytest.raises(ValueError, match=r"axes for fc\.weight"):
        prune(params, axes={"fc": (0, -2), "query": None})
    with pytest.raises(ValueError, match="exclude: 'qu' matches no leaf"):
        prune(params, exclude="qu")


def test_nothing_to_prune():
    with pytest.raises(ValueError, match="nothing to prune"):
        asp.prune_model({"w": normal(8, 8)})
    with pytest.warns(UserWarning, match="nothing to prune"):
        asp.sparsify().init({"w": normal(8, 8)})


@pytest.mark.parametrize("start_step", [0, 3])
@pytest.mark.parametrize("width", [1, 3, 40])
def test_masks_come_from_the_weights_before_the_start_step(start_step, width):
    weight, grads = normal(8, width), normal(6, 8, width, seed=1)
    tx = asp.decorate(optax.sgd(1.0), start_step=start_step)
    path, state = trajectory(tx, {"kernel": weight}, {"kernel": grads})
    mask = True
    for step, grad in enumerate(grads):
        if step == start_step:
            mask = np.asarray(asp.create_mask(weight))
        weight = (weight - grad) * mask
        np.testing.assert_array_equal(path["kernel"][step], weight)
    np.testing.assert_array_equal(asp.get_masks(state)["kernel"], mask)


@pytest.mark.parametrize("width", [4, 40])
def test_narrow_or_infinite_updates_still_give_exact_zeros(width):
    params, updates = {"kernel": normal(8, width)}, np.full((1, 8, width), np.inf, jnp.bfloat16)
    moved = trajectory(asp.sparsify(), params, {"kernel": updates})[0]["kernel"][0]
    np.testing.assert_array_equal(moved, np.where(asp.create_mask(params["kernel"]), np.inf, 0))


def test_two_optimizers_share_nothing():
    tx = asp.decorate(optax.sgd(0.1))
    models = (
        filled(lambda: nn.Linear(8, 4, rngs=nnx.Rngs(0))),
        filled(lambda: nn.Sequential(nn.Conv2D(8, 4, 1, rngs=nnx.Rngs(0)))),
    )
    optimizers = [nnx.Optimizer(model, tx, wrt=nnx.Param) for model in models]
    for model, optimizer, path, axis in zip(
        models, optimizers, ("weight", "0.weight"), (0, 1), strict=True
    ):
        expected = asp.create_mask(io.state_dict(model)[path], input_axis=axis)
        optimizer.update(model, nnx.state(model))
        chex.assert_trees_all_equal(asp.get_masks(optimizer.opt_state), {path: expected})


def test_inject_hyperparams_needs_a_static_pattern():
    params = {"kernel": normal(4, 4)}
    with pytest.raises(TypeError, match=r"static_args=\('n', 'm'\)"):
        optax.inject_hyperparams(asp.sparsify)(start_step=1).init(params)
    tx = optax.inject_hyperparams(asp.sparsify, static_args=("n", "m"))(start_step=1)
    path, _ = trajectory(tx, params, {"kernel": np.zeros((2, 4, 4))})
    assert [asp.calculate_density(weight) for weight in path["kernel"]] == [1, 0.5]
