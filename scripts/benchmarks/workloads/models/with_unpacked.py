"""Our own models, with their pruned weights left dense."""

import functools

from scripts.benchmarks.workloads.models import with_paddlejax

pruned = functools.partial(with_paddlejax.pruned, packed=False)
