"""Paddle's own sources and names, with only their imports changed."""

import json
import re

import numpy as np
import pytest
from flax import nnx

from paddlejax import io, nn, optimizer, vision
from tests.support import store
from tests.support.helpers import ROOT, normal
from tests.support.ports import runs

CENSUS = ROOT.parent / "shared" / "zoo-census.jsonl"
MANUAL = (ROOT / "docs" / "paddle.md").read_text("utf-8")


@pytest.mark.parametrize("name", runs.SMALL)
def test_a_run_from_paddle_carries_on_as_it_does_there(name):
    port, paddle = runs.source(name), store.load("paddle_ports")[name]
    arguments, *data = runs.SMALL[name]
    model = nnx.eval_shape(lambda: port.Model(*arguments, rngs=nnx.Rngs(0)))
    saved = io.load(store.FOLDER / "ports" / f"{name}.pdparams", keep_name_table=True)
    model.set_state_dict(saved)
    recipe = port.recipe()
    opt = nnx.Optimizer(model, getattr(optimizer, port.OPTIMIZER.lower())(**recipe), wrt=nnx.Param)
    pdopt = io.load(store.FOLDER / "ports" / f"{name}.pdopt")
    io.set_optimizer_state(opt, pdopt, saved, scheduler=recipe["learning_rate"])

    @nnx.jit
    def step(model, opt, *batch):
        loss, grads = nnx.value_and_grad(port.loss)(model, *batch)
        opt.update(model, grads)
        return loss

    steps = range(runs.STEPS, 2 * runs.STEPS)
    losses = [step(model, opt, *runs.batch(name, number, *data)) for number in steps]
    np.testing.assert_allclose(losses, paddle["losses"][runs.STEPS :], rtol=1e-5)
    reached, keys = model.state_dict(), [key for key, _ in model.named_parameters()]
    statistics = [key for key, _ in model.named_buffers()]
    assert keys == [key for key in paddle["order"] if key not in statistics]
    for group in filter(None, (keys, statistics)):
        ours, theirs, start = (
            np.concatenate([state[key].ravel() for key in group])
            for state in (reached, paddle["state"], saved)
        )
        assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs - start)


def test_the_manuals_port_runs():
    diff = re.search(r"```diff\n(.*?)```", MANUAL, re.DOTALL)[1]
    ours = [line[1:] for line in diff.splitlines() if not line.startswith("-")]
    exec("\n".join(ours), port := {})
    x = normal(2, 4, 3, 3)
    y = np.zeros((2, 6, 6), int)
    losses = [port["step"](port["model"], port["opt"], x, y) for _ in range(10)]
    assert losses[-1] < losses[0] / 2


@pytest.mark.skipif(not CENSUS.exists(), reason="needs the census of Paddle's model files")
def test_the_manual_lists_each_name_of_the_zoos_that_we_lack():
    homes = {"": nn, "nn": nn, "F": nn.functional, "init": nn.initializer}
    homes |= {"reg": optimizer, "vops": vision.ops}
    files = [json.loads(line)["uses"] for line in CENSUS.read_text("utf-8").splitlines()]

    def is_lacking(use):
        home, _, name = use.rpartition(".")
        return not hasattr(homes[home], name)

    lacking = [set(filter(is_lacking, uses)) for uses in files]
    assert sum(not names for names in lacking) >= 0.97 * len(files)
    manual = set(re.findall(r"`([\w.]+)`", MANUAL))
    assert set().union(*lacking) <= manual
