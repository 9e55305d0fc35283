"""Run each saved model in Paddle's predictor, and compare with the answers beside it."""

import sys
from pathlib import Path

import numpy as np

from scripts.checks.programs.predictor import predict

if __name__ == "__main__":
    verdicts = []
    for answers in sorted(Path(sys.argv[1]).glob("*/answers.npz")):
        with np.load(answers) as ours:
            (theirs,) = predict(answers.parent, {"x": ours["x"]})
            error, change = (
                np.abs(theirs - ours[key]).max() / np.abs(theirs).max()
                for key in ("after", "before")
            )
        verdicts.append(error < 1e-4 and change > 100 * error)
        print(f"{answers.parent.name}: {error:.1e} from ours, and {change:.1e} from the original")
    if not verdicts or not all(verdicts):
        sys.exit("Paddle does not give the answers of the models that were saved.")
