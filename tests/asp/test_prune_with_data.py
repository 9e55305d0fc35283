"""Pruning with data, against the methods as their papers state them, in NumPy."""

import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from jax import lax

from paddlejax import asp, nn, optimizer
from paddlejax.asp import _calibration, _prune_with_data
from tests.support.helpers import normal, trajectory

# Correlated inputs of unlike sizes.
X = (
    normal(400, 16)
    @ (np.eye(16, dtype="f4") + normal(16, 16, seed=1) / 3)
    * np.exp(normal(16, seed=2))
)
BATCHES, W = [X[:200], X[200:]], normal(16, 16, seed=3)


def linear(params, x):
    return x @ params["w"]


def pruned(apply, params, batches=BATCHES, **options):
    return jax.device_get(asp.prune_with_data(apply, params, batches, **options)[0])


def keeps_two(scores):
    runs = scores.reshape(-1, 4, scores.shape[1])
    return (runs > np.sort(runs, 1)[:, 1:2]).reshape(scores.shape)


def error(weight, x=X):
    return np.square(x @ (weight - W)).sum()


def test_wanda():
    expected = W * keeps_two(abs(W) * np.linalg.norm(X, axis=0)[:, None])
    np.testing.assert_array_equal(pruned(linear, {"w": W}, method="wanda")["w"], expected)


def test_sparsegpt_is_the_optimal_brain_surgeon_an_input_at_a_time():
    x, start = normal(600, 136) @ (np.eye(136) + normal(136, 136) / 20), normal(136, 3, seed=1)
    hessian, weight = x.T @ x + 0.01 * np.square(x).sum(0).mean() * np.eye(136), np.float64(start)
    inverses = [np.linalg.inv(hessian[i:, i:])[0] for i in range(136)]
    for i, inverse in enumerate(inverses):
        if i % 4 == 0:
            keep = keeps_two(weight[i : i + 4] ** 2 / [[row[0]] for row in inverses[i : i + 4]])
        weight[i:] -= np.outer(inverse / inverse[0], weight[i] * ~keep[i % 4])
    found = pruned(linear, {"w": start}, [x.astype("f4")], method="sparsegpt")["w"]
    np.testing.assert_allclose(found, weight, atol=1e-4)


def test_each_method_beats_the_last_and_the_default_is_near_the_best_of_all_masks():
    found = [asp.prune_model({"w": W}, axes={"w": (0, 1)})[0]["w"]]
    found += [pruned(linear, {"w": W}, method=name)["w"] for name in ("wanda", "sparsegpt", "admm")]
    errors = list(map(error, found))
    assert errors == sorted(errors, reverse=True)
    best = np.inf
    for pairs in itertools.product(itertools.combinations(range(4), 2), repeat=4):
        kept = X[:, (np.array(pairs) + 4 * np.arange(4)[:, None]).ravel()]
        best = np.minimum(best, np.linalg.lstsq(kept, X @ W)[1])
    assert best.sum() < errors[-1] < 1.25 * best.sum()


def step(x, weight):
    return jnp.tanh(x @ weight / 8) + x


@pytest.mark.parametrize(
    "stacked",
    [
        lambda w, x: lax.scan(lambda x, w: (step(x, w), x), x, w),
        lambda w, x: lax.scan(
            jax.checkpoint(lambda x, w: (step(x, w), x)), x, w[::-1], reverse=True
        ),
        jax.jit(lambda w, x: step(step(x, w[0]), w[1])),
    ],
)
def test_stacked_layers_are_pruned_as_separate_ones(stacked):
    apart = pruned(lambda p, x: step(step(x, p["a"]), p["b"].T), {"a": W, "b": W})
    found = pruned(lambda p, x: stacked(p["w"], x), {"w": np.stack([W, W.T])})["w"]
    np.testing.assert_allclose(found, [apart["a"], apart["b"].T], atol=1e-3)


def test_a_later_layer_makes_up_for_an_earlier_one():
    def apply(params, x):
        return x @ params["a"] @ params["b"]

    params = {"a": W, "b": normal(16, 16, seed=4)}
    together = pruned(apply, params)
    alone = together | {"b": pruned(apply, params, exclude="a")["b"]}
    errors = [np.square(apply(p, X) - apply(params, X)).sum() for p in (together, alone)]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize("waiting_bytes", [0, 2**20])
def test_a_weight_in_a_loop_or_a_branch_has_the_inputs_of_every_use(waiting_bytes, monkeypatch):
    monkeypatch.setattr(_calibration, "_MOST_WAITING_BYTES", waiting_bytes)

    def apply(params, x):
        looped = lax.map(lambda rows: rows @ params["loop"], x.reshape(2, -1, 16))
        return looped, lax.cond(x[0, 0] == X[0, 0], lambda: x @ params["branch"], lambda: x)

    found = pruned(apply, {"loop": W, "branch": W})
    np.testing.assert_allclose(found["loop"], pruned(linear, {"w": W})["w"], atol=1e-3)
    np.testing.assert_allclose(
        found["branch"], pruned(linear, {"w": W}, BATCHES[:1])["w"], atol=1e-3
    )


