"""Counting the arithmetic of a traced program's matmuls and convolutions."""

import math
from collections import Counter
from typing import Any

import jax.extend.core


def flops_by_scope(jaxpr: Any, outer: str = "") -> Counter[str]:
    """Two for each multiply-add, under the names of the `jax.named_scope`s around it.

    A kernel counts as its parameter `twin`, which is the same operation in JAX's own primitives.
    """
    flops: Counter[str] = Counter()
    for equation in jaxpr.eqns:
        scope = f"{outer}/{equation.source_info.name_stack}"
        flops[scope] += 2 * _multiply_adds(equation)
        params = {"twin": equation.params["twin"]} if "twin" in equation.params else equation.params
        inner = [flops_by_scope(j, scope) for j in jax.extend.core.jaxprs_in_params(params)]
        if equation.primitive.name == "cond":
            # Of the forms for each platform, the last is the plain one.
            by_platform = equation.params.get("branches_platforms")
            inner = [inner[-1] if by_platform else max(inner, key=Counter.total)]
        turns = equation.params["length"] if equation.primitive.name == "scan" else 1
        for counts in inner:
            flops.update({name: turns * count for name, count in counts.items()})
    return flops


def _multiply_adds(equation: Any) -> int:
    if equation.primitive.name not in ("dot_general", "conv_general_dilated"):
        return 0
    x, weight = (variable.aval.shape for variable in equation.invars)
    output, axes = equation.outvars[0].aval.shape, equation.params["dimension_numbers"]
    if equation.primitive.name == "dot_general":
        return math.prod(output) * math.prod(x[axis] for axis in axes[0][0])
    # A transposed convolution spreads its input out with zeros, which cost nothing.
    spread = max(equation.params["lhs_dilation"], default=1) > 1
    shape, spec = (x, axes.lhs_spec) if spread else (output, axes.out_spec)
    return math.prod(weight) * math.prod(shape[axis] for axis in (spec[0], *spec[2:]))
