"""Print how far each seeded program is from Paddle, and fail if one is too far."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from paddlejax import inference
from paddlejax._core.paths import leaves_by_path

TOLERANCE = 1e-4


def distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The largest difference over the largest value."""
    if ours.shape != theirs.shape:
        return np.inf
    return np.abs(np.asarray(ours) - theirs).max() / np.abs(theirs).max()


def agrees(folder: Path) -> bool:
    model, inputs = inference.load(folder), dict(np.load(folder / "inputs.npz"))
    outputs = list(np.load(folder / "outputs.npz").values())
    pairs = zip(jax.tree.leaves(model(**inputs)), outputs, strict=True)
    errors = {"outputs": np.max([distance(*pair) for pair in pairs])}
    # If the outputs hardly depended on the inputs, agreeing would show nothing.
    mirrored = {name: x[..., ::-1] if x.ndim > 1 else x for name, x in inputs.items()}
    spread = min(map(distance, jax.tree.leaves(model(**mirrored)), outputs))
    if (folder / "gradients.npz").exists():
        ours = leaves_by_path(nnx.grad(lambda model: jnp.sin(3 * model(**inputs)).sum())(model))
        theirs = np.load(folder / "gradients.npz")
        errors[f"{len(ours)} gradients"] = np.max([distance(ours[k], theirs[k]) for k in ours])
    is_good = all(error <= TOLERANCE for error in errors.values()) and spread > 100 * TOLERANCE
    figures = ", ".join(f"{kind} {error:.0e}" for kind, error in errors.items())
    verdict = "ok" if is_good else "FAILED"
    print(f"{folder.name:24} {verdict:7}{figures}; mirrored inputs {spread:.0e}", flush=True)
    return is_good


if __name__ == "__main__":
    verdicts = [agrees(folder) for folder in sorted(Path(sys.argv[1]).iterdir())]
    sys.exit(not (verdicts and all(verdicts)))
