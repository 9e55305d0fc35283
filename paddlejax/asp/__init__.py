"""n:m sparsity: `n` weights are kept in each run of `m` along a layer's input axis.

>>> from paddlejax import asp
>>> asp.create_mask([1.0, -4.0, 3.0, 2.0], n=1, input_axis=-1).tolist()
[False, True, False, False]
"""

from paddlejax.asp._masks import calculate_density, check_sparsity, create_mask
from paddlejax.asp._prune import prune_model
from paddlejax.asp._prune_with_data import prune_with_data
from paddlejax.asp._sparsify import SparsifyState, decorate, get_masks, sparsify
from paddlejax.asp._traced.roles import find_axes

__all__ = [
    "SparsifyState",
    "calculate_density",
    "check_sparsity",
    "create_mask",
    "decorate",
    "find_axes",
    "get_masks",
    "prune_model",
    "prune_with_data",
    "sparsify",
]
