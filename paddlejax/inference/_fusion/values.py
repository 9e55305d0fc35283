"""What stands for a tensor while the ops that read it may yet be joined to the one that made it."""

import abc
import dataclasses
import math
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax.nn._internal import Convolution, Norm, moved

Blocks: TypeAlias = tuple[tuple[int, int], ...]


class Deferred(abc.ABC):
    @abc.abstractmethod
    def plain(self) -> jax.Array:
        """The tensor as the program has it."""


def settled(tree: Any) -> Any:
    """With an array in place of each deferred value."""
    return jax.tree.map(lambda x: x.plain() if isinstance(x, Deferred) else x, tree)


@dataclasses.dataclass(frozen=True)
class Image(Deferred):
    """An NCHW tensor, held as `[batch, height, width, channels]`.

    A transposed convolution may turn each pixel into a block of them. Those stay side by side in
    their line, since the layers after it often take each pixel by itself. `blocks` has their sizes.
    """

    array: jax.Array
    blocks: Blocks = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape_of(self.array.shape, self.blocks)

    def image(self) -> "Image":
        return self

    def in_order(self) -> jax.Array:
        """With its channels last, and each pixel in its place."""
        if not self.blocks:
            return self.array
        (batch, channels, height, width), last = self.shape, 3 + 2 * len(self.blocks)
        sides = [side for block in self.blocks for side in block]
        lines, length = self.array.shape[1:3]
        apart = self.array.reshape(batch, lines, length // math.prod(sides), *sides, channels)
        order = 0, 1, *range(3, last, 2), 2, *range(4, last, 2), last
        return apart.transpose(order).reshape(batch, height, width, channels)

    def plain(self) -> jax.Array:
        return self.in_order().transpose(0, 3, 1, 2)


def _shape_of(held: tuple[int, ...], blocks: Blocks) -> tuple[int, ...]:
    taller = math.prod(height for height, _ in blocks)
    return held[0], held[3], held[1] * taller, held[2] // taller


class Affine(NamedTuple):
    """`x * scale + offset`, each `[channels]` or `[1]`. None costs no arithmetic."""

    scale: Any = None
    offset: Any = None

    def then(self, other: "Affine") -> "Affine":
        scale, offset = self
        if other.scale is not None:
            scale = other.scale if scale is None else scale * other.scale
            offset = None if offset is None else offset * other.scale
        if other.offset is not None:
            offset = other.offset if offset is None else offset + other.offset
        return Affine(scale, offset)


@dataclasses.dataclass(frozen=True)
class Standardizing:
    """A batch norm's first step. If it takes the batch's moments, they come to lie in `found`."""

    moments: tuple[jax.Array, jax.Array] | None
    epsilon: float
    found: list[jax.Array] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Layer(Deferred):
    """An image that one kernel will compute, once no further op can join:

        after(activation(before(standardizing(source)) + residual))

    `copies` is how many pixels of the image each of the source's holds, one after another.
    """

    source: Convolution
    blocks: Blocks = ()
    copies: int = 1
    standardizing: Standardizing | None = None
    before: Affine | None = None
    residual: jax.Array | None = None
    activation: str | None = None
    after: Affine | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape_of(self._held_shape, self.blocks)

    @property
    def _held_shape(self) -> tuple[int, ...]:
        batch, height, width, channels = self.source.shape
        return batch, height, width * self.copies, channels // self.copies

    @property
    def is_linear(self) -> bool:
        """Whether an affine step would still come before the residual and the activation."""
        return self.residual is None and self.activation is None

    @property
    def is_bare(self) -> bool:
        return self.is_linear and not (self.standardizing or self.before)

    def followed_by(self, step: Affine) -> "Layer":
        if not self.is_linear:
            return replace(self, after=(self.after or Affine()).then(step))
        source = self.source
        is_bias = self.is_bare and step.scale is None and len(step.offset) == self.shape[1]
        if is_bias and source.bias is None:
            bias = step.offset if self.copies == 1 else jnp.tile(step.offset, self.copies)
            return replace(self, source=source._replace(bias=bias))
        return replace(self, before=(self.before or Affine()).then(step))

    def image(self) -> Image:
        if self.is_bare:
            y = self.source.output()
        else:
            y, moments = self.source.normalized(self._norm(), self.residual, self.activation)
            if self.standardizing and moments:
                self.standardizing.found[:] = moments
        return Image(y.reshape(self._held_shape), self.blocks)

    def plain(self) -> jax.Array:
        return self.image().plain()

    def _norm(self) -> Norm:
        one, zero = np.ones(1, np.float32), np.zeros(1, np.float32)

        def tiled(x: Any) -> Any:
            return x if self.copies == 1 or len(x) == 1 else jnp.tile(x, self.copies)

        def filled(step: Affine) -> Any:
            scale, offset = step
            return one if scale is None else tiled(scale), zero if offset is None else tiled(offset)

        first = self.standardizing or Standardizing((zero, one), 0.0)  # type: ignore[arg-type]
        weight, bias = filled(self.before or Affine())
        epsilon: Any = np.asarray(first.epsilon, jnp.promote_types(self.source.dtype, np.float32))
        return Norm(
            jax.tree.map(tiled, first.moments),
            weight,
            bias,
            epsilon,
            self.after and filled(self.after),
        )


@dataclasses.dataclass(frozen=True)
class RunningMoment(Deferred):
    """A running mean (0) or variance (1), which waits for the layer that takes the batch's."""

    layer: Layer
    which: int
    old: jax.Array
    momentum: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.old.shape

    def plain(self) -> jax.Array:
        assert self.layer.standardizing
        if not (found := self.layer.standardizing.found):
            self.layer.image()
        return moved(self.old, found[self.which], self.momentum)
