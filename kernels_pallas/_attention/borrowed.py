"""Another library's attention as a back end, corrected where it differs from ours.

Both cuDNN and splash give a query with no key the mean of the values, and let a hidden NaN through.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from kernels_pallas._attention.masks import Masks, positions, without_nan

_EMPTY, _SOUND, _SPOILED = range(3)


class Borrowed:
    """The passes that `Fused` wants, from a differentiable `attend(query, key, value, masks)`.

    Its masks must be the same for all heads. What its own gradient keeps is passed on as it is.
    """

    def __init__(self, attend: Callable[..., jax.Array]) -> None:
        self._attend = attend

    def forward(self, *operands: Any, keep: bool, **options: Any) -> Any:
        if not keep:
            return self._corrected(*operands, **options), None
        out, pull_back = self._vjp(*operands, **options)
        return out, jax.tree.leaves(pull_back)

    def kept(self, *operands: Any, **options: Any) -> Any:
        shapes = jax.tree.leaves(self._abstract_pull_back(operands, options))
        return [jnp.zeros(x.shape, x.dtype) for x in shapes]

    def backward(self, operands: Any, _: Any, kept: Any, cotangent: Any, **options: Any) -> Any:
        structure = jax.tree.structure(self._abstract_pull_back(operands, options))
        gradients = jax.tree.unflatten(structure, kept)(cotangent)
        return *gradients, jax.tree.map(lambda _: None, operands[3])

    def _abstract_pull_back(self, operands: Any, options: Any) -> Any:
        return jax.eval_shape(functools.partial(self._vjp, **options), *operands)[1]

    def _vjp(self, *operands: Any, **options: Any) -> Any:
        corrected = functools.partial(self._corrected, masks=operands[3], **options)
        return jax.vjp(corrected, *operands[:3])

    def _corrected(self, query: Any, key: Any, value: Any, masks: Masks, **options: Any) -> Any:
        if not masks.hide:
            return self._attend(query, key, value, masks, **options)
        key, value, is_spoiled = without_nan(key, value)
        states = jnp.where(is_spoiled.any((2, 3)), _SPOILED, _SOUND).astype(jnp.int8)
        visible = masks.visible(*positions(query.shape[1], key.shape[1]))
        # XLA fuses this into its maximum, and all heads share it.
        worst = jnp.where(visible, states[:, None, None], _EMPTY).max(3).mT[..., None]
        query = jnp.where(worst == _EMPTY, 0, query)
        out = jnp.where(worst == _EMPTY, 0, self._attend(query, key, value, masks, **options))
        return out + jnp.where(worst == _SPOILED, jnp.nan, 0) * query[..., :1]  # Its gradient too.
