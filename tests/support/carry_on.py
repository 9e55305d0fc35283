"""Training on from the run that Paddle left in a folder, and writing it back for Paddle."""

import numpy as np
from flax import nnx

from paddlejax import asp, io, nn, optimizer
from tests.support import round_trip
from tests.support.round_trip import STEPS, check


@nnx.jit
def train_step(model, opt, x, y):
    opt.update(model, nnx.grad(lambda model: nn.functional.cross_entropy(model(x), y))(model))


def carry_on(folder):
    model = nnx.eval_shape(lambda: round_trip.network(nn, rngs=nnx.Rngs(0)))
    state = io.load(folder / "run.pdparams", keep_name_table=True)
    io.set_state_dict(model, state)
    tx = asp.decorate(optimizer.momentum(round_trip.learning_rate, 0.9, weight_decay=0.01))
    opt = nnx.Optimizer(model, tx, wrt=nnx.Param)
    io.set_optimizer_state(opt, io.load(folder / "run.pdopt"), state)
    for step in range(STEPS, 2 * STEPS):
        train_step(model, opt, *round_trip.batch(step))
    reached = io.state_dict(model)
    check("the run follows Paddle's next steps", reached, dict(np.load(folder / "leg2.npz")), 1e-5)

    steps = int(opt.step[...])
    scheduler = {"last_epoch": steps, "last_lr": round_trip.learning_rate(steps)}
    io.save(reached, folder / "back.pdparams")
    io.save(
        {**io.optimizer_state_dict(opt, state), "LR_Scheduler": scheduler}, folder / "back.pdopt"
    )
