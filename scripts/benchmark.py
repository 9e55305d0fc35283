"""Time every workload beside its peers: `benchmark.py [TITLE ...]`, and see its `--help`.

Other measurements go by name: `accuracy`, `closed_forms`, `digits`, `files` and `pruning`. All set
up `.venv`, unless this Python has jax and flax already. So it needs no network, and finds this
jax's device.
"""

import importlib.util
import subprocess
import sys

import environments

OTHERS = ("accuracy", "closed_forms", "digits", "files", "pruning")
# Earlier spellings.
TOPICS = {"speed": [], "kernels": ["fused"]}

if __name__ == "__main__":
    first, rest = sys.argv[1:2], sys.argv[2:]
    if first and first[0] in OTHERS:
        module, arguments = first[0], rest
    else:
        module, arguments = "speed", [*TOPICS.get("".join(first), first), *rest]
    ready = all(map(importlib.util.find_spec, ("jax", "flax")))
    python = sys.executable if ready else environments.project("dev")
    command = [python, "-m", f"scripts.benchmarks.{module}", *arguments]
    sys.exit(subprocess.call(command, cwd=environments.ROOT))
