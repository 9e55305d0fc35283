"""A job whose processes share no folder, and then one in which process 1's disk is full."""

import json
import resource
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax import distributed
from paddlejax.io import Checkpoints

if __name__ == "__main__":
    distributed.init_parallel_env()
    root, rank = Path(sys.argv[1]), distributed.get_rank()
    split = jax.NamedSharding(distributed.data_mesh(), jax.P("data"))
    state = jax.jit(lambda: [jnp.arange(2.0**20), jnp.ones(3)], out_shardings=[split, None])()

    with Checkpoints(root / str(rank)) as own:
        own.save(1, state)
        own.save(1, state)
        found, step = own.resume(jax.tree.map(jnp.zeros_like, state))
    is_same = all(map(bool, jax.tree.map(jnp.array_equal, found, state)))
    facts = {"step": step, "is_same": is_same and found[0].sharding == split}

    common = Checkpoints(root / "common")
    common.save(1, state)
    common.wait()
    if rank == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, resource.RLIM_INFINITY))
    common.save(2, state)
    try:
        common.wait()
    except OSError as error:
        facts["failure"] = str(error)
    found, facts["intact"] = common.resume([np.zeros(2**20, np.float32), state[1]])
    facts["sum"] = float(found[0].sum(dtype=float))
    print(json.dumps(facts))
