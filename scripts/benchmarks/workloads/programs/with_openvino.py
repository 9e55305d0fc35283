"""OpenVINO, compiled for the input's shape and for latency, and held to float32."""

import openvino

from scripts.benchmarks.workloads.programs import inputs


def predict(batch: int, name: str, height: int, width: int) -> inputs.Workload:
    x, core = inputs.pictures(batch, height, width), openvino.Core()
    model = core.read_model(inputs.program(name))
    model.reshape(list(x.shape))
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", options).create_infer_request()
    return inputs.checked(lambda: request.infer([x], share_inputs=True, share_outputs=True)[0])
