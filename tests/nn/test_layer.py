"""The base class, in the ways in which Paddle's models use it."""

import collections
import copy
import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import asp, io, models, nn, optimizer
from paddlejax._core.attributes import attributes_by_path
from paddlejax.nn import functional as F
from paddlejax.nn.initializer import Constant
from tests.support.compiling import quick_jit
from tests.support.helpers import normal, run_python

ONES = np.ones((1, 2), np.float32)


class Scale(nn.Layer):
    def __init__(self, factor):
        super().__init__()
        self.factor = self.create_parameter([2], default_initializer=Constant(factor))

    def forward(self, x):
        return x * self.factor


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.widths, self.last = [2, 2], None
        self.stages = []
        for i in range(2):
            self.stages.append([self.add_sublayer(f"stage.{i}", Scale(2.0 + i))])
        self.steps = [Scale(5.0)]
        self.block = nn.Sequential(*self.steps)
        self.by_name = {"first": self.stages[0][0], "size": 2}
        self.last = Scale(7.0)
        self.shift = self.create_parameter([2], is_bias=True)
        self.register_buffer("calls", 0)
        self.register_buffer("table", np.ones(2), persistable=False)

    def forward(self, x):
        if self.training:
            self.calls = self.calls + 1
        for (stage,) in self.stages:
            x = stage(x)
        return self.last(self.steps[0](x)) * self.table + self.shift


KEYS = ["shift", "stage.0.factor", "stage.1.factor", "block.0.factor", "last.factor"]
COPIES = [lambda net: net, nnx.clone, copy.deepcopy, lambda net: jax.tree.map(lambda x: x, net)]


@pytest.mark.parametrize("copied", COPIES)
def test_keys_come_in_paddles_order_and_plain_lists_add_none(copied):
    net = copied(Net())
    assert [name for name, _ in net.named_parameters()] == KEYS
    assert sorted(io.state_dict(net)) == sorted([*KEYS, "calls"])
    assert [name for name, _ in net.named_buffers("net")] == ["net.calls", "net.table"]
    assert [name for name, _ in net.named_children()] == ["stage.0", "stage.1", "block", "last"]
    assert net.by_name["first"] is net.stages[0][0] is net.sublayers()[0]
    assert net.parameters(include_sublayers=False) == [net.shift]


def test_gradients_reach_sublayers_through_plain_lists_and_buffers_move():
    net = Net()
    grads = nnx.jit(nnx.grad(lambda net: net(ONES).sum()))(net)
    assert grads["stage.0"]["factor"][...].tolist() == [105, 105]
    assert int(net.calls[...]) == 1
    net.eval()
    assert nnx.jit(Net.__call__)(net, ONES).tolist() == [[210, 210]]
    assert int(net.calls[...]) == 1


def test_a_layer_with_no_name_is_refused_and_a_list_of_references_cannot_change():
    class Forgetful(nn.Layer):
        def __init__(self):
            self.blocks = []
            self.blocks.append(Scale(1.0))

    with pytest.raises(ValueError, match=r"Forgetful\.blocks holds a layer .* nn\.LayerList"):
        Forgetful()
    with pytest.raises(AttributeError, match="append"):
        Net().steps.append(Scale(1.0))


class Indirect(nn.Layer):
    def __init__(self, tie):
        self.scale = Scale(2.0)
        self.run = tie(self)

    def scaled(self, x, times=1):
        return times * self.scale(x)

    def forward(self, x):
        return (self.run if callable(self.run) else self.run[0])(x)


TIES = {
    "method": lambda net: net.scaled,
    "a sublayer's method": lambda net: net.scale.forward,
    "closure": lambda net: lambda x: net.scale(x),
    "default": lambda net: lambda x, factor=net.scale.factor: x * factor,
    "partial": lambda net: functools.partial(net.scaled, times=1),
    "list of methods": lambda net: [net.scaled],
    "ordered dict": lambda net: collections.OrderedDict({0: net.scale}),
}


@pytest.mark.parametrize("tie", TIES.values(), ids=TIES)
def test_gradients_reach_sublayers_through_functions(tie):
    net = Indirect(tie)
    grads = nnx.grad(lambda net: net(3 * ONES).sum())(net)
    assert grads["scale"]["factor"][...].tolist() == [3, 3]
    assert jax.tree.map(lambda x: 2 * x, net)(ONES).tolist() == [[4, 4]]
    assert list(io.state_dict(net)) == ["scale.factor"]


