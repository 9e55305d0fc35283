"""Counting what an interpreted kernel reads."""

import math
from unittest import mock

import jax


def share_read(function, x, *others, results):
    """How many times over `function`'s interpreted kernels read arrays like `x` from main memory.

    The interpreter also reads each of the `results` like `x` once, to return it. That is left out.
    """
    from jax._src.pallas.mosaic.interpret import shared_memory

    memory = getattr(shared_memory, "GenericSharedMemory", shared_memory.SharedMemory)
    read, counts = memory.get_buffer_content, []

    def counting(self, key, *arguments, **options):
        values, (shape, _), _ = result = read(self, key, *arguments, **options)
        if math.prod(shape) >= x.size and "vmem" not in str(key) and values is not None:
            # The TPU's interpreter pads an array to whole blocks.
            counts.append(1 if values.size == x.size else values.size / math.prod(shape))
        return result

    with mock.patch.object(memory, "get_buffer_content", counting):
        jax.block_until_ready(function(x, *others))
    return sum(counts) - results
