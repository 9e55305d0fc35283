"""MobileNetV3, laid out and named as in `paddle.vision.models`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax import nn
from paddlejax._core.checks import check_choice, check_count, working_dtype
from paddlejax.nn import functional as F
from paddlejax.nn._internal import conv_norm


class _Stage(NamedTuple):
    kernel: int
    expanded: int
    outputs: int
    excites: bool
    activation: type
    stride: int


_RE, _HS = nn.ReLU, nn.Hardswish
# Tables 1 and 2 of the paper, and the width of the classifier's hidden layer.
_SIZES: dict[str, tuple[list[tuple[Any, ...]], int]] = {
    "large": (
        [
            (3, 16, 16, False, _RE, 1),
            (3, 64, 24, False, _RE, 2),
            (3, 72, 24, False, _RE, 1),
            (5, 72, 40, True, _RE, 2),
            *[(5, 120, 40, True, _RE, 1)] * 2,
            (3, 240, 80, False, _HS, 2),
            (3, 200, 80, False, _HS, 1),
            *[(3, 184, 80, False, _HS, 1)] * 2,
            (3, 480, 112, True, _HS, 1),
            (3, 672, 112, True, _HS, 1),
            (5, 672, 160, True, _HS, 2),
            *[(5, 960, 160, True, _HS, 1)] * 2,
        ],
        1280,
    ),
    "small": (
        [
            (3, 16, 16, True, _RE, 2),
            (3, 72, 24, False, _RE, 2),
            (3, 88, 24, False, _RE, 1),
            (5, 96, 40, True, _HS, 2),
            *[(5, 240, 40, True, _HS, 1)] * 2,
            (5, 120, 48, True, _HS, 1),
            (5, 144, 48, True, _HS, 1),
            (5, 288, 96, True, _HS, 2),
            *[(5, 576, 96, True, _HS, 1)] * 2,
        ],
        1024,
    ),
}


def _in_eights(channels: float) -> int:
    """The nearest multiple of 8, or the next if that would lose over a tenth."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 * (nearest < 0.9 * channels)