def test_a_function_of_another_model_stays_as_it_is_and_a_reference_can_be_replaced():
    net, other = Indirect(TIES["method"]), Scale(7.0)
    net.run = other.forward
    assert nnx.clone(net)(ONES).tolist() == jax.jit(lambda net: net(ONES))(net).tolist() == [[7, 7]]
    net.run = [net.scale]
    del net.run
    assert not hasattr(net, "run")


def test_what_a_copy_cannot_follow_is_not_silent():
    net = Indirect(lambda net: [])
    net.run.append(net.scale)
    with pytest.warns(UserWarning, match=r"Indirect\.run was filled after __init__"):
        net(ONES)
    net.run = [net.scale]
    with pytest.warns(UserWarning, match=r"Indirect\.scaled takes the place of a method"):
        net.scaled = net.scale.forward
    with pytest.raises(TypeError, match="Define forward in a subclass"):
        net.forward = jnp.negative


def test_lists_may_hold_gaps_and_unnamed_layers_without_state():
    net = Indirect(lambda net: [nn.Flatten(0)])
    assert nnx.jit(Indirect.__call__)(net, ONES).shape == (2,)
    layers = nn.LayerList([None, Scale(1.0), None])
    del layers[0]
    assert list(io.state_dict(layers)) == ["0.factor"]
    assert nnx.clone(layers)[1] is None
    assert not hasattr(layers, "2")
    with pytest.raises(TypeError, match="argument 0 is None"):
        nn.Sequential(None)


def test_an_array_replaces_none_and_a_sown_value_leaves_no_trace():
    net = Net()
    before = jax.tree.structure(net)
    net.seen = nnx.Intermediate(1.0)
    nnx.pop(net, nnx.Intermediate)
    assert jax.tree.structure(net) == before
    net.anchors = None
    net.anchors = jnp.arange(2)
    assert nnx.clone(net).anchors.tolist() == [0, 1]


def test_a_forward_may_be_built_on_the_inherited_call():
    class Doubled(nn.ReLU):
        def forward(self, x):
            return 2 * super().__call__(x)

        def __call__(self, x):
            return self.forward(x)

    class Aliased(nn.ReLU):
        forward = nn.ReLU.__call__

    class Wrapped(nn.ReLU):
        def forward(self, x):
            return 3 * self(x)

    class First(nn.Sequential):
        def forward(self, x):
            return self[0](x)

    assert (Wrapped()(ONES).tolist(), Wrapped().forward(ONES).tolist()) == ([[1, 1]], [[3, 3]])
    assert First(nn.Identity(), nn.ReLU())(-ONES).tolist() == [[-1, -1]]
    assert Doubled()(ONES).tolist() == [[2, 2]]
    assert Aliased().forward(-ONES).tolist() == [[0, 0]]


def test_a_seed_gives_an_encoder_layer_its_weights_before_its_last_dropouts_keys():
    layer, rngs = nn.TransformerEncoderLayer(4, 2, 4, rngs=nnx.Rngs(0)), nnx.Rngs(0)
    nn.MultiHeadAttention(4, 2, 0.1, rngs=rngs)
    for linear in (layer.linear1, layer.linear2):
        np.testing.assert_array_equal(linear.weight[...], nn.Linear(4, 4, rngs=rngs).weight[...])


def test_paddles_positional_inplace_is_not_taken_for_an_axis():
    with pytest.raises(TypeError, match="inplace=False by keyword"):
        nn.Dropout(0.5, False)


def test_a_summary_does_not_count_frozen_parameters_as_trainable():
    summary = io.summary(nn.LayerNorm(2, weight_attr=nn.ParamAttr(trainable=False)), ONES)
    assert (summary.total_params, summary.trainable_params) == (4, 2)


def test_a_subclass_extends_its_parents_list_and_flax_data_keeps_its_keys():
    class Deeper(Net):
        def __init__(self):
            super().__init__()
            self.stages.append([self.add_sublayer("more", Scale(10.0))])
            self.own = nnx.data([Scale(1.0)])

    net = Deeper()
    assert len(net.stages) == 3
    assert [name for name, _ in net.named_parameters()][-1] == "own.0.factor"
    assert "own.0.factor" in io.state_dict(net)


def test_the_mode_reaches_every_layer_and_comes_back_to_the_same_structure():
    model = nn.Sequential(Net(), nn.BatchNorm(2), nn.Dropout(0.0))
    before = jax.tree.structure(model)
    model.eval()
    assert {layer.training for layer in model.sublayers(include_self=True)} == {False}
    model.train()
    assert jax.tree.structure(model) == before
    model[1].training = False
    assert (model[1].use_running_average, model.training) == (True, True)
    assert not nnx.view(model, deterministic=True)[0].training
    assert not nn.BatchNorm(2, is_test=True).training


