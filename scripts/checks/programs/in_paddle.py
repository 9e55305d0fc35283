"""Record Paddle's outputs for each seeded program, and its gradients for those that are named."""

import sys
from pathlib import Path

import numpy as np
import paddle

from scripts.checks.programs.predictor import predict


def gradients(folder: Path, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Of `sum(cos(3 * output))`, by the names in the program. Batch norms stay frozen.

    A sine is nearly linear in small probabilities, whose sum is 1, and would leave only rounding.
    """
    model = paddle.jit.load(str(folder / "model"))
    model.train()
    (3 * model(*map(paddle.to_tensor, inputs.values()))).cos().sum().backward()
    trained = (p for p in model.parameters() if p.grad is not None)
    return {p.name.rpartition("_")[0]: p.grad.numpy() for p in trained}  # Loading adds a number.


if __name__ == "__main__":
    root, *trained = sys.argv[1:]
    for folder in sorted(Path(root).iterdir()):
        np.savez(folder / "outputs.npz", *predict(folder, dict(np.load(folder / "inputs.npz"))))
    for folder in (Path(root, name) for name in trained):
        inputs = dict(np.load(folder / "inputs.npz"))
        for place, dtype in ((folder, "float32"), (folder / "float64", "float64")):
            cast = {name: x.astype(dtype) for name, x in inputs.items()}
            np.savez(place / "gradients.npz", **gradients(place, cast))
