"""Record Paddle's outputs for each seeded program, and its gradients for those that are named."""

import sys
from pathlib import Path

import numpy as np
import paddle

from scripts.checks.programs.predictor import predict


def gradients(folder: Path, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Of `sum(sin(3 * output))`, by the names in the program. Batch norms stay frozen."""
    model = paddle.jit.load(str(folder / "model"))
    model.train()
    (3 * model(*map(paddle.to_tensor, inputs.values()))).sin().sum().backward()
    trained = (p for p in model.parameters() if p.grad is not None)
    return {p.name.removesuffix("_0"): p.grad.numpy() for p in trained}  # Loading adds the suffix.


if __name__ == "__main__":
    root, *trained = sys.argv[1:]
    for folder in sorted(Path(root).iterdir()):
        np.savez(folder / "outputs.npz", *predict(folder, dict(np.load(folder / "inputs.npz"))))
    for folder in (Path(root, name) for name in trained):
        np.savez(
            folder / "gradients.npz", **gradients(folder, dict(np.load(folder / "inputs.npz")))
        )
