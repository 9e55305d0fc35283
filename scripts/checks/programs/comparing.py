"""Print how far each seeded program is from Paddle, and fail if one is too far."""

import sys
from pathlib import Path
from typing import Any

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


def gradient_errors(model: Any, inputs: dict[str, Any], folder: Path) -> dict[str, float]:
    """All gradients together in float32, and the worst one alone with both sides in float64.

    A scalar's gradient is a sum that may nearly cancel, which leaves mostly rounding error. Paddle
    gives none for the weights before a value that is marked `stop_gradient`, which we do not heed.
    """

    def gradients(dtype: str) -> dict[str, np.ndarray]:
        cast, given = jax.tree.map(lambda x: x.astype(dtype), (model, inputs))
        found = nnx.grad(lambda model: jnp.cos(3 * model(**given)).sum())(cast)
        return jax.device_get(leaves_by_path(found))

    theirs, exact = (np.load(place / "gradients.npz") for place in (folder, folder / "float64"))
    narrow = gradients("float32")
    with jax.enable_x64(True):
        wide = gradients("float64")
    together = (np.concatenate([side[key].ravel() for key in theirs]) for side in (narrow, theirs))
    return {
        f"{len(theirs)} of {len(narrow)} gradients": distance(*together),
        "the worst of them in float64": np.max([distance(wide[k], exact[k]) for k in theirs]),
    }


def agrees(folder: Path) -> bool:
    model, inputs = inference.load(folder), dict(np.load(folder / "inputs.npz"))
    outputs = list(np.load(folder / "outputs.npz").values())
    pairs = zip(jax.tree.leaves(model(**inputs)), outputs, strict=True)
    errors = {"outputs": np.max([distance(*pair) for pair in pairs])}
    # If the outputs hardly depended on the inputs, agreeing would show nothing.
    mirrored = {name: x[..., ::-1] if x.ndim > 1 else x for name, x in inputs.items()}
    spread = min(map(distance, jax.tree.leaves(model(**mirrored)), outputs))
    if (folder / "gradients.npz").exists():
        errors |= gradient_errors(model, inputs, folder)
    is_good = all(error <= TOLERANCE for error in errors.values()) and spread > 100 * TOLERANCE
    figures = ", ".join(f"{kind} {error:.0e}" for kind, error in errors.items())
    verdict = "ok" if is_good else "FAILED"
    print(f"{folder.name:24} {verdict:7}{figures}; mirrored inputs {spread:.0e}", flush=True)
    return is_good


if __name__ == "__main__":
    verdicts = [agrees(folder) for folder in sorted(Path(sys.argv[1]).iterdir())]
    sys.exit(not (verdicts and all(verdicts)))
