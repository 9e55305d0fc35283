"""Paddle's predictor, as a reference."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from paddle import inference


def predict(folder: Path, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """The outputs of the folder's `model`, with oneDNN and every rewriting off."""
    (program,) = (f for f in folder.glob("model.*") if f.suffix in (".json", ".pdmodel"))
    weights = folder / "model.pdiparams"
    config = inference.Config(str(program), str(weights) if weights.exists() else "")
    config.disable_gpu()
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(inputs[name])
    predictor.run()
    return [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]
