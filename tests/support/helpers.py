"""What several test files share."""

import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import numpy as np
import optax

from tests.support import processes

ROOT = Path(__file__).resolve().parents[2]
COMPILATION_CACHE = ROOT / ".jax_cache"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def trajectory(tx, params, grads):
    """Scan `tx` over the leading axis of `grads`. Returns the stacked parameters and last state."""

    def step(carry, grad):
        updates, state = tx.update(grad, carry[1], carry[0])
        params = optax.apply_updates(carry[0], updates)
        return (params, state), params

    (_, state), path = jax.lax.scan(step, (params, tx.init(params)), grads)
    return path, state


def last(path):
    return jax.tree.map(lambda steps: steps[-1], path)


def run_python(code, devices=1, cache=COMPILATION_CACHE):
    """The output of `code` in a fresh process with this many CPU devices."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=processes.environment(devices, cache),
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
