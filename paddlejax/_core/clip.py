"""Paddle's gradient clips, which both `nn` and `optimizer` offer."""

import abc
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from paddlejax._core.attributes import (
    ORDINARY,
    Attributes,
    attributes_by_path,
    split_attributes,
    with_attributes,
)
from paddlejax._core.checks import check_number, concrete, is_inexact, widen
from paddlejax._core.paths import PyTree, leaves_by_path, with_leaves

_Leaves = dict[str, jax.Array]


class ClipGradBase(abc.ABC):
    """An optimizer's `grad_clip`, and with `init` and `update` an optax transformation too."""

    def init(self, params: PyTree) -> optax.OptState:
        """The state for an optax chain, which holds only the parameters' attributes."""
        return with_attributes(optax.EmptyState(), attributes_by_path(params))

    def update(
        self, grads: PyTree, state: optax.OptState, params: PyTree = None
    ) -> tuple[PyTree, optax.OptState]:
        """Clip, as a link of an optax chain.

        Args:
            grads: Those of frozen parameters, and of those without `need_clip`, pass untouched.
            state: From `init`.
            params: Not needed.

        Returns:
            The gradients in their own dtypes, and `state`.
        """
        leaves = leaves_by_path(grads)
        found = clipped(self, leaves, split_attributes(state)[1])
        found = {path: grad.astype(jnp.result_type(leaves[path])) for path, grad in found.items()}
        return with_leaves(grads, found), state

    @abc.abstractmethod
    def _clip(self, grads: _Leaves) -> _Leaves: ...


def clipped(
    clip: ClipGradBase, grads: Mapping[str, Any], attributes: Mapping[str, Attributes]
) -> _Leaves:
    """The gradients that take part, clipped, in at least float32."""

    def takes_part(path: str) -> bool:
        own = attributes.get(path, ORDINARY)
        return own.need_clip and own.trainable and is_inexact(grads[path])

    return clip._clip({path: widen(grads[path]) for path in filter(takes_part, grads)})


@dataclass(frozen=True)
class ClipGradByValue(ClipGradBase):
    """Clamp each element of each gradient to `[min, max]`. By default `min` is `-max`.

    >>> clip, grads = ClipGradByValue(1.0), jnp.array([-3.0, 0.5])
    >>> clip.update(grads, clip.init(grads))[0].tolist()
    [-1.0, 0.5]
    """

    max: Any
    min: Any = None

    def __post_init__(self) -> None:
        low, high = map(concrete, self._bounds())
        if low is not None and high is not None and low > high:
            raise ValueError(f"min ({low}) exceeds max ({high}).")

    def _bounds(self) -> tuple[Any, Any]:
        high = check_number("max", self.max)
        return -high if self.min is None else check_number("min", self.min), high

    def _clip(self, grads: _Leaves) -> _Leaves:
        low, high = self._bounds()
        return {path: jnp.clip(grad, low, high).astype(grad.dtype) for path, grad in grads.items()}


@dataclass(frozen=True)
class _ClipToNorm(ClipGradBase):
    clip_norm: ArrayLike

    def __post_init__(self) -> None:
        if concrete(check_number("clip_norm", self.clip_norm, 0)) == 0:
            raise ValueError("A clip_norm of 0 would erase every gradient. Leave the clip out.")

    def _together(self, grads: _Leaves) -> _Leaves:
        limit = check_number("clip_norm", self.clip_norm, 0)
        squared_norm = optax.tree.norm(list(grads.values()), squared=True)
        is_short = squared_norm <= limit**2
        # The inner `where` keeps the derivative finite at a zero gradient.
        scale = jnp.where(is_short, 1, limit / jnp.sqrt(jnp.where(is_short, 1, squared_norm)))
        return {path: grad * scale.astype(grad.dtype) for path, grad in grads.items()}


class ClipGradByNorm(_ClipToNorm):
    """Scale each gradient `g` by `clip_norm / max(clip_norm, |g|)`, with its own Euclidean norm.

    >>> clip, grads = ClipGradByNorm(2.5), [3.0, 1.0]
    >>> [round(float(grad), 3) for grad in clip.update(grads, clip.init(grads))[0]]
    [2.5, 1.0]
    """

    def _clip(self, grads: _Leaves) -> _Leaves:
        return {path: self._together({path: grad})[path] for path, grad in grads.items()}


class ClipGradByGlobalNorm(_ClipToNorm):
    """Scale all gradients by `clip_norm / max(clip_norm, |g|)`, with the norm of them all.

    This is the norm clipping of Pascanu et al. (2013), "On the difficulty of training recurrent
    neural networks". Frozen parameters, and those without `need_clip`, add nothing to the norm.

    >>> clip, grads = ClipGradByGlobalNorm(2.5), [3.0, 4.0]
    >>> [round(float(grad), 3) for grad in clip.update(grads, clip.init(grads))[0]]
    [1.5, 2.0]
    """

    def _clip(self, grads: _Leaves) -> _Leaves:
        return self._together(grads)
