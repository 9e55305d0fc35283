"""The base of convolutions."""

from typing import Any, ClassVar

from paddlejax._core.checks import check_count
from paddlejax.nn._layer import Layer
from paddlejax.nn._stateless import frozen
from paddlejax.nn.functional._windows import Layout, Padding, Size


class Windowed(Layer):
    """The options that every convolution has, transposed or not."""

    _rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size,
        padding: Padding,
        dilation: Size,
        groups: int,
        data_format: str,
    ) -> None:
        check_count("in_channels", in_channels)
        check_count("out_channels", out_channels)
        check_count("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide in_channels={in_channels}"
                f" and out_channels={out_channels}."
            )
        layout = Layout(self._rank, data_format)

        def option(name: str, value: Size) -> Any:
            sizes = layout.sizes(name, value)
            return sizes[0] if self._rank == 1 else sizes

        self.kernel_size = option("kernel_size", kernel_size)
        self.stride, self.dilation = option("stride", stride), option("dilation", dilation)
        self.padding, self.groups, self.data_format = frozen(padding), groups, data_format

    def _kernel_shape(self) -> tuple[int, ...]:
        return (self.kernel_size,) if self._rank == 1 else self.kernel_size
