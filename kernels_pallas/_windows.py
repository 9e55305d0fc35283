"""The geometry of a sliding window, for any number of spatial axes."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Windows(NamedTuple):
    """Where a convolution or a pooling places its kernel on `[batch, *image, channels]`.

    Each field has an entry for each spatial axis, and that of `padding` is `(before, after)`.
    Along an axis, kernel position `j` of window `i` reads the pixel

        i * stride + j * dilation - before

    Dumoulin and Visin (2016), "A guide to convolution arithmetic for deep learning", derive the
    sizes below.
    """

    image: tuple[int, ...]
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]

    @classmethod
    def square(cls, image: Sequence[int], kernel: int, stride: int = 1) -> "Windows":
        """With one size and one stride on all axes, and no dilation or padding."""
        rank = len(image)
        return cls(tuple(image), (kernel,) * rank, (stride,) * rank, (1,) * rank, ((0, 0),) * rank)

    @property
    def rank(self) -> int:
        return len(self.image)

    @property
    def span(self) -> tuple[int, ...]:
        """The extent of the dilated kernel."""
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilation, strict=True))

    @property
    def output(self) -> tuple[int, ...]:
        """The number of whole windows along each axis."""
        axes = zip(self.image, self.padding, self.span, self.stride, strict=True)
        return tuple((size + sum(pads) - span) // stride + 1 for size, pads, span, stride in axes)

    def along(self, axis: int) -> "Windows":
        """The same windows on one axis, and single pixels on the others."""

        def only(values: Any, neutral: Any) -> Any:
            return tuple(value if i == axis else neutral for i, value in enumerate(values))

        return self._replace(
            kernel=only(self.kernel, 1),
            stride=only(self.stride, 1),
            padding=only(self.padding, (0, 0)),
        )

    def with_leading_axis(self) -> "Windows":
        """The same windows on an image with a further first axis of size 1."""
        single: Any = self.square([1], 1)
        return Windows(*(one + rest for one, rest in zip(single, self, strict=True)))

    def backwards(self) -> "Windows":
        """At stride 1, those of the transposed convolution, which has the kernel reversed.

        Their padding serves any stride, once the output has been dilated by that stride.
        """
        padding = tuple(
            (span - 1 - before, span - 1 - after)
            for span, (before, after) in zip(self.span, self.padding, strict=True)
        )
        return self._replace(image=self.output, padding=padding)

    def as_options(self) -> list[int]:
        """For a CPU kernel's `Windows`. A sequence is an image one pixel wide."""
        befores = [before for before, _ in self.padding]
        axes = zip(self.image, self.output, *self[1:4], befores, strict=True)
        return [*itertools.chain(*axes), *(1, 1, 1, 1, 1, 0) * (2 - self.rank)]

    def taps(self, x: jax.Array, fill: Any) -> list[jax.Array]:
        """For each kernel position, in row-major order, the pixel that it reads in every window.

        Each is `[batch, *output, channels]`, with `fill` where it reads padding.
        """
        edges = [(0, 0, 0), *((*pads, 0) for pads in self.padding), (0, 0, 0)]
        padded = jax.lax.pad(x, jnp.asarray(fill, x.dtype), edges)
        lengths = [(n - 1) * stride + 1 for n, stride in zip(self.output, self.stride, strict=True)]
        offsets = (range(0, span, d) for span, d in zip(self.span, self.dilation, strict=True))
        return [
            jax.lax.slice(
                padded,
                (0, *starts, 0),
                (x.shape[0], *map(sum, zip(starts, lengths, strict=True)), x.shape[-1]),
                (1, *self.stride, 1),
            )
            for starts in itertools.product(*offsets)
        ]

    def reduce(self, x: Any, identity: Any, combine: Callable[..., Any]) -> Any:
        """`jax.lax.reduce_window` over these windows. The padding holds `identity`."""
        return jax.lax.reduce_window(
            x,
            identity,
            combine,
            (1, *self.kernel, 1),
            (1, *self.stride, 1),
            ((0, 0), *self.padding, (0, 0)),
            window_dilation=(1, *self.dilation, 1),
        )
