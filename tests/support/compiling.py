"""A `jit` for tests of formulas and shapes, whose programs take far longer to compile than to run.

XLA's own passes all run, and only the generation of machine code is cut short. That can move a
last digit, so tests of float32 accuracy, of edges and of the samplers' fit use `jax.jit`.
"""

import jax

_OPTIONS = {
    "xla_backend_optimization_level": 0,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_parallel_codegen_split_count": 1,
    **({"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}),
}


def quick_jit(function):
    return jax.jit(function, compiler_options=_OPTIONS if jax.default_backend() == "cpu" else None)
