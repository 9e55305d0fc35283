"""Compile every program for one chip, and check what its kernels use."""

import itertools
import time

from scripts.checks.compilers import programs

_WHOLE_LIBRARY = ("h100", "v5e")


def run(target, only):
    """Print a line for each program whose title holds `only`. Returns whether all are sound."""
    chosen = programs.kernel_programs(target.kernel)
    if target.name != "a100":  # It has no wgmma.
        chosen = itertools.chain(chosen, programs.attention_programs(target.kernel))
    if target.name in _WHOLE_LIBRARY:
        chosen = itertools.chain(chosen, programs.library())
    verdicts = [_check(target, program) for program in chosen if only in program.title]
    return bool(verdicts) and all(verdicts)


def _check(target, program):
    started = time.perf_counter()
    try:
        hlo = target.compile(program.function, *program.arguments)
    except Exception as error:
        kernels, found = target.take_gpu_kernels(), [f"does not compile: {error}"]
    else:
        kernels = target.take_gpu_kernels()
        found = faults(target, program, hlo, kernels)
    registers = f", {max(k.registers for k in kernels)} registers" if kernels else ""
    verdict = f"FAILED, {'; '.join(found)}" if found else "ok"
    seconds = time.perf_counter() - started
    print(f"{target.name}: {program.title}: {verdict}{registers} ({seconds:.0f} s)", flush=True)
    return not found


def faults(target, program, hlo, gpu_kernels):
    found = []
    calls = sum(map(target.is_kernel_call, hlo.splitlines()))
    if calls < program.min_kernel_calls:
        found.append(f"calls {calls} kernels, not {program.min_kernel_calls}")
    if target.kernel == "mosaic_gpu" and len(gpu_kernels) < program.min_kernel_calls:
        found.append(f"ptxas reported on {len(gpu_kernels)} kernels only")
    for kernel in gpu_kernels:
        if kernel.spilled_bytes:
            found.append(f"spills {kernel.spilled_bytes} bytes")
        if kernel.shared_bytes > target.max_shared_bytes:
            found.append(f"needs {kernel.shared_bytes} bytes of shared memory")
        if program.wide_loads and not kernel.loads_16_bytes:
            found.append("has no 16-byte load")
    return found
