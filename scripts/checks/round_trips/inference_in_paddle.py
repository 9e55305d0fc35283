"""Run in Paddle's predictor each model that `inference_in_paddlejax` saved, and compare."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from paddle import inference


def predict(program: Path, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    weights = program.with_suffix(".pdiparams")
    config = inference.Config(str(program), str(weights) if weights.exists() else "")
    config.disable_gpu()
    config.disable_mkldnn()
    config.disable_glog_info()
    config.switch_ir_optim(False)
    predictor = inference.create_predictor(config)
    for name, x in zip(predictor.get_input_names(), inputs, strict=True):
        predictor.get_input_handle(name).copy_from_cpu(x)
    predictor.run()
    names = predictor.get_output_names()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in names]


if __name__ == "__main__":
    errors = []
    for answers in sorted(Path(sys.argv[1]).glob("*/answers.npz")):
        (program,) = (f for f in answers.parent.iterdir() if f.suffix in (".json", ".pdmodel"))
        with np.load(answers) as ours:
            (theirs,) = predict(program, [ours["x"]])
            error, change = (np.abs(theirs - ours[key]).max() for key in ("after", "before"))
        errors.append(error / np.abs(theirs).max() if change > 100 * error else np.inf)
        print(f"{answers.parent.name}: off by {error:.1e}, and by {change:.1e} from the original")
    if not errors or not all(error < 1e-4 for error in errors):
        sys.exit("Paddle does not give the answers of the models that were saved.")
