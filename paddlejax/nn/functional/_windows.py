"""Paddle's ways of giving layouts, strides and padding, and the windows that they describe."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from paddlejax._core.checks import check_choice, is_integer

Size: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | int | Sequence[int] | Sequence[Sequence[int]]
Pair: TypeAlias = tuple[int, int]


def spatial_axes(data_format: str) -> Pair:
    check_choice("data_format", data_format, ("NCHW", "NHWC"))
    return (2, 3) if data_format == "NCHW" else (1, 2)


def check_images(x: ArrayLike, data_format: str) -> jax.Array:
    x = jnp.asarray(x)
    if x.ndim != 4:
        raise ValueError(f"Expected a batch of images, {data_format}, but got shape {x.shape}.")
    return x


def to_channels_last(x: ArrayLike, data_format: str) -> jax.Array:
    """The images as NHWC. XLA cancels this against the previous layer's `from_channels_last`."""
    return jnp.moveaxis(check_images(x, data_format), spatial_axes(data_format), (1, 2))


def from_channels_last(x: jax.Array, data_format: str) -> jax.Array:
    return jnp.moveaxis(x, (1, 2), spatial_axes(data_format))


def as_pair(name: str, value: Any) -> Pair:
    values = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(values) != 2 or not all(is_integer(v) and v > 0 for v in values):
        raise ValueError(f"{name} must be a positive integer or a pair of them, got {value!r}.")
    return int(values[0]), int(values[1])


class Windows(NamedTuple):
    """Where a kernel is placed on an image. Each field has an entry for height and for width."""

    image: Pair
    kernel: Pair
    stride: Pair
    dilation: Pair
    padding: tuple[Pair, Pair]

    @classmethod
    def of(
        cls,
        image: Sequence[int],
        kernel_size: Size,
        stride: Size,
        padding: Padding,
        data_format: str,
        dilation: Size = 1,
    ) -> "Windows":
        unpadded = cls(
            (image[0], image[1]),
            as_pair("kernel_size", kernel_size),
            as_pair("stride", stride),
            as_pair("dilation", dilation),
            ((0, 0), (0, 0)),
        )
        if isinstance(padding, str):
            check_choice("padding", padding.upper(), ("SAME", "VALID"))
            height, width = jax.lax.padtype_to_pads(image, unpadded.span, unpadded.stride, padding)
        else:
            height, width = _explicit_padding(padding, data_format)
        return unpadded._replace(padding=(height, width))

    @property
    def span(self) -> Pair:
        height, width = ((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilation, strict=True))
        return height, width

    @property
    def output(self) -> Pair:
        height, width = (
            (self.image[i] + sum(self.padding[i]) - self.span[i]) // self.stride[i] + 1
            for i in range(2)
        )
        return height, width

    def along(self, axis: int) -> "Windows":
        """The same windows on one axis, and single pixels on the other."""

        def only(values: Any, neutral: Any) -> Any:
            return tuple(value if i == axis else neutral for i, value in enumerate(values))

        return self._replace(
            kernel=only(self.kernel, 1),
            stride=only(self.stride, 1),
            padding=only(self.padding, (0, 0)),
        )

    def backwards(self) -> "Windows":
        """At stride 1, those that lead from the output to the image, with the kernel reversed."""
        rows, columns = (
            (span - 1 - before, span - 1 - after)
            for span, (before, after) in zip(self.span, self.padding, strict=True)
        )
        return self._replace(image=self.output, padding=(rows, columns))

    def check_fit(self) -> None:
        if min(self.output) < 1:
            raise ValueError(
                f"A window of {self.span} does not fit an image of {self.image}"
                f" with padding {self.padding}."
            )

    def taps(self, x: jax.Array, fill: Any) -> list[jax.Array]:
        """For each kernel position, row by row, what it sees of NHWC `x` at every output pixel."""
        edges = [(0, 0, 0), *((*pads, 0) for pads in self.padding), (0, 0, 0)]
        padded = jax.lax.pad(x, jnp.asarray(fill, x.dtype), edges)
        (height, width), (down, across) = self.output, self.stride
        rows, columns = (range(0, self.span[i], self.dilation[i]) for i in range(2))
        return [
            jax.lax.slice(
                padded,
                (0, top, left, 0),
                (
                    x.shape[0],
                    top + (height - 1) * down + 1,
                    left + (width - 1) * across + 1,
                    x.shape[3],
                ),
                (1, down, across, 1),
            )
            for top, left in itertools.product(rows, columns)
        ]


def _explicit_padding(padding: Any, data_format: str) -> tuple[Pair, Pair]:
    sides = list(padding) if isinstance(padding, Sequence) else [padding, padding]
    if sides and all(isinstance(side, Sequence) and len(side) == 2 for side in sides):
        first = spatial_axes(data_format)[0]
        if len(sides) == 4 and not any(itertools.chain(*sides[:first], *sides[first + 2 :])):
            sides = sides[first : first + 2]
        sides = list(itertools.chain(*sides))
    if len(sides) == 2:
        sides = [sides[0], sides[0], sides[1], sides[1]]
    if len(sides) != 4 or not all(is_integer(side) and side >= 0 for side in sides):
        raise ValueError(
            "padding must be 'SAME', 'VALID', an integer, [height, width], [top, bottom, left,"
            " right] or a pair for each axis with zeros for batch and channels, and never"
            f" negative; got {padding!r}."
        )
    top, bottom, left, right = map(int, sides)
    return (top, bottom), (left, right)
