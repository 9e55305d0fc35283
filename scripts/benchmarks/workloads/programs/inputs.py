"""PaddleOCR's published programs, and a picture that looks enough like text to them."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from scripts.benchmarks.inputs import samples
from scripts.environments import ROOT

Workload: TypeAlias = tuple[Callable[[], Any], dict[str, Any]]

# It has a folder for each model, with `model.pdmodel` and `model.pdiparams`.
VARIABLE = "PADDLEJAX_PROGRAMS"
FOLDER = Path(os.environ.get(VARIABLE, ROOT.parent / "shared" / "paddle-programs" / "published"))


def program(name: str) -> Path:
    return FOLDER / name / "model.pdmodel"


def pictures(batch: int, height: int, width: int) -> np.ndarray:
    """Lines of random dark glyphs on white, in [-1, 1]."""
    y, x = np.ogrid[:height, :width]
    dots = np.random.RandomState(0).rand(batch, height // 4 + 1, width // 3 + 1) < 0.5
    is_ink = dots[:, y // 4, x // 3] & (abs(y % 48 - 24) < 14) & (x % 18 < 15)
    return np.repeat(np.where(is_ink, -1, 1).astype(np.float32)[:, None], 3, 1)


def checked(run: Callable[[], Any], **facts: float) -> Workload:
    """Logarithms, because nearly all of the probabilities are tiny."""
    return run, {"check": np.log(samples(run()) + 1e-9), **facts}
