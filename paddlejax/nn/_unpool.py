"""Layers that undo max pooling."""

from collections.abc import Sequence

import jax
from jax.typing import ArrayLike

from paddlejax.nn._stateless import Stateless
from paddlejax.nn.functional import _unpool
from paddlejax.nn.functional._windows import Padding, Size


class _MaxUnPool(Stateless):
    def forward(  # type: ignore[override]
        self, x: ArrayLike, indices: ArrayLike, output_size: Sequence[int] | None = None
    ) -> jax.Array:
        """Zeros, with each value of `x` at the place that `indices` names.

        Args:
            x, indices: What max pooling gave with `return_mask`.
            output_size: Takes the place of the layer's.

        Returns:
            An array like the pooling's input.
        """
        options = {name: getattr(self, name) for name in self._option_names}
        if output_size is not None:
            options["output_size"] = output_size
        return self._function(x, indices, **options)


class MaxUnPool1D(_MaxUnPool):
    """`functional.max_unpool1d` as a layer.

    Args:
        kernel_size, stride, padding, data_format, output_size: As for the function.

    >>> MaxUnPool1D(2)([[[4.0, 3.0]]], [[[1, 2]]]).tolist()
    [[[0.0, 4.0, 3.0, 0.0]]]
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        data_format: str = "NCL",
        output_size: Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            _unpool.max_unpool1d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            data_format=data_format,
            output_size=output_size,
        )


class MaxUnPool2D(_MaxUnPool):
    """`functional.max_unpool2d` as a layer.

    Args:
        kernel_size, stride, padding, data_format, output_size: As for the function.

    >>> MaxUnPool2D(2)([[[[5.0]]]], [[[[2]]]]).tolist()
    [[[[0.0, 0.0], [5.0, 0.0]]]]
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        data_format: str = "NCHW",
        output_size: Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            _unpool.max_unpool2d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            data_format=data_format,
            output_size=output_size,
        )


class MaxUnPool3D(_MaxUnPool):
    """`functional.max_unpool3d` as a layer.

    Args:
        kernel_size, stride, padding, data_format, output_size: As for the function.

    >>> MaxUnPool3D([2, 1, 1])([[[[[5.0]]]]], [[[[[1]]]]]).tolist()
    [[[[[0.0]], [[5.0]]]]]
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Padding = 0,
        data_format: str = "NCDHW",
        output_size: Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            _unpool.max_unpool3d,
            kernel_size=kernel_size,
            stride=stride,
            padding=padding,
            data_format=data_format,
            output_size=output_size,
        )
