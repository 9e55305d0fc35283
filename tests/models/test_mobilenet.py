import numpy as np
import pytest
from flax import nnx

from paddlejax import io, models
from tests.support import store
from tests.support.compiling import quick_jit
from tests.support.models_and_runs import filled

PADDLE = store.load("paddle_mobilenets")
apply = quick_jit(lambda model, x: (model(x), model))


@pytest.mark.parametrize(("run", "layout"), [*zip(PADDLE["runs"], ["NCHW", "NHWC"], strict=True)])
def test_keys_logits_and_statistics_match_paddle(run, layout):
    build = getattr(models, f"mobilenet_v3_{run['size']}")
    options = {"scale": run["scale"], "num_classes": 20, "data_format": layout}
    model = filled(lambda: build(**options, rngs=nnx.Rngs(0)))
    assert io.set_state_dict(model, store.seeded_weights(run["shapes"])) == ([], [])
    images = np.einsum(f"NCHW->{layout}", PADDLE["images"])
    for mode in ("eval", "train"):
        getattr(model, mode)()
        model.classifier.eval()
        logits, model = apply(model, images)
        assert abs(np.array(logits) - run[mode]).max() < 1e-4 * abs(run[mode]).max()
    variance = io.state_dict(model)["lastconv.1._variance"]
    np.testing.assert_allclose(variance, run["variance"], rtol=1e-5)


def test_feature_maps_and_bad_arguments():
    def features():
        model = models.mobilenet_v3_small(num_classes=0, with_pool=False, rngs=nnx.Rngs(0))
        return model(np.zeros((2, 3, 64, 64)))

    assert nnx.eval_shape(features).shape == (2, 576, 2, 2)
    for options in ({"size": "huge"}, {"scale": 0}, {"with_pool": False}):
        with pytest.raises(ValueError, match=next(iter(options))):
            models.MobileNetV3(**{"size": "small", **options}, rngs=nnx.Rngs(0))