def test_a_convolution_is_a_matmul_over_its_patches():
    layer = nn.Conv2D(8, 6, 2, stride=2, padding=1, dilation=2, groups=2, rngs=nnx.Rngs(0))
    images = normal(20, 8, 5, 5) * np.exp(normal(8, 1, 1))
    copy, masks = asp.prune_with_data(nn.Conv2D.__call__, layer, [images])
    assert masks["weight"].mean() == 0.5
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[
        ..., ::2, ::2, ::2, ::2
    ]
    patches = windows[:, 4:].transpose(0, 2, 3, 4, 5, 1).reshape(-1, 16)
    dense, found = (
        np.asarray(x.weight[3:]).transpose(2, 3, 1, 0).reshape(16, 3) for x in (layer, copy)
    )
    np.testing.assert_allclose(found, pruned(linear, {"w": dense}, [patches])["w"], atol=1e-4)


def test_equinox_ragged_inputs_another_pattern_and_16_bits():
    layer = eqx.nn.Linear(13, 5, dtype=jnp.bfloat16, key=jax.random.key(0))
    copy, masks = asp.prune_with_data(lambda f, x: jax.vmap(f)(x), layer, [X[:, :13]], n=1, m=3)
    assert copy.weight.dtype == jnp.bfloat16
    assert asp.check_sparsity(copy.weight, n=1, m=3, input_axis=-1)
    np.testing.assert_array_equal(masks["weight"], copy.weight != 0)
    assert masks["weight"].sum() == 5 * 5


@pytest.mark.parametrize("method", ["admm", "sparsegpt", "wanda"])
def test_dead_inputs_go_first_and_few_samples_are_sound(method):
    x = X * (np.arange(16) % 4 < 2)
    assert error(pruned(linear, {"w": W}, [x], method=method)["w"], x) < 1e-4 * error(0 * W, x)
    for few in (X[:1], 0 * X):
        with pytest.warns(UserWarning, match=r"w has only \d samples for its 16 inputs"):
            found = pruned(linear, {"w": W}, [few], method=method)["w"]
        assert error(found) < error(0 * W)


def test_padding_is_left_out_or_named():
    padded = np.concatenate([X, np.full((400, 16), np.nan, "f4")]).reshape(2, 400, 16)
    with pytest.raises(ValueError, match=r"w or its inputs are not finite.*is_real="):
        pruned(linear, {"w": W}, [padded])
    found = pruned(linear, {"w": W}, [padded], is_real=lambda x: np.isfinite(x[..., 0]))
    np.testing.assert_allclose(found["w"], pruned(linear, {"w": W})["w"], atol=1e-3)


def test_a_tied_weight_stays_dense_unless_its_axes_are_given(capsys, monkeypatch):
    def apply(params, ids):
        return params["table"][ids] @ params["w"] @ params["table"].T

    params, ids = {"table": X[:32], "w": W}, [np.arange(32)]
    with pytest.warns(UserWarning, match=r"table \(it also enters gather\)"):
        np.testing.assert_array_equal(pruned(apply, params, ids)["table"], X[:32])
    assert not capsys.readouterr().err
    monkeypatch.setattr(_prune_with_data, "_QUIET_SECONDS", 0)
    found = pruned(apply, params, ids, axes={"table": (1, 0)})
    assert asp.check_sparsity(found["table"], input_axis=1)
    assert "Pruned 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batches": iter(BATCHES)}, "read several times"),
        ({"batches": X}, r"\[batch\] for one"),
        ({"batches": []}, "empty"),
        ({"method": "magnitude"}, "method must be one of"),
        ({"exclude": "w"}, "nothing to prune"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pruned(linear, {"w": W}, **options)


def test_given_masks_hold_through_master_weights_and_averaging():
    """They keep the smaller weights, which `sparsify` itself would never choose."""
    masks = {"w": ~keeps_two(abs(W))}
    tx = optimizer.master_weights(
        optax.chain(
            optimizer.momentum(0.01),
            asp.sparsify(masks=masks),
            optimizer.model_average(0.5, min_average_window=2, max_average_window=4),
        )
    )
    params = {"w": W.astype(jnp.bfloat16), "kernel": W.astype(jnp.bfloat16)}
    grads = dict.fromkeys(params, normal(5, 16, 16).astype(jnp.bfloat16))
    path, state = jax.jit(lambda: trajectory(tx, params, grads))()
    last = jax.tree.map(lambda steps: steps[-1], path)
    for found in (path["w"][0], last["w"], optimizer.averaged_params(state, last)["w"]):
        np.testing.assert_array_equal(found != 0, masks["w"])
    assert list(asp.get_masks(state)) == ["w"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"masks": {"v": W > 0}}, "such as w; got v"),
        ({"masks": {"w": W[1:] > 0}}, r"booleans of shape \(16, 16\)"),
        ({"masks": {"w": W > 0}, "start_step": 3}, "leave out start_step"),
    ],
)
def test_masks_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        asp.sparsify(**options).init({"w": W})
