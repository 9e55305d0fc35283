"""torch's answers to accuracy cases: JSON cases in, JSON answers out."""

import json
import sys

import torch

from tests.support.accuracy import scoring


def _build(family, parameters):
    if family == "MixtureSameFamily":
        normal = {name: parameters.pop(name) for name in ("loc", "scale")}
        parts = _build("Categorical", parameters), _build("Normal", normal)
        return torch.distributions.MixtureSameFamily(*parts, validate_args=False)
    names = {"alpha": "concentration1", "beta": "concentration0"}
    arguments = {names.get(name, name): x for name, x in parameters.items()}
    if family == "Binomial":
        arguments["total_count"] = arguments["total_count"].detach()
    elif family != "NegativeBinomial":
        for name in {"dim", "total_count"} & arguments.keys():
            arguments[name] = int(arguments[name].item())
    return getattr(torch.distributions, family)(**arguments, validate_args=False)


def answer(case):
    """The value and the gradient. Each is None where torch does not implement it."""
    cls = getattr(torch.distributions, case["family"], None)
    if cls is None or not (case["op"] == "kl" or hasattr(cls, case["op"])):
        return None, None
    flat = {
        name: torch.tensor(x, dtype=torch.float32, requires_grad=True)
        for name, x in scoring.inputs(case).items()
    }
    own, other = scoring.split(flat)
    try:
        p = _build(case["family"], own)
        if case["op"] == "kl":
            value = torch.distributions.kl_divergence(
                p, _build(case.get("other_family", case["family"]), other)
            )
        elif callable(value := getattr(p, case["op"])):
            value = value(*([flat["value"]] if "value" in flat else []))
    except NotImplementedError:
        return None, None
    except torch.linalg.LinAlgError:
        return float("nan"), None
    try:
        slopes = torch.autograd.grad(value, list(flat.values()), materialize_grads=True)
    except RuntimeError:
        return value.item(), None
    return value.item(), {name: slope.tolist() for name, slope in zip(flat, slopes, strict=True)}


if __name__ == "__main__":
    json.dump([answer(case) for case in json.load(sys.stdin)], sys.stdout)
