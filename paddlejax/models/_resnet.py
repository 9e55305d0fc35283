"""Residual networks, laid out and named as in `paddle.vision.models`."""

import os
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax import io, nn
from paddlejax._core.checks import check_choice, check_count, listing, working_dtype
from paddlejax.models._published import Arrays, Published
from paddlejax.models._resnet_weights import (
    check_config,
    depth_of,
    in_timms_form,
    resnet_state_from_torch,
)
from paddlejax.models._saving import Saved
from paddlejax.nn._internal import conv_norm


class _Layers(NamedTuple):
    """Makes the convolutions and norms of one model."""

    data_format: str
    dtype: DTypeLike
    rngs: nnx.Rngs
    zero_init_residual: bool

    def conv_and_norm(
        self, inputs: int, outputs: int, size: int, stride: int = 1
    ) -> tuple[nn.Conv2D, nn.BatchNorm2D]:
        conv = nn.Conv2D(
            inputs,
            outputs,
            size,
            stride,
            padding=size // 2,
            bias_attr=False,
            data_format=self.data_format,
            dtype=self.dtype,
            rngs=self.rngs,
        )
        dtype = working_dtype(self.dtype)
        return conv, nn.BatchNorm2D(outputs, data_format=self.data_format, dtype=dtype)

    def end_of_branch(
        self, inputs: int, outputs: int, size: int
    ) -> tuple[nn.Conv2D, nn.BatchNorm2D]:
        conv, norm = self.conv_and_norm(inputs, outputs, size)
        if self.zero_init_residual:
            norm.weight[...] *= 0
        return conv, norm

    def shortcut(self, inputs: int, outputs: int, stride: int) -> nn.Sequential:
        if stride == 1 and inputs == outputs:
            return nn.Sequential()
        return nn.Sequential(*self.conv_and_norm(inputs, outputs, 1, stride))


class _BasicBlock(nn.Layer):
    expansion = 1

    def __init__(self, inputs: int, width: int, stride: int, layers: _Layers) -> None:
        self.conv1, self.bn1 = layers.conv_and_norm(inputs, width, 3, stride)
        self.conv2, self.bn2 = layers.end_of_branch(width, width, 3)
        self.downsample = layers.shortcut(inputs, width, stride)

    def forward(self, x: jax.Array) -> jax.Array:
        y = conv_norm(self.conv1, self.bn1, x, activation="relu")
        return conv_norm(self.conv2, self.bn2, y, self.downsample(x), "relu")


class _BottleneckBlock(nn.Layer):
    expansion = 4

    def __init__(self, inputs: int, width: int, stride: int, layers: _Layers) -> None:
        self.conv1, self.bn1 = layers.conv_and_norm(inputs, width, 1)
        self.conv2, self.bn2 = layers.conv_and_norm(width, width, 3, stride)
        self.conv3, self.bn3 = layers.end_of_branch(width, width * self.expansion, 1)
        self.downsample = layers.shortcut(inputs, width * self.expansion, stride)

    def forward(self, x: jax.Array) -> jax.Array:
        y = conv_norm(self.conv1, self.bn1, x, activation="relu")
        y = conv_norm(self.conv2, self.bn2, y, activation="relu")
        return conv_norm(self.conv3, self.bn3, y, self.downsample(x), "relu")


_DEPTHS: dict[int, tuple[type[_BasicBlock | _BottleneckBlock], tuple[int, ...]]] = {
    18: (_BasicBlock, (2, 2, 2, 2)),
    20: (_BasicBlock, (3, 3, 3)),
    34: (_BasicBlock, (3, 4, 6, 3)),
    50: (_BottleneckBlock, (3, 4, 6, 3)),
    101: (_BottleneckBlock, (3, 4, 23, 3)),
    152: (_BottleneckBlock, (3, 8, 36, 3)),
}


