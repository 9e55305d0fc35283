"""Layers that pad."""

from typing import ClassVar

from paddlejax.nn._stateless import Stateless
from paddlejax.nn.functional._pad import Widths, pad_sides
from paddlejax.nn.functional._spatial import static


class _Pad(Stateless):
    _rank: ClassVar[int]

    def __init__(self, padding: Widths, mode: str, value: float, data_format: str) -> None:
        super().__init__(
            pad_sides,
            rank=self._rank,
            padding=static("padding", padding),
            mode=mode,
            value=value,
            data_format=data_format,
        )


class Pad1D(_Pad):
    """`functional.pad` as a layer for sequences.

    Args:
        padding: `[left, right]`, or one integer for all.
        mode: `"constant"`, `"reflect"`, `"replicate"` or `"circular"`.
        value: What `"constant"` adds.
        data_format: `"NCL"` or `"NLC"`.

    >>> import jax.numpy as jnp
    >>> Pad1D([2, 1], "reflect")(jnp.array([[[1, 2, 3]]])).tolist()
    [[[3, 2, 1, 2, 3, 2]]]
    """

    _rank = 1

    def __init__(
        self,
        padding: Widths,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format)


class Pad2D(_Pad):
    """`functional.pad` as a layer for images.

    Args:
        padding: `[left, right, top, bottom]`, or one integer for all.
        mode: `"constant"`, `"reflect"`, `"replicate"` or `"circular"`.
        value: What `"constant"` adds.
        data_format: `"NCHW"` or `"NHWC"`.

    >>> import jax.numpy as jnp
    >>> Pad2D([1, 0, 0, 1], value=5)(jnp.array([[[[1]]]])).tolist()
    [[[[5, 1], [5, 5]]]]
    """

    _rank = 2

    def __init__(
        self,
        padding: Widths,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format)


class Pad3D(_Pad):
    """`functional.pad` as a layer for volumes.

    Args:
        padding: `[left, right, top, bottom, front, back]`, or one integer for all.
        mode: `"constant"`, `"reflect"`, `"replicate"` or `"circular"`.
        value: What `"constant"` adds.
        data_format: `"NCDHW"` or `"NDHWC"`.

    >>> import jax.numpy as jnp
    >>> Pad3D(1)(jnp.ones((1, 1, 1, 2, 3))).shape
    (1, 1, 3, 4, 5)
    """

    _rank = 3

    def __init__(
        self,
        padding: Widths,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, mode, value, data_format)


class ZeroPad1D(Pad1D):
    """`Pad1D` with zeros.

    Args:
        padding, data_format: As for `Pad1D`.

    >>> import jax.numpy as jnp
    >>> ZeroPad1D(1)(jnp.array([[[7]]])).tolist()
    [[[0, 7, 0]]]
    """

    def __init__(self, padding: Widths, data_format: str = "NCL", name: str | None = None) -> None:
        super().__init__(padding, data_format=data_format)


class ZeroPad2D(Pad2D):
    """`Pad2D` with zeros.

    Args:
        padding, data_format: As for `Pad2D`.

    >>> import jax.numpy as jnp
    >>> ZeroPad2D([1, 0, 0, 1])(jnp.array([[[[1]]]])).tolist()
    [[[[0, 1], [0, 0]]]]
    """

    def __init__(self, padding: Widths, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(padding, data_format=data_format)


class ZeroPad3D(Pad3D):
    """`Pad3D` with zeros.

    Args:
        padding, data_format: As for `Pad3D`.

    >>> import jax.numpy as jnp
    >>> ZeroPad3D(1)(jnp.ones((1, 1, 1, 2, 3))).shape
    (1, 1, 3, 4, 5)
    """

    def __init__(
        self, padding: Widths, data_format: str = "NCDHW", name: str | None = None
    ) -> None:
        super().__init__(padding, data_format=data_format)
