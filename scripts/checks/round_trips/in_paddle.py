"""Paddle's side: `leave FOLDER` writes files, and `return FOLDER` checks those that came back."""

import os
import sys
from pathlib import Path

os.environ["FLAGS_enable_pir_api"] = "0"  # noqa: SIM112 (asp.decorate fails without it)

import numpy as np
import paddle
from paddle.incubate import asp

from scripts.checks.round_trips import optimizers_in_paddle
from tests.support import round_trip
from tests.support.round_trip import STEPS, check


def sparse_run():
    paddle.seed(0)
    model = round_trip.network(paddle.nn)
    scheduler = paddle.optimizer.lr.StepDecay(0.1, 3, 0.5)
    momentum = paddle.optimizer.Momentum(scheduler, 0.9, model.parameters(), weight_decay=0.01)
    optimizer = asp.decorate(momentum)
    asp.prune_model(model)
    trainable = [p for p in model.parameters() if not p.stop_gradient]

    def train(first):
        for step in range(first, first + STEPS):
            x, y = map(paddle.to_tensor, round_trip.batch(step))
            paddle.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            scheduler.step()
            for parameter in trainable:
                parameter.stop_gradient = False  # In 3.3, masking a weight freezes it.
            optimizer.clear_grad()
        return {key: value.numpy().copy() for key, value in model.state_dict().items()}

    return model, optimizer, train


def begin_run(folder):
    """Save after one leg, and note where Paddle itself is after the next two."""
    model, optimizer, train = sparse_run()
    train(0)
    paddle.save(model.state_dict(), str(folder / "run.pdparams"))
    paddle.save(optimizer.state_dict(), str(folder / "run.pdopt"))
    for leg in (2, 3):
        np.savez(folder / f"leg{leg}.npz", **train((leg - 1) * STEPS))


def finish_run(folder):
    model, optimizer, train = sparse_run()
    assert model.set_state_dict(paddle.load(str(folder / "back.pdparams"))) == ([], [])
    optimizer.set_state_dict(paddle.load(str(folder / "back.pdopt")))
    conv, linear = model[3].weight.numpy(), model[5].weight.numpy()
    for rows in (conv.transpose(3, 2, 0, 1).reshape(-1, conv.shape[1]), linear.T):
        assert asp.check_mask_1d(rows, 2, 4)
        assert asp.calculate_density(rows) == 0.5
    print("  the run loads back in Paddle, still 2:4")
    check("and its next steps there", train(2 * STEPS), dict(np.load(folder / "leg3.npz")), 1e-5)


def save_resnets(folder):
    images = np.random.RandomState(0).standard_normal((2, 3, 224, 224)).astype(np.float32)
    for name in round_trip.RESNETS:
        model, x = getattr(paddle.vision.models, name)(), paddle.to_tensor(images)
        with paddle.no_grad():
            for layer in model.sublayers():  # So that one batch sets the statistics.
                if isinstance(layer, paddle.nn.BatchNorm2D):
                    layer._momentum = 0.0
            model(x + paddle.randn(x.shape) / 4)
            model.eval()
            np.savez(folder / f"{name}.npz", images=images, logits=model(x).numpy())
        paddle.save(model.state_dict(), str(folder / f"{name}.pdparams"))


def check_returned_files(folder):
    for name in round_trip.RESNETS:
        model, expected = getattr(paddle.vision.models, name)(), np.load(folder / f"{name}.npz")
        assert model.set_state_dict(paddle.load(str(folder / f"{name}-back.pdparams"))) == ([], [])
        model.eval()
        logits = model(paddle.to_tensor(expected["images"])).numpy()
        check(f"{name} back in Paddle", {name: logits}, {name: expected["logits"]}, 0)
    flat, nested = (paddle.load(str(folder / f"{name}.pdparams")) for name in ("flat", "nested"))
    assert nested["others"] == [7, 0.5, "text", None, {1}, (np.float32(2),)]
    for tensors in (flat, nested["arrays"][0]):
        assert tensors["bfloat16"].dtype == paddle.bfloat16
        assert tensors["bfloat16"].astype("float32").tolist() == [1.5, -2]
        for key, array in round_trip.arrays().items():
            np.testing.assert_array_equal(tensors[key].numpy(), array, strict=True)
    print("  every dtype loads in Paddle, flat and nested")


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    if int(paddle.version.major) >= 3:  # Paddle 2 lacks several of the optimizers.
        optimizers_in_paddle.main(sys.argv[1], folder)
    if sys.argv[1] == "leave":
        print(f"Paddle {paddle.__version__}", flush=True)
        begin_run(folder)
        save_resnets(folder)
    else:
        finish_run(folder)
        check_returned_files(folder)
