import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from paddlejax import io, models
from paddlejax._core.paths import leaves_by_path
from tests.support import store
from tests.support.compiling import quick_jit

PADDLE = store.load("paddle_resnets")
apply = quick_jit(lambda model, x: (model(x), model))


def abstract(name, **options):
    return nnx.eval_shape(lambda: getattr(models, name)(rngs=nnx.Rngs(0), **options))


@pytest.mark.parametrize("name", PADDLE["shapes"])
def test_keys_and_shapes_are_paddle_s(name):
    shapes = {
        key: list(leaf.shape) for key, leaf in leaves_by_path(nnx.state(abstract(name))).items()
    }
    assert shapes == PADDLE["shapes"][name]


@pytest.mark.parametrize(("name", "layout"), [("resnet18", "NCHW"), ("resnet50", "NHWC")])
def test_logits_and_statistics_match_paddle(name, layout):
    model, expected = abstract(name, data_format=layout), PADDLE["runs"][name]
    io.set_state_dict(model, store.seeded_weights(PADDLE["shapes"][name]))
    images = np.einsum(f"NCHW->{layout}", PADDLE["images"])
    for mode in ("eval", "train"):
        getattr(model, mode)()
        logits, model = apply(model, images)
        error = abs(np.array(logits)[:, :50] - expected[mode]).max()
        assert error < 1e-4 * abs(expected[mode]).max()
    variance = io.state_dict(model)["layer2.0.downsample.1._variance"]
    np.testing.assert_allclose(variance, expected["variance"], rtol=1e-5)


def test_zero_init_residual_silences_the_end_of_each_branch():
    @jax.jit
    def norms():
        """Only these are computed, so no convolution's weight is drawn."""
        state = nnx.state(models.resnet20(zero_init_residual=True, rngs=nnx.Rngs(0)))
        return {key: leaf for key, leaf in leaves_by_path(state).items() if leaf.ndim == 1}

    state = jax.device_get(norms())
    silent = [key for key, value in state.items() if key.endswith("weight") and not value.any()]
    assert silent == [f"layer{i}.{j}.bn2.weight" for i in (1, 2, 3) for j in range(3)]


def test_resnet20_has_the_usual_size():
    assert (
        sum(x.size for x in jax.tree.leaves(nnx.state(abstract("resnet20"), nnx.Param))) == 272_474
    )


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, (2, 10)),
        ({"num_classes": 0}, (2, 64, 1, 1)),
        ({"num_classes": 0, "with_pool": False}, (2, 64, 8, 8)),
    ],
)
def test_heads_in_bfloat16(options, shape):
    model = abstract("resnet20", dtype=jnp.bfloat16, **options)
    output = nnx.eval_shape(lambda model: model(jnp.ones((2, 3, 32, 32))), model)
    assert (output.shape, output.dtype) == (shape, jnp.bfloat16)
    assert model.bn1._variance.dtype == model.bn1.weight.dtype == jnp.float32
