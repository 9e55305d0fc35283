"""The shape of the networks that each library builds."""


def resnet_blocks(depth):
    """`(inputs, outputs, stride)` of each block of each stage of ResNet-18 or 20."""
    widths, count = ((16, 32, 64), 3) if depth == 20 else ((64, 128, 256, 512), 2)
    first = [(widths[0], widths[0], 1)] + [(width // 2, width, 2) for width in widths[1:]]
    return [[block] + [(block[1], block[1], 1)] * (count - 1) for block in first]


# `(inputs, outputs, kernel, stride, groups)` of each convolution, which a norm and a ReLU follow.
STACK = [
    (3, 27, 3, 2, 1),
    (27, 27, 3, 1, 27),
    (27, 45, 1, 1, 1),
    (45, 45, 3, 1, 1),
    (45, 45, 5, 2, 45),
    (45, 91, 1, 1, 1),
    (91, 91, 3, 1, 1),
    (91, 91, 3, 2, 91),
    (91, 133, 1, 1, 1),
]
