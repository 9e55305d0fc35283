from functools import partial

import paddle

from scripts.benchmarks.inputs import LEARNING_RATE, MOMENTUM, samples
from scripts.benchmarks.workloads.transforms import inputs


def _timed(copies, make_optimizer):
    weights, params = inputs.parameters(copies), {}
    for key, weight in weights.items():
        start = paddle.nn.initializer.Assign(weight)
        params[key] = paddle.create_parameter(weight.shape, "float32", default_initializer=start)
        (params[key] * paddle.to_tensor(0.01 * weight)).sum().backward()
    optimizer = make_optimizer(parameters=list(params.values()))

    def run():
        for _ in range(inputs.STEPS_A_CALL):
            optimizer.step()

    run()
    moved = params["0.fc.weight"].numpy() - weights["0.fc.weight"]
    return run, {"check": samples(moved), "steps": inputs.STEPS_A_CALL}


def momentum(copies):
    make = partial(paddle.optimizer.Momentum, LEARNING_RATE, MOMENTUM, use_multi_tensor=True)
    return _timed(copies, make)


def adamw(copies: int, clipped: bool) -> tuple:
    clip = paddle.nn.ClipGradByGlobalNorm(inputs.CLIP_NORM) if clipped else None
    make = partial(paddle.optimizer.AdamW, inputs.ADAMW_RATE, weight_decay=inputs.ADAMW_DECAY)
    return _timed(copies, partial(make, grad_clip=clip))
