"""One primitive for a convolution and its two gradients, so that each can take its own form.

The three are the partial derivatives of one trilinear form, `<d_y, convolve(x, weight)>`. Each is
bilinear in the other two arrays, so together they are closed under differentiation, to any order
and in both modes.

The parameter `twin` is the same operation as a jaxpr of JAX's own primitives. It serves every
platform but the CPU, and `vmap`, and tools that read a traced program can look inside it.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from kernels_pallas._convolution import xla
from kernels_pallas._convolution.forms import choice
from kernels_pallas._windows import Windows

# What is computed, and from which operands.
_OPERANDS = {
    "output": ("input", "weight"),
    "input": ("output", "weight"),
    "weight": ("input", "output"),
}
# Jitted, so that layers of one shape share a twin, and with it one lowering.
_PLAIN = {
    "output": jax.jit(xla.output, static_argnums=2),
    "input": jax.jit(xla.input_gradient, static_argnums=2),
    "weight": jax.jit(xla.weight_gradient, static_argnums=2),
}
_TUNED = {"output": choice.output, "input": choice.input_gradient, "weight": choice.weight_gradient}


def convolve(x: jax.Array, weight: jax.Array, windows: Windows) -> jax.Array:
    return _bind(x, weight, result="output", windows=windows)


def _bind(a: jax.Array, b: jax.Array, *, result: str, windows: Windows) -> jax.Array:
    twin = _PLAIN[result].trace(a, b, windows).jaxpr
    return _convolution.bind(a, b, result=result, windows=windows, twin=twin)


def _by_twin(a: jax.Array, b: jax.Array, *, twin: Any, **_: Any) -> jax.Array:
    return core.jaxpr_as_fun(twin)(a, b)[0]


def _lower_for_cpu(context: Any, *operands: Any, result: str, windows: Windows, twin: Any) -> Any:
    program = context.module_context
    alone = getattr(program.axis_context, "num_devices", None) == 1

    def tuned(a: jax.Array, b: jax.Array) -> jax.Array:
        # Or XLA rearranges every layer's weight up front, which doubles a ResNet's temporaries.
        a, b = jax.lax.optimization_barrier((a, b))
        dtype = jnp.promote_types(a.dtype, jnp.float32)
        return _TUNED[result](a.astype(dtype), b.astype(dtype), windows, alone).astype(a.dtype)

    return mlir.lower_fun(tuned, multiple_results=False)(context, *operands)


def _result_type(a: Any, b: Any, *, twin: Any, **_: Any) -> Any:
    return a.update(shape=twin.out_avals[0].shape, weak_type=False)


def _transpose(
    cotangent: Any, *operands: Any, result: str, windows: Windows, twin: Any
) -> list[Any]:
    known = {result: ad.instantiate_zeros(cotangent)} | dict(
        zip(_OPERANDS[result], operands, strict=True)
    )
    return [
        _bind(*(known[role] for role in _OPERANDS[name]), result=name, windows=windows)
        if ad.is_undefined_primal(known[name])
        else None
        for name in _OPERANDS[result]
    ]


def _batch(operands: Any, axes: Any, **parameters: Any) -> tuple[jax.Array, int]:
    return jax.vmap(lambda a, b: _by_twin(a, b, **parameters), tuple(axes))(*operands), 0


_convolution = core.Primitive("tuned_convolution")
_convolution.def_impl(_by_twin)
_convolution.def_abstract_eval(_result_type)
mlir.register_lowering(_convolution, mlir.lower_fun(_by_twin, multiple_results=False))
mlir.register_lowering(_convolution, _lower_for_cpu, platform="cpu")
ad.defjvp(
    _convolution,
    lambda d_a, a, b, **parameters: _convolution.bind(d_a, b, **parameters),
    lambda d_b, a, b, **parameters: _convolution.bind(a, d_b, **parameters),
)
ad.primitive_transposes[_convolution] = _transpose
batching.primitive_batchers[_convolution] = _batch
