import collections
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax import nnx
from jax._src import xla_bridge

import kernels_pallas
from paddlejax import io, nn
from paddlejax._core.paths import leaves_by_path
from paddlejax.nn._internal import STORED
from tests.support import store
from tests.support.helpers import normal, run_python
from tests.support.models_and_runs import filled

Pair = collections.namedtuple("Pair", "logits mean")


class Calls(nnx.Module):
    def __init__(self, function):
        self.function = function

    def __call__(self, *inputs):
        return self.function(*inputs)


def test_a_model_runs_at_any_batch_size_in_a_process_without_its_class(tmp_path):
    class Model(nnx.Module):
        def __init__(self, rngs):
            self.image = nn.Sequential(
                nn.Conv2D(3, 4, 3, rngs=rngs),
                nn.BatchNorm2D(4),
                nn.MaxPool2D(2),
                nn.Dropout(rngs=rngs),
            )
            self.encoder = nn.TransformerEncoderLayer(4, 2, 8, rngs=rngs)
            self.rnn = nn.LSTM(4, 3, rngs=rngs)

        def __call__(self, images, mask):
            x = self.image(images).reshape(images.shape[0], 4, 4)
            return self.rnn(self.encoder(x, mask))[0]

    model = nnx.eval_shape(lambda: Model(nnx.Rngs(0)))
    shapes = {path: leaf.shape for path, leaf in leaves_by_path(nnx.state(model, STORED)).items()}
    io.set_state_dict(model, store.seeded_weights(shapes))
    images, mask = normal(5, 3, 6, 6), np.tri(4, dtype=bool)
    io.export_model(model, tmp_path / "model.export", images[:2], mask)
    assert not model.image[3].deterministic
    model.eval()
    expected = jax.jit(lambda model: model(images, mask))(model)
    np.savez(tmp_path / "data.npz", images=images, mask=mask, expected=expected)
    error = run_python(f"""
        import numpy as np, paddlejax
        model = paddlejax.io.load_exported({str(tmp_path / "model.export")!r})
        images, mask, expected = np.load({str(tmp_path / "data.npz")!r}).values()
        print(max(abs(model(images[:n], mask) - expected[:n]).max() for n in (1, 5)))
    """)
    assert float(error) < 1e-5

    program = safetensors.numpy.load_file(tmp_path / "model.export")["@program"]
    exported = jax.export.deserialize(bytearray(program))
    assert exported.platforms == ("cpu", "cuda", "rocm", "tpu")
    assert "mosaic" not in exported.mlir_module()


def test_containers_free_axes_and_transformations(tmp_path):
    def function(x, scale):
        return {"z": Pair(x * scale["by"], x.mean(1)), "a": [None, (x.astype(jnp.bfloat16),)]}

    inputs = jax.ShapeDtypeStruct((1, 2), "float32"), {"by": 2.0}
    io.export_model(Calls(function), tmp_path / "m", *inputs, shapes=["batch, time", None])
    output = jax.jit(io.load_exported(tmp_path / "m"))(np.ones((2, 3)), {"by": 3.0})
    assert output["z"].logits.tolist() == [[3] * 3] * 2
    assert (output["z"].mean.shape, output["a"][0], output["a"][1][0].dtype) == (
        (2,),
        None,
        jnp.bfloat16,
    )


@pytest.fixture
def no_back_end_named_cpu(monkeypatch):
    """As under `JAX_PLATFORMS=cuda`, there is a default back end, and asking for "cpu" fails."""
    find = xla_bridge._get_backend_uncached

    def find_any_other(platform=None):
        if platform == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return find(platform)

    monkeypatch.setattr(xla_bridge, "_get_backend_uncached", find_any_other)
    xla_bridge.get_backend.cache_clear()
    with pytest.raises(RuntimeError, match="Unknown backend"), jax.default_device("cpu"):
        jax.local_devices(backend=jax.config.jax_default_device)


@pytest.mark.usefixtures("no_back_end_named_cpu")
@pytest.mark.parametrize("shapes", [None, [None]], ids=["any batch", "fixed"])
def test_export_and_summary_need_no_cpu_back_end(tmp_path, shapes):
    def build(rngs):
        image = nn.Conv2D(2, 4, 3, rngs=rngs), nn.MaxPool2D(2), nn.Flatten()
        softmax = Calls(lambda x: kernels_pallas.masked_softmax(x, np.arange(4) < 3))
        return nn.Sequential(*image, nn.LayerNorm(4), softmax)

    model, images = filled(lambda: build(nnx.Rngs(0))), normal(3, 2, 4, 4)
    assert io.summary(model, images).flops == 2 * (3 * 2 * 2) * (4 * 2 * 3 * 3)
    io.export_model(model, tmp_path / "model.export", images, shapes=shapes)
    assert set(io.state_dict(model)) < set(safetensors.numpy.load_file(tmp_path / "model.export"))


def test_mistakes_are_named(tmp_path):
    path = tmp_path / "model"
    with pytest.raises(TypeError, match="an example"):
        io.export_model(nn.ReLU(), path)
    with pytest.raises(TypeError, match="returns a set"):
        io.export_model(Calls(lambda x: {1}), path, np.ones(1))
    assert not path.exists()

    layer = filled(lambda: nn.Linear(2, 1, dtype=jnp.bfloat16, rngs=nnx.Rngs(0)))
    io.export_model(layer, path, np.ones((1, 2)))
    with pytest.raises(ValueError, match=r"takes float32\[batch, 2\], .* on float32\[1, 3\]"):
        io.load_exported(path)(np.ones((1, 3)))
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(ValueError, match="truncated"):
        io.load_exported(path)
    io.save({}, path)
    with pytest.raises(ValueError, match="not written by export_model"):
        io.load_exported(path)
    for version, message in ((1, "damaged"), (2, "Upgrade paddlejax")):
        metadata = {"paddlejax_export": json.dumps({"format_version": version})}
        safetensors.numpy.save_file({"w": np.ones(1)}, path, metadata)
        with pytest.raises(ValueError, match=message):
            io.load_exported(path)


def test_a_model_exported_under_a_mesh_runs_on_one_device(tmp_path):
    output = run_python(
        f"""
        import jax, numpy as np
        from flax import nnx
        from paddlejax import io, nn

        x, path = np.ones((2, 3), "f4"), {str(tmp_path / "m.export")!r}
        for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
            with jax.set_mesh(jax.make_mesh((2,), ("data",), axis_types=(kind,))):
                ones, rngs = jax.nn.initializers.ones, nnx.Rngs(0)
                model = nn.Sequential(nn.Linear(3, 1, ones, rngs=rngs), nn.Dropout(rngs=rngs))
                io.export_model(model, path, jax.device_put(x, jax.P("data")))
            print(io.load_exported(path)(x).tolist())
        """,
        devices=2,
    )
    assert output.splitlines() == ["[[3.0], [3.0]]"] * 2


def test_an_export_in_64_bits_says_that_it_needs_them(tmp_path):
    with jax.enable_x64():
        io.export_model(Calls(jnp.negative), tmp_path / "e", np.ones(2, np.int64))
        assert io.load_exported(tmp_path / "e")(np.array([2**40])).tolist() == [-(2**40)]
    with pytest.raises(ValueError, match="needs jax_enable_x64"):
        io.load_exported(tmp_path / "e")
