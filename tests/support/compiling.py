"""Compiling a program that runs once, on small inputs."""

import functools

import jax

# It spares LLVM's passes, which take much of the time, and keeps XLA's own.
quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
