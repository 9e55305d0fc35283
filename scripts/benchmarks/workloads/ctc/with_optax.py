"""The scores come batch first and the lengths as masks, as optax takes them."""

import jax
import numpy as np
import optax

from scripts.benchmarks.workloads.ctc import inputs


def loss(batch: int, time: int, classes: int, width: int) -> inputs.Workload:
    scores, labels, frames, lengths = inputs.arrays(batch, time, classes, width)
    masks = [np.float32(np.arange(n) >= k[:, None]) for n, k in ((time, frames), (width, lengths))]
    values = jax.device_put((scores.swapaxes(0, 1), masks[0], labels, masks[1]))
    compiled = jax.jit(jax.value_and_grad(lambda *x: optax.ctc_loss(*x).sum()))
    return inputs.checked(
        lambda: compiled(*values), lambda x: np.swapaxes(x, 0, 1) if x.ndim else x
    )
