"""Replaying the cases of `paddle_spatial`, a group to each compiled program."""

import jax
import numpy as np

from tests.support import store
from tests.support.compiling import quick_jit
from tests.support.spatial_cases import cotangent_like

GROUPS = store.load("paddle_spatial")["groups"]


def check_against_paddle(package, cases):
    def replay(case, inputs, constants):
        def call(inputs):
            return getattr(package, case["function"])(**inputs, **constants, **case["options"])

        if not inputs:
            return list(call(inputs)), {}
        y, pull_back = jax.vjp(call, inputs)
        return [y], *pull_back(cotangent_like(y.shape))

    arrays = [(case["inputs"], case["constants"]) for case in cases]
    run = quick_jit(lambda arrays: [replay(c, *a) for c, a in zip(cases, arrays, strict=True)])
    wrong = []
    for case, found in zip(cases, jax.device_get(run(arrays)), strict=True):
        pairs = jax.tree.leaves_with_path(found), jax.tree.leaves((case["outputs"], case["grads"]))
        for (path, ours), theirs in zip(*pairs, strict=True):
            if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-5, atol=1e-5):
                wrong.append(f"{case['function']} {case['options']}: {jax.tree_util.keystr(path)}")
    assert not wrong, "\n".join(wrong)
