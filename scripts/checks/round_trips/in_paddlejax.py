"""Our side: open what Paddle left in a folder, train on, and write files for it to take back."""

import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from flax import nnx

from paddlejax import io, models
from scripts.checks.round_trips import optimizers_in_paddlejax
from tests.support import round_trip
from tests.support.carry_on import carry_on
from tests.support.round_trip import check


def open_resnet(folder, name):
    model = nnx.eval_shape(lambda: getattr(models, name)(rngs=nnx.Rngs(0)))
    io.set_state_dict(model, io.load(folder / f"{name}.pdparams"))
    model.eval()
    expected = np.load(folder / f"{name}.npz")
    logits = nnx.jit(lambda model, x: model(x))(model, expected["images"])
    what = f"{name}'s logits, up to {abs(logits).max():.1f}"
    check(what, {name: logits}, {name: expected["logits"]}, 1e-4)
    io.save(io.state_dict(model), folder / f"{name}-back.pdparams")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    carry_on(folder)
    optimizers_in_paddlejax.main(folder)
    for name in round_trip.RESNETS:
        open_resnet(folder, name)
    arrays = round_trip.arrays() | {"bfloat16": jnp.array([1.5, -2], jnp.bfloat16)}
    others = [7, 0.5, "text", None, {1}, (np.float32(2),)]
    io.save(arrays, folder / "flat.pdparams")
    io.save({"arrays": [arrays], "others": others}, folder / "nested.pdparams")
