import jax
import numpy as np
from flax import nnx

from paddlejax import io, models, nn
from tests.support.models_and_runs import filled


def summarise(build, *shape):
    model = nnx.eval_shape(lambda: build(nnx.Rngs(0)))
    return io.summary(model, jax.ShapeDtypeStruct(shape, "float32"))


def test_resnet18_has_its_published_figures():
    summary = summarise(lambda rngs: models.resnet18(rngs=rngs), 1, 3, 224, 224)
    assert (summary.trainable_params, summary.total_params) == (11_689_512, 11_689_512 + 2 * 4800)
    assert round(summary.flops / 2e9, 3) == 1.814
    assert summary.layers[0] == ("conv1", "Conv2D", (1, 64, 112, 112), 9408, 2 * 9408 * 112**2)
    assert summary.layers[-1] == ("fc", "Linear", (1, 1000), 513_000, 1_024_000)
    assert sum(layer.flops for layer in summary.layers) == summary.flops


def test_flops_do_not_depend_on_the_form_that_a_cpu_takes():
    for batch, side in ((1, 3), (64, 40)):
        summary = summarise(
            lambda rngs: nn.Conv2D(8, 4, 3, padding=1, rngs=rngs), batch, 8, side, side
        )
        assert summary.flops == 2 * batch * side**2 * 8 * 4 * 9


def test_loops_and_attention_are_counted():
    lstm = summarise(lambda rngs: nn.LSTM(3, 5, direction="bidirect", rngs=rngs), 2, 7, 3)
    assert lstm.flops == 2 * 2 * (2 * 7) * (4 * 5) * (3 + 5)
    assert lstm.layers[0].output_shape == ((2, 7, 10), ((2, 2, 5), (2, 2, 5)))
    attention = summarise(lambda rngs: nn.MultiHeadAttention(8, 2, rngs=rngs), 3, 5, 8)
    assert attention.layers[-1][3:] == (0, 2 * 2 * 3 * 5 * 5 * 8)


def test_shared_idle_and_flax_layers_leave_the_model_as_it_was():
    class Model(nnx.Module):
        def __init__(self):
            self.first = self.second = filled(lambda: nnx.Linear(2, 2, rngs=nnx.Rngs(0)))
            self.idle = nn.BatchNorm2D(2)

        def __call__(self, x):
            return self.second(self.first(x))

    model = Model()
    assert io.summary(model, np.ones((1, 2))).layers == (
        ("first", "Linear", (1, 2), 6, 16),
        ("idle", "BatchNorm2D", None, 8, 0),
    )
    assert (type(model.first), model.idle.use_running_average) == (nnx.Linear, False)