class ResNet(Saved):
    """A ResNet of depth 18, 34, 50, 101 or 152, or of depth 20 for small images.

    Each block is `relu(branch(x) + shortcut(x))`, whose shortcut is a 1x1 projection where the
    shape changes. He et al. (2016), "Deep Residual Learning for Image Recognition". As in Paddle
    and torchvision, a bottleneck block has its stride in the 3x3 convolution. ResNet-20 has three
    stages from 16 channels, a 3x3 stem with no pooling, and projection shortcuts like the others.

    Args:
        depth: The number of layers.
        num_classes: The number of logits. With 0 there is no `fc`, and features come out.
        with_pool: False leaves out the final pooling, for feature maps. It needs `num_classes=0`.
        in_channels: The images' channels.
        data_format: `"NCHW"` or `"NHWC"`. The parameters are the same in both.
        dtype: That of the weights and activations. Batch norm's arrays stay in at least float32.
        zero_init_residual: Start each block as its shortcut alone, which steadies a deep model:
            Goyal et al. (2017), "Accurate, Large Minibatch SGD: Training ImageNet in 1 Hour".
        rngs: For the initial weights.

    >>> model = nnx.eval_shape(lambda: ResNet(depth=20, num_classes=5, rngs=nnx.Rngs(0)))
    >>> nnx.eval_shape(lambda model: model(jnp.ones((2, 3, 8, 8))), model).shape
    (2, 5)
    """

    def __init__(
        self,
        *,
        depth: int,
        num_classes: int = 1000,
        with_pool: bool = True,
        in_channels: int = 3,
        data_format: str = "NCHW",
        dtype: DTypeLike = jnp.float32,
        zero_init_residual: bool = False,
        rngs: nnx.Rngs,
    ) -> None:
        check_choice("depth", depth, _DEPTHS)
        check_count("num_classes", num_classes, 0)
        if num_classes and not with_pool:
            raise ValueError("with_pool=False gives feature maps, so it needs num_classes=0.")
        block, counts = _DEPTHS[depth]
        layers = _Layers(data_format, dtype, rngs, zero_init_residual)

        small = depth == 20
        channels = width = 16 if small else 64
        self.conv1, self.bn1 = layers.conv_and_norm(
            in_channels, width, *((3, 1) if small else (7, 2))
        )
        self.maxpool = nn.Sequential() if small else nn.MaxPool2D(3, 2, 1, data_format=data_format)
        self.stage_names = tuple(f"layer{i + 1}" for i in range(len(counts)))
        for stage, (name, count) in enumerate(zip(self.stage_names, counts, strict=True)):
            blocks = []
            for position in range(count):
                blocks.append(block(channels, width, 2 if stage and not position else 1, layers))
                channels = width * block.expansion
            setattr(self, name, nn.Sequential(*blocks))
            width *= 2
        self.avgpool = nn.AdaptiveAvgPool2D(1, data_format) if with_pool else nn.Sequential()
        self.fc = nnx.data(
            nn.Linear(channels, num_classes, dtype=dtype, rngs=rngs) if num_classes else None
        )

    def forward(self, images: ArrayLike) -> jax.Array:
        """From `[batch, in_channels, height, width]` in `data_format` to `[batch, num_classes]`."""
        x = jnp.asarray(images, self.conv1.weight.dtype)
        x = self.maxpool(conv_norm(self.conv1, self.bn1, x, activation="relu"))
        for name in self.stage_names:
            x = getattr(self, name)(x)
        x = self.avgpool(x)
        return x if self.fc is None else self.fc(jax.lax.collapse(x, 1))

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: str | os.PathLike[str],
        *,
        num_classes: int | None = None,
        revision: str | None = None,
        rngs: nnx.Rngs | None = None,
        **options: Any,
    ) -> Self:
        """A published ResNet, in eval mode. Its keys may be Paddle's, torch's or transformers'.

        Args:
            name_or_folder: A safetensors or `.pdparams` file, a folder with one, or a name on
                Hugging Face, which needs the `hub` extra.
            num_classes: By default the published number. Any other gives a new `fc`, and 0 none.
            revision: A branch, tag or commit on Hugging Face.
            rngs: Needed for a new `fc`.
            options: `with_pool`, `data_format` and `dtype`, as for `ResNet`.

        Returns:
            The model, whose depth and input channels are those of the weights.
        """
        published = Published(name_or_folder, revision)
        config = check_config(published)
        state = resnet_state_from_torch(published.arrays())
        published_classes = len(state.get("fc.bias", ()))
        options = {
            "depth": _known_depth(state, published.name),
            "in_channels": state["conv1.weight"].shape[1],
            "num_classes": published_classes if num_classes is None else num_classes,
            **options,
        }
        model = nnx.eval_shape(lambda: cls(**options, rngs=nnx.Rngs(0)))
        if num_classes not in (None, published_classes):
            state = {key: array for key, array in state.items() if not key.startswith("fc.")}
            if model.fc is not None:
                if rngs is None:
                    raise ValueError("A new fc needs rngs=, such as nnx.Rngs(0).")
                fc = nn.Linear(model.fc.weight.shape[0], options["num_classes"], rngs=rngs)
                state |= {f"fc.{key}": array for key, array in io.state_dict(fc).items()}
        model._remember({}, config)
        return published.filled(model, state)

    def _in_their_form(
        self, config: dict[str, Any], state: Arrays
    ) -> tuple[dict[str, Any], Arrays]:
        return in_timms_form(config, state)


