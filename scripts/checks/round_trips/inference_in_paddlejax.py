"""Change the weights of inference models and save them, with their answers, for Paddle to run."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import optax
from flax import nnx

from paddlejax import asp, inference
from tests.support.program_files import PUBLISHED, unpack_recorded


def change_and_save(source: Path, x: np.ndarray, target: Path) -> None:
    """One step in training mode, which moves the running statistics too, and then 2:4."""
    model = inference.load(source, rngs=nnx.Rngs(0))
    before = model(x)
    model.train()
    grads = nnx.jit(nnx.grad(lambda model: (model(x) ** 2).mean()))(model)
    nnx.jit(lambda m, g: nnx.Optimizer(m, optax.sgd(1e-3), wrt=nnx.Param).update(m, g))(
        model, grads
    )
    model, _ = asp.prune_model(model)
    model.eval()
    inference.save(model, target / "model")
    np.savez(target / "answers.npz", x=x, before=before, after=model(x))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as recorded:
        x = unpack_recorded(Path(recorded))["inputs"][0]
        for name in ("classifier_pir", "classifier_legacy"):
            change_and_save(Path(recorded, name), x, folder / name)
    for reference in sorted(PUBLISHED.glob("*/ref.npz")):
        with np.load(reference) as arrays:
            change_and_save(reference.parent, arrays["in_x"], folder / reference.parent.name)
