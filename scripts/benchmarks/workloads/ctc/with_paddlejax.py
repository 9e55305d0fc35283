import jax

from paddlejax.nn import functional as F
from scripts.benchmarks.workloads.ctc import inputs


def loss(*shape: int) -> inputs.Workload:
    values = jax.device_put(inputs.arrays(*shape))
    compiled = jax.jit(jax.value_and_grad(lambda *x: F.ctc_loss(*x, reduction="sum")))
    return inputs.checked(lambda: compiled(*values))