def _known_depth(state: Arrays, name: str) -> int:
    depth = depth_of(state)
    if depth not in _DEPTHS or np.ndim(state.get("conv1.weight", 0)) != 4:
        raise ValueError(
            f"{name} is not a plain ResNet of depth {listing(_DEPTHS)}. It holds {listing(state)}."
        )
    return depth


def resnet18(*, num_classes: int = 1000, rngs: nnx.Rngs, **options: Any) -> ResNet:
    """ResNet-18: stages of 2, 2, 2 and 2 basic blocks.

    Args:
        num_classes: The number of logits, or 0 for the 512 features instead.
        rngs: For the initial weights.
        options: The other arguments of `ResNet`, such as `in_channels` and `data_format`.

    Returns:
        A newly drawn `ResNet`, in training mode.

    >>> model = nnx.eval_shape(lambda: resnet18(rngs=nnx.Rngs(0)))
    >>> model.fc.weight.shape
    (512, 1000)
    """
    return ResNet(depth=18, num_classes=num_classes, rngs=rngs, **options)


def resnet20(*, num_classes: int = 10, rngs: nnx.Rngs, **options: Any) -> ResNet:
    """ResNet-20: stages of 3, 3 and 3 basic blocks, for small images.

    Args:
        num_classes: The number of logits, or 0 for the 64 features instead.
        rngs: For the initial weights.
        options: The other arguments of `ResNet`, such as `in_channels` and `data_format`.

    Returns:
        A newly drawn `ResNet`, in training mode.

    >>> model = nnx.eval_shape(lambda: resnet20(rngs=nnx.Rngs(0)))
    >>> model.fc.weight.shape
    (64, 10)
    """
    return ResNet(depth=20, num_classes=num_classes, rngs=rngs, **options)


def resnet34(*, num_classes: int = 1000, rngs: nnx.Rngs, **options: Any) -> ResNet:
    """ResNet-34: stages of 3, 4, 6 and 3 basic blocks.

    Args:
        num_classes: The number of logits, or 0 for the 512 features instead.
        rngs: For the initial weights.
        options: The other arguments of `ResNet`, such as `in_channels` and `data_format`.

    Returns:
        A newly drawn `ResNet`, in training mode.

    >>> model = nnx.eval_shape(lambda: resnet34(rngs=nnx.Rngs(0)))
    >>> len(model.layer3), model.fc.weight.shape
    (6, (512, 1000))
    """
    return ResNet(depth=34, num_classes=num_classes, rngs=rngs, **options)


def resnet50(*, num_classes: int = 1000, rngs: nnx.Rngs, **options: Any) -> ResNet:
    """ResNet-50: stages of 3, 4, 6 and 3 bottleneck blocks.

    Args:
        num_classes: The number of logits, or 0 for the 2048 features instead.
        rngs: For the initial weights.
        options: The other arguments of `ResNet`, such as `in_channels` and `data_format`.

    Returns:
        A newly drawn `ResNet`, in training mode.

    >>> model = nnx.eval_shape(lambda: resnet50(rngs=nnx.Rngs(0)))
    >>> len(model.layer3), model.fc.weight.shape
    (6, (2048, 1000))
    """
    return ResNet(depth=50, num_classes=num_classes, rngs=rngs, **options)


def resnet101(*, num_classes: int = 1000, rngs: nnx.Rngs, **options: Any) -> ResNet:
    """ResNet-101: stages of 3, 4, 23 and 3 bottleneck blocks.

    Args:
        num_classes: The number of logits, or 0 for the 2048 features instead.
        rngs: For the initial weights.
        options: The other arguments of `ResNet`, such as `in_channels` and `data_format`.

    Returns:
        A newly drawn `ResNet`, in training mode.

    >>> model = nnx.eval_shape(lambda: resnet101(rngs=nnx.Rngs(0)))
    >>> len(model.layer3)
    23
    """
    return ResNet(depth=101, num_classes=num_classes, rngs=rngs, **options)


def resnet152(*, num_classes: int = 1000, rngs: nnx.Rngs, **options: Any) -> ResNet:
    """ResNet-152: stages of 3, 8, 36 and 3 bottleneck blocks.

    Args:
        num_classes: The number of logits, or 0 for the 2048 features instead.
        rngs: For the initial weights.
        options: The other arguments of `ResNet`, such as `in_channels` and `data_format`.

    Returns:
        A newly drawn `ResNet`, in training mode.

    >>> model = nnx.eval_shape(lambda: resnet152(rngs=nnx.Rngs(0)))
    >>> len(model.layer3)
    36
    """
    return ResNet(depth=152, num_classes=num_classes, rngs=rngs, **options)
