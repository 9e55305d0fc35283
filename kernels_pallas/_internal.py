"""What `paddlejax` uses of this package beyond its public names."""

from kernels_pallas._convolution.api import convolve
from kernels_pallas._convolution.xla import dimension_numbers
from kernels_pallas._max_pool.api import max_pool
from kernels_pallas._max_pool.xla import lowest
from kernels_pallas._windows import Windows

__all__ = ["Windows", "convolve", "dimension_numbers", "lowest", "max_pool"]
