"""Running an interpreted kernel as a program of its own, on the host.

Pallas's interpreters have ordered side effects, which `checkpoint` and programs for several devices
refuse. Seen from outside a kernel is pure, so this primitive declares none.
"""

import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import mlir

_NO_MESH = jax.sharding.AbstractMesh((), ())
_QUICK_TO_COMPILE = {"xla_backend_optimization_level": 0}
_ONE_AT_A_TIME = threading.Lock()  # An interpreter's simulated memory is global.


def call(kernel: Callable[..., Any], *arguments: Any) -> Any:
    shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arguments)
    with jax.sharding.use_abstract_mesh(_NO_MESH):
        program, results = jax.make_jaxpr(kernel, return_shape=True)(*shapes)
    leaves = _interpret_kernel.bind(*jax.tree.leaves(arguments), program=program)
    return jax.tree.unflatten(jax.tree.structure(results), leaves)


def _result_types(*operands: Any, program: Any) -> list[Any]:
    return [jax.core.ShapedArray(result.shape, result.dtype) for result in program.out_avals]


def _on_host(*operands: jax.Array, program: Any) -> list[jax.Array]:
    jitted = jax.jit(core.jaxpr_as_fun(program), compiler_options=_QUICK_TO_COMPILE)
    x64 = jax.config.jax_enable_x64

    def run(*arrays: jax.Array) -> list[np.ndarray]:
        cpu = jax.local_devices(backend="cpu")[0]
        with _ONE_AT_A_TIME, jax.set_mesh(None), jax.default_device(cpu), jax.enable_x64(x64):
            return jax.device_get(jitted(*map(np.asarray, arrays)))

    return jax.pure_callback(run, _result_types(program=program), *operands)


_interpret_kernel = core.Primitive("interpret_kernel")
_interpret_kernel.multiple_results = True
_interpret_kernel.def_impl(_on_host)
_interpret_kernel.def_abstract_eval(_result_types)
mlir.register_lowering(_interpret_kernel, mlir.lower_fun(_on_host))
