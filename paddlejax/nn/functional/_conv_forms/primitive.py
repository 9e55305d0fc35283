"""One primitive for a convolution and its two gradients, so that each can take its own form.

Any of the input, the weight and the output follows from the other two, linearly in each. So the
three are closed under differentiation, to any order and in both modes.
"""

from typing import Any

import jax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from paddlejax._core.checks import widen
from paddlejax.nn.functional._conv_forms import choice, direct, onednn
from paddlejax.nn.functional._windows import Windows

# What is computed, and from which operands.
_OPERANDS = {
    "output": ("input", "weight"),
    "input": ("output", "weight"),
    "weight": ("input", "output"),
}
_PLAIN = {"output": direct.output, "input": direct.input_gradient, "weight": direct.weight_gradient}
_TUNED = {"output": choice.output, "input": choice.input_gradient, "weight": choice.weight_gradient}


def convolve(x: jax.Array, weight: jax.Array, windows: Windows) -> jax.Array:
    return _convolution.bind(x, weight, result="output", windows=windows)


def _plain(a: jax.Array, b: jax.Array, *, result: str, windows: Windows) -> jax.Array:
    return _PLAIN[result](a, b, windows)  # type: ignore[operator]


def _lower_for_cpu(context: Any, *operands: Any, result: str, windows: Windows) -> Any:
    program = context.module_context
    alone = getattr(program.axis_context, "num_devices", None) == 1
    stays_here = not program.lowering_parameters.for_export

    def tuned(a: jax.Array, b: jax.Array) -> jax.Array:
        # Or XLA rearranges every layer's weight up front, which doubles a ResNet's temporaries.
        a, b = jax.lax.optimization_barrier((a, b))
        wide = widen(a), widen(b)
        by_onednn = alone and stays_here and wide[0].dtype == "float32" and onednn.is_available()
        return _TUNED[result](*wide, windows, choice.Allowed(alone, by_onednn)).astype(a.dtype)

    return mlir.lower_fun(tuned, multiple_results=False)(context, *operands)


def _result_type(a: Any, b: Any, *, result: str, windows: Windows) -> Any:
    shape = {
        "output": (a.shape[0], *windows.output, b.shape[0]),
        "input": (a.shape[0], *windows.image, b.shape[1]),
        "weight": (b.shape[-1], a.shape[-1], *windows.kernel),
    }[result]
    return a.update(shape=shape, weak_type=False)


def _transpose(cotangent: Any, *operands: Any, result: str, windows: Windows) -> list[Any]:
    known = {result: ad.instantiate_zeros(cotangent)} | dict(
        zip(_OPERANDS[result], operands, strict=True)
    )
    return [
        _convolution.bind(*(known[role] for role in _OPERANDS[name]), result=name, windows=windows)
        if ad.is_undefined_primal(known[name])
        else None
        for name in _OPERANDS[result]
    ]


def _batch(operands: Any, axes: Any, **parameters: Any) -> tuple[jax.Array, int]:
    return jax.vmap(lambda a, b: _plain(a, b, **parameters), tuple(axes))(*operands), 0


_convolution = core.Primitive("tuned_convolution")
_convolution.def_impl(_plain)
_convolution.def_abstract_eval(_result_type)
mlir.register_lowering(_convolution, mlir.lower_fun(_plain, multiple_results=False))
mlir.register_lowering(_convolution, _lower_for_cpu, platform="cpu")
ad.defjvp(
    _convolution,
    lambda d_a, a, b, **parameters: _convolution.bind(d_a, b, **parameters),
    lambda d_b, a, b, **parameters: _convolution.bind(a, d_b, **parameters),
)
ad.primitive_transposes[_convolution] = _transpose
batching.primitive_batchers[_convolution] = _batch