def test_apply_visits_children_first_and_a_shared_layer_once():
    shared, seen = nn.ReLU(), []
    model = nn.Sequential(nn.Sequential(shared), shared, nnx.Dropout(0.0))
    assert model.apply(seen.append) is model
    assert seen == [shared, model[0], model[2], model]


@pytest.mark.parametrize("name", ["forward", "apply", "training", "parameters", "children"])
def test_containers_take_sublayers_named_like_the_methods(name):
    model = nn.Sequential((name, Scale(2.0)), ("after", Scale(3.0)))
    model.eval()
    assert jax.jit(lambda model: model(ONES))(model).tolist() == [[6, 6]]
    assert list(nn.LayerDict({name: model})) == [name]


def test_add_sublayer_adds_a_step_or_replaces_one():
    model = nn.Sequential(Scale(2.0))
    model.add_sublayer("conv.0", Scale(3.0))
    model.add_sublayer("0", Scale(5.0))
    assert model(ONES).tolist() == [[15, 15]]
    assert list(io.state_dict(model)) == ["0.factor", "conv.0.factor"]


def test_dicts_and_lists_keep_their_order_in_a_copy():
    layers = nn.LayerDict([("z", Scale(1.0)), ("a", Scale(2.0)), ("m", Scale(3.0))])
    del layers["a"]
    assert list(nnx.clone(layers)) == ["z", "m"]
    assert sorted(io.state_dict(layers)) == ["m.factor", "z.factor"]
    with pytest.raises(ValueError, match="'keys' is a method"):
        layers["keys"] = Scale(1.0)
    many = nnx.clone(nn.ParameterList(nnx.Param(np.float32(i)) for i in range(12)))
    assert (
        [p.get_value() for p in many] == [p.get_value() for p in many.parameters()] == [*range(12)]
    )


def test_every_module_is_a_layer_and_a_subclass_may_override_either_method():
    classes = [getattr(package, name) for package in (nn, models) for name in package.__all__]
    modules = [c for c in classes if inspect.isclass(c) and issubclass(c, nnx.Module)]
    assert [kind for kind in modules if not issubclass(kind, nn.Layer)] == []
    assert [kind for kind in modules if kind.__call__ is not nn.Layer.__call__] == []

    class AsInPaddle(nn.ReLU):
        def forward(self, x):
            return 2 * super().forward(x)

    class AsInFlax(AsInPaddle):
        def __call__(self, x):
            return 3 * super().__call__(x)

    assert AsInFlax()(ONES).tolist() == [[6, 6]]


def test_attributes_ride_on_each_parameter_of_a_stack():
    attr = nn.ParamAttr(learning_rate=0.5, regularizer=optimizer.L2Decay(0.1), need_clip=False)

    def make():
        layer = nn.TransformerDecoderLayer(
            4, 2, 4, weight_attr=[None, attr, None], rngs=nnx.Rngs(0)
        )
        return nn.TransformerDecoder(layer, 2)

    found = attributes_by_path(nnx.state(nnx.eval_shape(make), nnx.Param))
    names = "q_proj", "k_proj", "v_proj", "out_proj"
    assert set(found) == {f"layers.{i}.cross_attn.{name}.weight" for i in "01" for name in names}
    assert {(a.learning_rate, a.regularizer.coeff, a.need_clip) for a in found.values()} == {
        (0.5, 0.1, False)
    }


def test_a_parameter_of_ones_own_is_pruned_only_along_axes_that_it_names():
    layer = nn.Layer()
    layer.table = layer.create_parameter([4, 4], Constant(1.0))
    layer.matrix = layer.create_parameter([4, 4], Constant(1.0), sparse_axes=(0, 1))
    state = jax.eval_shape(asp.sparsify().init, nnx.state(layer, nnx.Param))
    assert list(asp.get_masks(state)) == ["matrix"]


