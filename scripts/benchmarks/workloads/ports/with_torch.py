from typing import Any

import torch

from scripts.benchmarks import torch_setup
from scripts.benchmarks.workloads.ports import torch_names
from tests.support.ports import runs
from tests.support.store import seeded_weights

_OURS = "paddlejax", "paddlejax.nn.initializer", "paddlejax.optimizer"
_IMPORTS = {
    "import jax.numpy as xp": f"from {torch_names.__name__} import xp",
    "from paddlejax.nn import functional as F": f"from {torch_names.__name__} import F",
    **{f"from {module} import": f"from {torch_names.__name__} import" for module in _OURS},
}


def _seeded(model: Any) -> Any:
    for key, parameter in model.named_parameters():
        is_linear = isinstance(model.get_submodule(key.rpartition(".")[0]), torch.nn.Linear)
        target = parameter.data.t() if is_linear else parameter.data
        target.copy_(torch.tensor(seeded_weights({key: tuple(target.shape)})[key]))
    return model.to(memory_format=torch.channels_last)


def step(size: int, name: str) -> tuple:
    port, (arguments, _, *data) = runs.source(name, _IMPORTS), runs.LARGE[name]
    model, recipe = _seeded(port.Model(*arguments)), port.recipe()
    is_adam, decays = port.OPTIMIZER == "AdamW", recipe.get("apply_decay_param_fun", lambda _: True)
    attrs = {p: getattr(p, "attr", {}) for p in model.parameters() if p.requires_grad}
    groups: dict[tuple[float, float], list[Any]] = {}
    for parameter, attr in attrs.items():
        decay = recipe["weight_decay"] * decays(attr.get("name"))
        decay = decay if is_adam else attr.get("regularizer", decay)
        groups.setdefault((attr.get("learning_rate", 1.0), decay), []).append(parameter)
    listed = [
        {"params": p, "lr": rate, "weight_decay": decay} for (rate, decay), p in groups.items()
    ]
    optimizer = (
        torch.optim.AdamW(listed, fused=True)
        if is_adam
        else torch.optim.SGD(listed, momentum=recipe["momentum"], fused=True)
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, recipe["learning_rate"])
    clipped = [p for p, attr in attrs.items() if attr.get("need_clip", True)]
    coupled = {
        p: attr["regularizer"] for p, attr in attrs.items() if is_adam and "regularizer" in attr
    }
    images, *rest = map(torch.tensor, runs.batch(name, 0, size, *data))
    images = images.contiguous(memory_format=torch.channels_last)
    # With its loss compiled too, torch 2.13 gives the segmenter a gradient of nearly 0.
    forward = torch_setup.compiled(model)

    def run() -> float:
        optimizer.zero_grad()
        loss = port.loss(forward, images, *rest)
        loss.backward()
        if "grad_clip" in recipe:
            torch.nn.utils.clip_grad_norm_(clipped, recipe["grad_clip"])
        for parameter, coeff in coupled.items():
            parameter.grad.add_(parameter.data, alpha=coeff)
        optimizer.step()
        schedule.step()
        return loss.item()

    return run, {"check": [run() for _ in range(3)]}
