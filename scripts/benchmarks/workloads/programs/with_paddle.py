"""Paddle's predictor, with its graph passes, oneDNN and every core."""

import os

import numpy as np
from paddle import inference

from scripts.benchmarks.workloads.programs import inputs


def predict(batch: int, name: str, height: int, width: int) -> inputs.Workload:
    x, path = inputs.pictures(batch, height, width), inputs.program(name)
    config = inference.Config(str(path), str(path.with_suffix(".pdiparams")))
    config.disable_gpu()
    config.disable_glog_info()
    config.enable_mkldnn()
    config.set_cpu_math_library_num_threads(os.cpu_count())
    predictor = inference.create_predictor(config)
    given = predictor.get_input_handle(*predictor.get_input_names())
    found = predictor.get_output_handle(*predictor.get_output_names())

    def run() -> np.ndarray:
        given.copy_from_cpu(x)
        predictor.run()
        return found.copy_to_cpu()

    return inputs.checked(run)
