"""A loaded program as a layer: transformations, training, pruning and export."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from paddlejax import asp, inference, io, nn, optimizer
from paddlejax._core.paths import leaves_by_path, tags_by_path
from paddlejax.inference._program import Value
from tests.support.helpers import normal
from tests.support.recorded_programs import (
    FORMATS,
    Sketch,
    assert_close,
    inputs,
    load,
    recorded,
    run_once,
)

(PICTURE,) = inputs("classifier")
(PROBABILITIES,) = recorded("pir")["classifier"]["outputs"]


@pytest.fixture(scope="module")
def classifier():
    return load("classifier")


def loss_of(model, *given):
    return jnp.sin(3 * jax.tree.leaves(model(*given))[0]).sum()


@pytest.mark.parametrize("kind", FORMATS)
def test_weights_keep_their_names_and_say_how_they_are_pruned(kind):
    model = load("classifier", kind)
    assert isinstance(model, nn.Layer)
    assert not model.training
    statistics = [f"batch_norm2d_{i}.w_{j}" for i in (0, 1) for j in (1, 2)]
    assert list(leaves_by_path(nnx.state(model, nnx.BatchStat))) == statistics
    affine = [f"batch_norm2d_{i}.{name}_0" for i in (0, 1) for name in "bw"]
    assert tags_by_path(nnx.state(model, nnx.Param)) == {
        **dict.fromkeys([*affine, "conv2d_2.b_0", "linear_0.b_0"]),
        "conv2d_0.w_0": (-3, -4),
        "conv2d_1.w_0": None,  # It is depthwise.
        "conv2d_2.w_0": (-3, -4),
        "linear_0.w_0": (-2, -1),
    }
    assert len(io.state_dict(model)) == 14


def test_the_axes_come_from_how_a_weight_is_used():
    tags = tags_by_path(load("tagger")) | tags_by_path(load("decoder"))
    assert tags["embedding_0.w_0"] is tags["tagger_0.w_0"] is None
    assert tags["lstm_cell_0.w_0"] == tags["gru_cell_0.w_1"] == (-1, -2)
    sketch, x, weight = Sketch(), Value("x"), Value("w", shape=(4, 4))
    y = sketch.matmul(sketch.matmul(x, weight), weight, transpose_y=True)
    assert tags_by_path(sketch.model([x], [y], {weight: normal(4, 4)})) == {"w": None}


def test_it_works_under_jit_and_vmap_and_at_another_size(classifier):
    mapped = jax.jit(jax.vmap(lambda model, x: model(x[None])[0], (None, 0)))(classifier, PICTURE)
    assert_close(mapped, PROBABILITIES)
    assert jax.eval_shape(classifier, normal(5, 3, 11, 6)).shape == (5, 4)
    assert_close(copy.deepcopy(classifier)(picture=PICTURE.astype(np.float64)), PROBABILITIES)


def test_as_in_paddle_a_declared_size_does_not_bind():
    sketch, x = Sketch(), Value("x", shape=(1, 640))
    assert jax.eval_shape(sketch.model([x], [sketch.relu(x)]), normal(2, 32)).shape == (2, 32)


def test_a_call_without_jit_is_traced_once(classifier):
    classifier(PICTURE)
    with jax.no_tracing(True):
        assert_close(nnx.clone(classifier)(PICTURE), PROBABILITIES)


def test_a_detector_traces_under_vmap_and_grad():
    model, given = load("anchor_free"), inputs("anchor_free")
    rows, counts = jax.eval_shape(jax.vmap(model), *(x[:, None] for x in given))
    assert (rows.shape, counts.shape) == ((2, 30, 6), (2, 1))
    assert jax.eval_shape(jax.grad(loss_of, 1), model, *given).shape == given[0].shape


@pytest.mark.parametrize("name", ["classifier", "ernie", "decoder"])
def test_gradients_and_running_statistics_are_paddles(name):
    model, expected = load(name), recorded("pir")[name]
    model.set_attributes(use_running_average=False)
    gradients, model = run_once(lambda m, x: (nnx.grad(loss_of)(m, *x), m), model, inputs(name))
    gradients = leaves_by_path(gradients)
    largest = max(np.abs(gradient).max() for gradient in expected["gradients"].values())
    assert expected["gradients"].keys() <= gradients.keys()
    for key, ours in gradients.items():
        theirs = expected["gradients"].get(key, 0)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * largest, err_msg=key)
    statistics = leaves_by_path(nnx.state(model, nnx.BatchStat))
    assert statistics.keys() == expected["statistics"].keys()
    for key, ours in statistics.items():
        assert_close(ours, expected["statistics"][key], label=key)


def test_dropout_is_on_in_training_and_differs_by_op_step_and_call():
    sketch, x = Sketch(), Value("x")

    def drop(sketch, x):
        return sketch.dropout(x, None, 0.5, mode="upscale_in_train")

    def step(sketch, i, total):
        i = sketch.add(i, 1)
        return sketch.less_than(i, 2), i, sketch.add(total, drop(sketch, x))

    _, total = sketch.loop(sketch.equal(0, 0), [0, x], step)
    model = sketch.model([x], [drop(sketch, x), drop(sketch, x), total], rngs=nnx.Rngs(0))
    ones = np.ones(64, np.float32)
    assert [set(y.tolist()) for y in model(ones)] == [{1}, {1}, {3}]
    model.train()
    first, second, total = map(np.asarray, model(ones))
    assert (set(first), set(total)) == ({0, 2}, {1, 3, 5})
    assert (first != second).any()
    assert (first != np.asarray(model(ones)[0])).any()


def test_modes_follow_a_parent_and_a_view(classifier):
    parent = nn.Sequential(nnx.clone(classifier))
    parent.train()
    with pytest.raises(ValueError, match=r"dropout needs load\(\.\.\., rngs="):
        parent(PICTURE)
    view = nnx.view(parent, deterministic=True, use_running_average=True)
    assert_close(view(PICTURE), PROBABILITIES)


def test_outputs_cut_the_program(classifier):
    model = load("classifier", outputs=["logits", *classifier.output_names])
    logits, probabilities = model(PICTURE)
    assert_close(probabilities, PROBABILITIES)
    assert_close(np.exp(logits) / np.exp(logits).sum(1, keepdims=True), PROBABILITIES)
    assert np.ptp(np.exp(logits).sum(1)) > 0
    (pooled,) = (op.results[0].name for op in model._plan.program.ops if op.name == "flatten")
    features = load("classifier", outputs=pooled)
    assert jax.eval_shape(features, PICTURE).shape == (2, 8)
    assert "linear_0.w_0" not in io.state_dict(features)


def test_a_pruned_model_trains_stays_sparse_and_is_saved_whole(tmp_path):
    model = load("classifier", outputs="logits", rngs=nnx.Rngs(0))
    pruned, masks = asp.prune_model(nnx.state(model, nnx.Param))
    assert sorted(masks) == ["conv2d_2.w_0", "linear_0.w_0"]
    nnx.update(model, pruned)
    trainer = nnx.Optimizer(
        model, optax.chain(optimizer.adam(0.05), asp.sparsify(masks=masks)), wrt=nnx.Param
    )

    @nnx.jit
    def step(model, trainer):
        loss, gradients = nnx.value_and_grad(
            lambda model: nn.functional.cross_entropy(model(PICTURE), jnp.array([3, 1]))
        )(model)
        trainer.update(model, gradients)
        return loss

    model.train()
    losses = [float(step(model, trainer)) for _ in range(30)]
    assert np.mean(losses[-5:]) < losses[0] / 4
    inference.save(model, tmp_path)
    state, saved = io.state_dict(model), io.state_dict(inference.load(tmp_path))
    jax.tree.map(np.testing.assert_array_equal, state, saved)
    assert all(((saved[key] != 0) == mask).all() for key, mask in masks.items())


def test_a_cut_model_saves_the_bytes_that_it_read(tmp_path):
    model = load("anchor_free", "legacy", outputs="picture")
    inference.save(model, tmp_path / "model")
    for file, content in recorded("legacy")["anchor_free"]["files"].items():
        assert (tmp_path / file).read_bytes() == content.tobytes()
    with pytest.raises(TypeError, match="got a ReLU"):
        inference.save(nn.ReLU(), tmp_path)


def test_pruning_with_data_beats_pruning_by_size(classifier):
    batch = normal(32, 3, 8, 8) + normal(32, 3, 1, 1, seed=1)
    with_data, masks = asp.prune_with_data(lambda model, x: model(x), classifier, [batch])
    assert sorted(masks) == ["conv2d_2.w_0", "linear_0.w_0"]
    dense = classifier(batch)
    by_size = asp.prune_model(classifier)[0]
    errors = [np.abs(np.subtract(model(batch), dense)).mean() for model in (with_data, by_size)]
    assert errors[0] < errors[1] / 2


def test_a_summary_counts_its_weights_and_products(classifier):
    summary = io.summary(classifier, PICTURE)
    assert (summary.total_params, summary.trainable_params) == (460, 428)
    assert summary.flops == 2 * 2 * (16 * (216 + 72 + 64) + 32)


@pytest.mark.parametrize("name", ["classifier", "ernie", "detr", "branches"])
def test_an_export_takes_any_batch(name, tmp_path):
    given = inputs(name)
    io.export_model(load(name), tmp_path / "model", *(x[:1] for x in given), platforms=["cpu"])
    outputs = jax.tree.leaves(io.load_exported(tmp_path / "model")(*given))
    for ours, theirs in zip(outputs, recorded("pir")[name]["outputs"], strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("name", ["ernie", "tagger", "anchor_free", "yolo_v3", "detr", "decoder"])
def test_shapes_are_folded_with_a_free_batch_too(name, kind):
    (batch,) = jax.export.symbolic_shape("batch")
    given = map(jax.typeof, inputs(name))
    free = [jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in given]
    assert "batch" in str(jax.tree.leaves(jax.eval_shape(load(name, kind), *free))[-1].shape)


def test_an_export_may_leave_a_loops_length_free(tmp_path):
    (x,), (expected,) = inputs("decoder"), recorded("pir")["decoder"]["outputs"]
    options = {"shapes": ["batch, time, 4"], "platforms": ["cpu"]}
    io.export_model(load("decoder"), tmp_path / "model", x[:1, :1], **options)
    assert_close(io.load_exported(tmp_path / "model")(x), expected)


def test_with_64_bits_integers_and_doubles_are_kept():
    model, expected = load("decoder"), recorded("pir")["decoder"]["outputs"][0]
    with jax.enable_x64(True):
        assert jax.eval_shape(load("tagger"), *inputs("tagger"))[-1].dtype == np.int64
        wide = jax.eval_shape(load("classifier"), PICTURE.astype(np.float64))
        assert wide.dtype == np.float64
        assert_close(model(*inputs("decoder")), expected)