@pytest.mark.parametrize(
    ("layer", "shape", "shared"),
    [
        (lambda rngs: nn.Dropout2D(0.25, rngs=rngs), (40, 50, 2, 3), (2, 3)),
        (lambda rngs: nn.Dropout3D(0.25, "NDHWC", rngs=rngs), (40, 1, 2, 3, 50), (1, 2, 3)),
        (lambda rngs: lambda x: F.dropout1d(x, 0.25, key=rngs()), (40, 50, 3), (2,)),
    ],
)
def test_channel_dropout_drops_whole_channels(layer, shape, shared):
    y = np.asarray(quick_jit(lambda x: layer(nnx.Rngs(0))(x))(np.ones(shape, np.float32)))
    np.testing.assert_array_equal(y.min(shared), y.max(shared))
    np.testing.assert_allclose(np.unique(y), [0, 4 / 3])
    assert abs((y == 0).mean() - 0.25) < 4 * np.sqrt(0.25 * 0.75 / 2000)


def test_alpha_dropout_keeps_the_first_two_moments():
    x = normal(40_000)
    y = np.asarray(quick_jit(lambda x: nn.AlphaDropout(0.3, rngs=nnx.Rngs(0))(x))(x))
    np.testing.assert_allclose(
        [y.mean(), y.var(), (y == np.median(y[y < 0])).mean()], [0, 1, 0.3], atol=0.02
    )


def test_instance_norm_follows_its_layout_and_refuses_running_statistics():
    """Paddle takes the second axis for the channels, whatever `data_format` says."""
    x = normal(2, 3, 4, 5)
    expected = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
    found = quick_jit(lambda x: nn.InstanceNorm2D(5, data_format="NHWC")(x))(x)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(ValueError, match="no running statistics"):
        F.instance_norm(x, use_input_stats=False)


def test_trainable_statistics_are_the_batchs_after_eval_in_the_gradient_too():
    """Paddle's output uses them, but its gradient uses the running ones."""

    def gradient(is_test):
        norm = nn.BatchNorm(2, is_test=is_test, trainable_statistics=True)
        return jax.jit(nnx.grad(lambda norm, x: norm(x)[0].sum())).lower(norm, ONES).as_text()

    assert gradient(True) == gradient(False)


def test_a_cell_with_dropout_draws_anew_at_each_step_and_call():
    class Noisy(nn.RNNCellBase):
        state_shape = (64,)

        def __init__(self):
            self.dropout = nn.Dropout(0.5, rngs=nnx.Rngs(0))

        def forward(self, inputs, states, gain):
            return gain * self.dropout(inputs), states + 1

    rnn, call = nn.RNN(Noisy()), nnx.jit(lambda rnn, x, n: rnn(x, None, n, gain=0.5))
    (first, states), (second, _) = (
        call(rnn, np.ones((3, 2, 64)), np.array([2, 1, 3])) for _ in "ab"
    )
    assert len({tuple(row) for row in np.concatenate([first[0], second[0]])}) == 4
    np.testing.assert_array_equal(states[:, 0], [2, 1, np.nan])


@pytest.mark.parametrize("capacity", [None, 4])
def test_decoding_token_by_token_equals_decoding_at_once(capacity):
    @quick_jit
    def both(x, memory):
        decoder = nn.TransformerDecoder(
            nn.TransformerDecoderLayer(4, 2, 4, 0.0, rngs=nnx.Rngs(0)), 1
        )
        head, cache = decoder(
            x[:, :2], memory, cache=decoder.gen_cache(memory, capacity=capacity), is_causal=True
        )
        tail, _ = decoder(x[:, 2:], memory, cache=cache)
        return jnp.concatenate([head, tail], 1), decoder(x, memory, np.tri(3, dtype=bool))

    np.testing.assert_allclose(*both(normal(2, 3, 4), normal(2, 5, 4)), atol=1e-5)


def test_a_synchronised_norm_in_a_shard_map_is_the_norm_of_the_whole_batch():
    run_python(
        """
        import chex, jax, numpy as np
        from flax import nnx
        from paddlejax import nn

        def run(model, x):
            def call(x):
                return (copy := nnx.clone(model))(x), copy
            y, pull_back, moved = jax.vjp(call, x, has_aux=True)
            return y, pull_back(y * x)[0], moved[0]._variance[...]

        x = (np.random.RandomState(0).randn(4, 3, 2, 2) + np.arange(4)[:, None, None, None])
        model = nn.Sequential(nn.BatchNorm2D(3), nn.ReLU())
        expected = jax.jit(run)(model, x)
        model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
        mesh, rows, whole = jax.sharding.Mesh(jax.devices(), "data"), jax.P("data"), jax.P()
        specs = {"in_specs": (whole, rows), "out_specs": (rows, rows, whole)}
        found = jax.jit(jax.shard_map(run, mesh=mesh, **specs))(model, x)
        chex.assert_trees_all_close(*jax.device_get((found, expected)), atol=1e-5)
        """,
        devices=2,
    )
