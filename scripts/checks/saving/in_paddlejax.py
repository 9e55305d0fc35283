"""Change the weights of inference models and save them, with their answers before and after."""

import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from flax import nnx

from paddlejax import inference
from tests.support.program_files import PUBLISHED, unpack_recorded


def change_and_save(source: Path, x: np.ndarray, target: Path) -> None:
    model, rng = inference.load(source), np.random.default_rng(0)
    before, state = model(x), nnx.state(model, nnx.Any(nnx.Param, nnx.BatchStat))
    nnx.update(
        model,
        jax.tree.map(lambda w: np.float32(rng.normal(1, 0.005, w.shape) * np.asarray(w)), state),
    )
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
