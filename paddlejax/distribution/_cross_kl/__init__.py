"""KL divergences between different families. `kl_divergence` loads them when it first needs one.

Each is `-H(p) - E[ln q(x)]`, rearranged where its terms would cancel. The symbols are those of
`_special`'s docstring.
"""

from paddlejax.distribution._cross_kl import from_uniform, infinite, others, to_normal

__all__ = ["from_uniform", "infinite", "others", "to_normal"]
