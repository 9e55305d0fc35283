import paddle

from scripts.fixtures.paddle_ports import trainer
from tests.support.ports import runs
from tests.support.store import seeded_weights


def step(size: int, name: str) -> tuple:
    arguments, _, *data = runs.LARGE[name]
    model, _, take_step = trainer(name, arguments)
    held = {k: p for k, p in model.named_parameters() if not k.endswith(("_mean", "_variance"))}
    for key, value in seeded_weights({key: p.shape for key, p in held.items()}).items():
        held[key].set_value(value)
    batch = [paddle.to_tensor(array) for array in runs.batch(name, 0, size, *data)]

    def run() -> float:
        return take_step(*batch)

    return run, {"check": [run() for _ in range(3)]}
