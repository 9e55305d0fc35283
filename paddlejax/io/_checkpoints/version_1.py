"""Reading format 1, whose leaves are packed into arrays of bytes under `STEP/blocks`."""

from pathlib import Path

import numpy as np

from paddlejax.io._checkpoints import store
from paddlejax.io._checkpoints.leaves import Index


def read(folder: Path, index: Index, blanks: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays, with the shapes and dtypes of `blanks`."""
    blocks = store.restore(folder / "blocks")

    def array(like: np.ndarray, block: int, offset: int) -> np.ndarray:
        flat = np.frombuffer(blocks[str(block)], like.dtype, like.size, offset)
        return flat.reshape(like.shape).copy()

    return {
        path: array(like, index[path]["block"], index[path]["offset"])
        for path, like in blanks.items()
    }