def _unit(
    inputs: int, outputs: int, activation: type | None, options: dict[str, Any], **window: int
) -> nn.Sequential:
    """A convolution, by default pointwise, with its norm and any activation."""
    size = window.pop("kernel_size", 1)
    settings = {"padding": size // 2, "bias_attr": False, **window, **options}
    norm = nn.BatchNorm2D(
        outputs,
        0.99,
        1e-3,
        data_format=options["data_format"],
        dtype=working_dtype(options["dtype"]),
    )
    layers = [nn.Conv2D(inputs, outputs, size, **settings), norm]
    return nn.Sequential(*layers, *([activation()] if activation else []))


class _SqueezeExcitation(nn.Layer):
    def __init__(self, channels: int, options: dict[str, Any]) -> None:
        self.avgpool = nn.AdaptiveAvgPool2D(1, options["data_format"])
        self.fc1 = nn.Conv2D(channels, _in_eights(channels // 4), 1, **options)
        self.fc2 = nn.Conv2D(_in_eights(channels // 4), channels, 1, **options)

    def forward(self, x: jax.Array) -> jax.Array:
        return x * F.hardsigmoid(self.fc2(F.relu(self.fc1(self.avgpool(x)))))


class _InvertedResidual(nn.Layer):
    def __init__(self, inputs: int, stage: _Stage, options: dict[str, Any]) -> None:
        width, activation = stage.expanded, stage.activation
        self.is_residual = stage.stride == 1 and inputs == stage.outputs
        self.expand_conv = (
            nn.Sequential() if inputs == width else _unit(inputs, width, activation, options)
        )
        self.bottleneck_conv = _unit(
            width,
            width,
            activation,
            options,
            kernel_size=stage.kernel,
            stride=stage.stride,
            groups=width,
        )
        self.mid_se = _SqueezeExcitation(width, options) if stage.excites else nn.Sequential()
        self.linear_conv = _unit(width, stage.outputs, None, options)

    def forward(self, x: jax.Array) -> jax.Array:
        y = self.mid_se(self.bottleneck_conv(self.expand_conv(x)))
        conv, norm = self.linear_conv
        return conv_norm(conv, norm, y, x if self.is_residual else None)


class MobileNetV3(nn.Layer):
    """MobileNetV3, with the keys of Paddle's `MobileNetV3Large` or `MobileNetV3Small`.

    Each block widens by a pointwise convolution, filters each channel by itself, may reweigh the
    channels by their means, and narrows again. Howard et al. (2019), "Searching for MobileNetV3".

    Args:
        size: `"large"` or `"small"`.
        scale: A factor for every layer's channels, which are then rounded to multiples of 8.
        num_classes: The number of logits. With 0 there is no `classifier`, and features come out.
        with_pool: False leaves out the final pooling, for feature maps. It needs `num_classes=0`.
        data_format: `"NCHW"` or `"NHWC"`. The parameters are the same in both.
        dtype: That of the weights and activations. Batch norm's arrays stay in at least float32.
        rngs: For the initial weights, and for the classifier's dropout.

    >>> model = nnx.eval_shape(lambda: MobileNetV3(size="small", num_classes=5, rngs=nnx.Rngs(0)))
    >>> model.classifier[3].weight.shape
    (1024, 5)
    """

    def __init__(
        self,
        *,
        size: str,
        scale: float = 1.0,
        num_classes: int = 1000,
        with_pool: bool = True,
        data_format: str = "NCHW",
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        check_choice("size", size, _SIZES)
        check_count("num_classes", num_classes, 0)
        if not scale > 0:
            raise ValueError(f"scale must be positive, got {scale!r}.")
        if num_classes and not with_pool:
            raise ValueError("with_pool=False gives feature maps, so it needs num_classes=0.")
        stages, hidden = _SIZES[size]
        options: dict[str, Any] = {"data_format": data_format, "dtype": dtype, "rngs": rngs}

        channels = _in_eights(16 * scale)
        self.conv = _unit(3, channels, _HS, options, kernel_size=3, stride=2)
        self.blocks = nn.Sequential()
        for kernel, expanded, outputs, *rest in stages:
            stage = _Stage(kernel, _in_eights(expanded * scale), _in_eights(outputs * scale), *rest)
            self.blocks.append(_InvertedResidual(channels, stage, options))
            channels = stage.outputs
        self.lastconv = _unit(channels, 6 * channels, _HS, options)
        self.avgpool = nn.AdaptiveAvgPool2D(1, data_format) if with_pool else nn.Sequential()
        self.classifier = nn.Sequential()
        if num_classes:
            hidden = _in_eights(hidden * scale)
            self.classifier.extend(
                [
                    nn.Linear(6 * channels, hidden, dtype=dtype, rngs=rngs),
                    nn.Hardswish(),
                    nn.Dropout(0.2, rngs=rngs),
                    nn.Linear(hidden, num_classes, dtype=dtype, rngs=rngs),
                ]
            )

    def forward(self, images: ArrayLike) -> jax.Array:
        """From `[batch, 3, height, width]` in `data_format` to `[batch, num_classes]`."""
        x = jnp.asarray(images, self.conv[0].weight.dtype)
        x = self.avgpool(self.lastconv(self.blocks(self.conv(x))))
        return self.classifier(jax.lax.collapse(x, 1)) if len(self.classifier) else x


def mobilenet_v3_large(*, scale: float = 1.0, rngs: nnx.Rngs, **options: Any) -> MobileNetV3:
    """MobileNetV3-Large: 15 blocks, and 5.5 million parameters.

    Args:
        scale: A factor for every layer's channels.
        rngs: For the initial weights and for dropout.
        options: The other arguments of `MobileNetV3`, such as `num_classes` and `data_format`.

    Returns:
        A newly drawn `MobileNetV3`, in training mode.

    >>> len(nnx.eval_shape(lambda: mobilenet_v3_large(rngs=nnx.Rngs(0))).blocks)
    15
    """
    return MobileNetV3(size="large", scale=scale, rngs=rngs, **options)


def mobilenet_v3_small(*, scale: float = 1.0, rngs: nnx.Rngs, **options: Any) -> MobileNetV3:
    """MobileNetV3-Small: 11 blocks, and 2.5 million parameters.

    Args:
        scale: A factor for every layer's channels.
        rngs: For the initial weights and for dropout.
        options: The other arguments of `MobileNetV3`, such as `num_classes` and `data_format`.

    Returns:
        A newly drawn `MobileNetV3`, in training mode.

    >>> len(nnx.eval_shape(lambda: mobilenet_v3_small(rngs=nnx.Rngs(0))).blocks)
    11
    """
    return MobileNetV3(size="small", scale=scale, rngs=rngs, **options)
