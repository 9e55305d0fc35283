"""Whether a program reaches a kernel."""

import re
from typing import Any

# An interpreted kernel runs as a callback.
_CALL = re.compile(
    r'custom_call @"?(mosaic_gpu|tpu_custom_call|__cudnn|xla_ffi_python_cpu_callback)'
)


def count_kernel_calls(lowered: Any) -> int:
    """The calls in a `jax.stages.Lowered`, which holds its own platform's branches alone."""
    return len(_CALL.findall(lowered.as_text()))
