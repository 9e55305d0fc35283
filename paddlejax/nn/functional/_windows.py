"""Paddle's ways of giving layouts, sizes and padding, for one, two or three spatial axes."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._internal import Windows
from paddlejax._core.checks import check_choice, is_integer

Size: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int] | Sequence[Sequence[int]]


class _Words(NamedTuple):
    """What `data_format` and the error messages call things."""

    axes: str
    inputs: str
    one_input: str
    kernel: str
    or_several: str
    paddings: str


_WORDS = {
    1: _Words("L", "sequences", "a sequence", "k", "", "[before, after]"),
    2: _Words(
        "HW",
        "images",
        "an image",
        "kh, kw",
        " or a pair of them",
        "[height, width], [top, bottom, left, right]",
    ),
    3: _Words(
        "DHW",
        "volumes",
        "a volume",
        "kd, kh, kw",
        " or three of them",
        "[depth, height, width], [front, back, top, bottom, left, right]",
    ),
}


@dataclasses.dataclass(frozen=True)
class Layout:
    """A checked `data_format` with `rank` spatial axes. It reads the options that depend on it."""

    rank: int
    data_format: str

    def __post_init__(self) -> None:
        axes = self.words.axes
        check_choice("data_format", self.data_format, (f"NC{axes}", f"N{axes}C"))

    @property
    def words(self) -> _Words:
        return _WORDS[self.rank]

    @property
    def spatial_axes(self) -> range:
        first = self.data_format.index(self.words.axes)
        return range(first, first + self.rank)

    def checked(self, x: ArrayLike) -> jax.Array:
        x = jnp.asarray(x)
        if x.ndim != self.rank + 2:
            raise ValueError(
                f"Expected a batch of {self.words.inputs}, {self.data_format}, but got shape"
                f" {x.shape}."
            )
        return x

    def to_channels_last(self, x: ArrayLike) -> jax.Array:
        """XLA cancels this against the previous layer's `from_channels_last`."""
        return jnp.moveaxis(self.checked(x), self.spatial_axes, range(1, self.rank + 1))

    def from_channels_last(self, x: jax.Array) -> jax.Array:
        return jnp.moveaxis(x, range(1, self.rank + 1), self.spatial_axes)

    def sizes(self, name: str, value: Any) -> tuple[int, ...]:
        """One positive integer for each spatial axis."""
        values = tuple(value) if isinstance(value, Sequence) else (value,) * self.rank
        if len(values) != self.rank or not all(is_integer(v) and v > 0 for v in values):
            raise ValueError(
                f"{name} must be a positive integer{self.words.or_several}, got {value!r}."
            )
        return tuple(map(int, values))

    def windows(
        self, x: jax.Array, kernel_size: Size, stride: Size, padding: Padding, dilation: Size = 1
    ) -> Windows:
        """Those on `x`, which has its channels last."""
        windows = Windows(
            x.shape[1:-1],
            self.sizes("kernel_size", kernel_size),
            self.sizes("stride", stride),
            self.sizes("dilation", dilation),
            padding=(),
        )
        if not isinstance(padding, str):
            return windows._replace(padding=self.explicit_padding(padding))
        check_choice("padding", padding.upper(), ("SAME", "VALID"))
        pads = jax.lax.padtype_to_pads(windows.image, windows.span, windows.stride, padding)
        return windows._replace(padding=tuple(pads))

    def check_fit(self, windows: Windows) -> None:
        if any(size < 1 for size in windows.output):
            raise ValueError(
                f"A window of {windows.span} does not fit {self.words.one_input} of"
                f" {windows.image} with padding {windows.padding}."
            )

    def explicit_padding(self, padding: Any) -> tuple[tuple[int, int], ...]:
        sides = list(padding) if isinstance(padding, Sequence) else [padding] * self.rank
        if all(isinstance(side, Sequence) and len(side) == 2 for side in sides):
            others = [pair for axis, pair in enumerate(sides) if axis not in self.spatial_axes]
            if len(sides) == self.rank + 2 and not any(map(any, others)):
                sides = [side for axis in self.spatial_axes for side in sides[axis]]
            elif self.rank > 1:
                sides = list(itertools.chain(*sides))
        if len(sides) == self.rank:
            sides = [side for side in sides for _ in range(2)]
        if len(sides) != 2 * self.rank or not all(is_integer(s) and s >= 0 for s in sides):
            raise ValueError(
                f"padding must be 'SAME', 'VALID', an integer, {self.words.paddings} or a pair for"
                " each axis with zeros for batch and channels, and never negative;"
                f" got {padding!r}."
            )
        return tuple(zip(map(int, sides[::2]), map(int, sides[1::2]), strict=True))
