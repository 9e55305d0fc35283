"""Every workload that is timed beside its peers."""

import math
from typing import NamedTuple

from scripts.benchmarks.inputs import Settings
from tests.support.ports.runs import LARGE

TORCH = ("torch", "torch.compile")
_FUSED_PEERS = (*TORCH, "plain JAX")


class Row(NamedTuple):
    """The first argument is the size, which is also tried at `growth` times its value.

    `flops` are those of the direct algorithm. `bytes` count each input and output once.
    """

    title: str
    workload: str
    arguments: tuple
    peers: tuple
    tolerance: float = 1e-4
    flops: float = 0
    bytes: float = 0
    growth: float = 10
    settings: Settings = Settings()


def copy(values):
    return Row("Copy", "limits.copy", (values,), (), bytes=8 * values)


def limits(platform):
    """A copy and a matmul that are large enough to show the most that the machine does."""
    values, side = (2**26, 2048) if platform == "cpu" else (2**28, 8192)
    return copy(values), Row("Matmul", "limits.matmul", (side,), (), flops=2 * side**3)


def _training():
    for size, depth, side, forward_flops in (
        (64, 20, 8, 5.10e6),
        (64, 20, 32, 81.6e6),
        (16, 18, 224, 3.63e9),
    ):
        title = f"Training step, ResNet-{depth}, {size} x {side} x {side}"
        arguments, flops = (size, depth, side), 3 * size * forward_flops
        yield Row(title, "training.step", arguments, (*TORCH, "paddle"), 2e-3, flops)
    for name, size, kind, side, flops in (
        ("MobileNetV3", 16, "mobile", 224, 0.43e9),
        ("a plain NCHW stack", 19, "stack", 99, 0.21e9),
    ):
        shape, arguments = f"{name}, {size} x {side} x {side}", (size, kind, side)
        yield Row(
            f"Training step, {shape}", "training.step", arguments, TORCH, 2e-3, 3 * size * flops
        )
        yield Row(f"Inference, {shape}", "training.inference", arguments, TORCH, 2e-5, size * flops)


def _models():
    for depth, flops in ((18, 3.63e9), (50, 8.18e9)):
        for size, growth in ((1, 10), (10, 0.1)):
            title = f"Inference, ResNet-{depth}, {size} x 224 x 224"
            arguments = size, f"timm/resnet{depth}.a1_in1k"
            yield Row(title, "models.resnet", arguments, TORCH, 2e-5, size * flops, growth=growth)
    title, arguments = "Inference, BERT-base, 10 x 128", (10, "dslim/bert-base-NER", 128)
    yield Row(title, "models.bert", arguments, TORCH, 2e-5, 10 * 22.35e9, growth=0.1)
    for name, short, weights in (
        ("distilbert/distilgpt2", "DistilGPT2", 81.1e6),
        ("openai-community/gpt2", "GPT-2", 123.7e6),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "SmolLM2-135M", 134.5e6),
    ):
        title, moved = f"Generating 64 tokens after 20, {short}", 64 * 4 * weights
        yield Row(title, "models.generate", (64, name, 20), ("torch",), 0, bytes=moved, growth=0.1)
    title, arguments = "2:4, generating 64 tokens, SmolLM2-135M", (64, name, 20)
    yield Row(title, "models.pruned", arguments, ("unpacked",), 0, bytes=64 * 339e6, growth=0.1)
    for kind, gates in (("LSTM", 4), ("GRU", 3)):
        title, flops = f"Two-way {kind} and gradient, 32 x 64 x 256", 24 * gates * 32 * 64 * 256**2
        yield Row(title, "models.recurrent", (32, kind, 64, 256), TORCH, flops=flops)


def _ports():
    for name, (_, size, sides, _) in LARGE.items():
        title = f"Training step, ported {name}, {size} x {sides[0]} x {sides[1]}"
        yield Row(title, "ports.step", (size, name), (*TORCH, "paddle"), 2e-3, growth=0.25)


def _ctc():
    for shape in ((32, 200, 29, 40), (256, 26, 37, 12), (64, 40, 6625, 12)):
        title, moved = _sized("CTC loss", shape[:3], True), 8 * math.prod(shape[:3])
        yield Row(title, "ctc.loss", shape, ("torch", "paddle", "optax"), 2e-5, bytes=moved)


def _convolutions():
    for batch, name, image, weight, options, flops in (
        (4, "conv2d_transpose", (64, 40, 40), (64, 64, 2, 2), (("stride", 2),), 0.63e9),
        (
            4,
            "conv2d_transpose",
            (64, 32, 32),
            (64, 32, 4, 4),
            (("stride", 2), ("padding", 1)),
            0.81e9,
        ),
        (2, "conv3d", (16, 16, 32, 32), (32, 16, 3, 3, 3), (("padding", 1),), 2.72e9),
    ):
        title = _sized(f"{name}, kernel {weight[-1]}", (batch, *image), True)
        arguments = batch, name, image, weight, options
        yield Row(title, "convolution.gradients", arguments, ("torch",), flops=flops)


def _pooling():
    for batch, name, shape, layout, sizes in (
        (16, "avg_pool2d", (56, 56, 64), "NHWC", (3, 2, 1)),
        (16, "avg_pool2d", (64, 56, 56), "NCHW", (3, 2, 1)),
        (16, "adaptive_avg_pool2d", (56, 56, 64), "NHWC", (6,)),
        (16, "adaptive_avg_pool2d", (64, 56, 56), "NCHW", (6,)),
        (2, "avg_pool3d", (16, 56, 56, 32), "NDHWC", (3, 2, 1)),
        (2, "max_pool3d", (16, 56, 56, 32), "NDHWC", (3, 2, 1)),
    ):
        title = _sized(f"{name}, size {sizes[0]}, {layout}", (batch, *shape), True)
        arguments, moved = (batch, name, shape, layout, sizes), 8 * batch * math.prod(shape)
        yield Row(title, "pooling.gradient", arguments, ("torch",), bytes=moved)


def _resizing():
    for batch, channels, sides, size, mode, layout in (
        (8, 64, (64, 64), (128, 128), "bilinear", "NCHW"),
        (8, 64, (64, 64), (128, 128), "bilinear", "NHWC"),
        (2, 19, (64, 128), (512, 1024), "bilinear", "NCHW"),
        (4, 32, (45, 61), (97, 131), "bilinear", "NCHW"),
        (8, 256, (7, 7), (14, 14), "bilinear", "NCHW"),
        (4, 3, (720, 1280), (224, 224), "bilinear", "NCHW"),
        (8, 96, (40, 40), (80, 80), "nearest", "NCHW"),
        (4, 32, (45, 61), (97, 131), "nearest", "NHWC"),
    ):
        # Shrinking reads only the lines that it needs, so the input counts for no more than that.
        values = batch * channels * (math.prod(size) + min(math.prod(sides), math.prod(size)))
        for backward in (False, True):
            shape = _sized(f"Interpolate, {mode}, {layout}", (batch, channels, *sides), backward)
            title = f"{shape} to {size[0]} x {size[1]}"
            arguments = batch, channels, sides, size, mode, layout, backward
            moved = (8 if backward else 4) * values
            peers = *TORCH, "paddle"
            yield Row(title, "resizing.interpolate", arguments, peers, bytes=moved)


def _programs():
    peers = "paddle", "openvino"
    for title, name, height, width, flops in (
        ("PP-OCRv4's recogniser", "PP-OCRv4_rec", 48, 320, 1.405e9),
        ("PP-OCRv3's detector", "PP-OCRv3_det", 320, 320, 0.956e9),
        ("PP-OCRv3's detector", "PP-OCRv3_det", 640, 640, 3.824e9),
    ):
        title, arguments = f"Program, {title}, 1 x {height} x {width}", (1, name, height, width)
        yield Row(title, "programs.predict", arguments, peers, 1e-4, flops)


def _tagging():
    peers, scores = ("pytorch-crf", "plain JAX"), 4 * 64 * 128 * 37
    for kind in ("ordinary", "constrained", "huge"):
        # The peers' gradients lose digits as their running scores grow.
        title = f"CRF loss and gradient, {kind} scores, 64 x 128 x 37"
        yield Row(title, "tagging.loss", (128, 64, 37, kind), peers, 5e-5, bytes=2 * scores)
    title, arguments = "Viterbi, 64 x 128 x 37", (128, 64, 37, "ordinary")
    yield Row(title, "tagging.viterbi", arguments, (*peers, "paddle"), 1e-12, bytes=scores)


def _transforms():
    weights, peers = 25_557_032, ("torch", "optax")
    title = "Momentum, ResNet-50's weights"
    yield Row(title, "transforms.momentum", (1,), (*peers, "paddle"), 1e-3, bytes=20 * weights)
    title = "Momentum, masks and average, the same"
    yield Row(title, "transforms.chained", (1,), peers, 1e-3, bytes=29 * weights)
    for clipped, title in (
        (False, "AdamW, the same"),
        (True, "AdamW with a global clip, the same"),
    ):
        moved = (28 + 4 * clipped) * weights
        yield Row(title, "transforms.adamw", (1, clipped), (*peers, "paddle"), 1e-3, bytes=moved)
    for axis, way in ((-2, "down columns"), (-1, "along rows")):
        title, arguments = f"2:4 mask {way}, 4096 x 4096", (4096, 4096, axis)
        yield Row(title, "transforms.mask", arguments, ("torch",), 1e-7, bytes=5 * 4096**2)


def _sized(name, shape, backward):
    return f"{name}{' and gradient' * backward}, {' x '.join(map(str, shape))}"


def softmax(shape, mask, backward):
    title = _sized(f"Softmax, {mask} mask", shape, backward)
    peers = _FUSED_PEERS + ("paddle",) * (mask == "additive")
    moved = (20 if backward else 8) * math.prod(shape)
    return Row(title, "fused.softmax", (*shape, mask, backward), peers, bytes=moved)


def attention(shape, kind, backward):
    """The arithmetic is that of the visible scores: two matmuls, and five more for the gradient."""
    batch, length, heads, width = shape
    share = {"ragged": 0.75, "causal": 1 / 2, "packed": 1 / 16, "window": 15 / 128}.get(kind, 1)
    values = batch * length * heads * width
    flops = 0 if kind == "one query" else (14 if backward else 4) * share * values * length
    work = {"flops": flops, "bytes": (48 if backward else 16 if flops else 8) * values}
    title = _sized(f"Attention, {kind}", shape, backward)
    return Row(title, "fused.attention", (*shape, kind, backward), ("torch",), **work)


def _attention():
    for backward in (False, True):
        for batch, length in ((16, 128), (4, 515), (1, 2048), (1, 8192)):
            for kind in ("unmasked", "causal"):
                yield attention((batch, length, 12, 64), kind, backward)
        yield attention((8, 333, 12, 64), "ragged", backward)
        yield attention((1, 2048, 8, 128), "causal", backward)
        for kind in ("packed", "window"):
            yield attention((1, 8192, 12, 64), kind, backward)
    yield attention((1, 8192, 12, 64), "one query", False)


def sparse_matmul(shape):
    """Beside the dense product. Its own bytes count for a few rows, and else its own arithmetic."""
    rows, width, outputs = shape
    work = {"flops": math.prod(shape) * (rows > 8), "bytes": 2.125 * width * outputs}
    title = _sized("2:4 product", shape, False)
    return Row(title, "fused.sparse_matmul", shape, ("torch", "plain JAX"), **work)


def cross_entropy(shape):
    title, moved = _sized("Cross-entropy", shape, True), 12 * math.prod(shape)
    return Row(title, "fused.cross_entropy", shape, (*_FUSED_PEERS, "paddle"), bytes=moved)


def linear_cross_entropy(shape):
    rows, width, classes = shape
    title = _sized("Linear cross-entropy", shape, True)
    work = {"flops": 6 * math.prod(shape), "bytes": 12 * width * (rows + classes)}
    return Row(title, "fused.linear_cross_entropy", shape, _FUSED_PEERS, **work, growth=0.1)


def _fused_on_cpu():
    scores = 8, 12, 512, 512
    yield softmax(scores, "additive", False)
    yield softmax(scores, "padding", False)
    yield softmax(scores, "causal", False)
    yield softmax((2, 1, 4096, 4096), "causal", False)
    yield softmax((1, 1, 512, 50257), "padding", False)
    yield softmax(scores, "additive", True)
    yield softmax(scores, "causal", True)
    yield softmax((1, 1, 768, 32768), "padding", True)
    yield cross_entropy((1024, 32000))
    yield cross_entropy((1024, 50257))


def _fused_on_gpu():
    """Each reaches a kernel by default, also at a tenth of its size, and far outgrows the cache."""
    long_rows, scores = (10, 1, 1024, 20480), (10, 16, 1024, 1024)
    for row in (
        softmax(long_rows, "additive", False),
        softmax(long_rows, "padding", False),
        softmax(scores, "causal", False),
        softmax((10, 1, 4096, 4096), "causal", False),
        softmax(long_rows, "additive", True),
        softmax(scores, "causal", True),
        softmax((10, 1, 1024, 32768), "padding", True),
        cross_entropy((10240, 32000)),
        cross_entropy((10240, 50304)),
    ):
        yield row._replace(growth=0.1)


def _fused(platform):
    yield from _fused_on_gpu() if platform == "gpu" else _fused_on_cpu()
    yield from _attention()
    yield sparse_matmul((1, 4096, 11008))
    yield from (sparse_matmul((rows, 768, 3072)) for rows in (1, 8, 24, 128, 1280))
    yield sparse_matmul((300, 2052, 1000))
    shape = 2048, 1024, 1024
    title, flops = _sized("Matmul with bias", shape, False), 2 * math.prod(shape)
    yield Row(title, "fused.matmul_bias", shape, _FUSED_PEERS, flops=flops)
    each = linear_cross_entropy((2000, 512, 32000))
    yield each
    title = each.title.replace("Linear", "Mean linear")
    yield each._replace(title=title, workload="fused.mean_linear_cross_entropy")


def _draws(family: str, size: int, event: list[int], peer: str) -> Row:
    title = f"{family}, {'1M' if size == 10**6 else f'{size // 1000}k'} draws"
    title += f" of {event[0]}" if event else ""
    arguments, moved = (size, family, event, False), 12 * size * math.prod(event)
    return Row(title, "distributions.draws", arguments, (peer,), 0.02, bytes=moved)


def _distributions():
    everyone, million = ("torch", "paddle", "distrax", "plain JAX"), 1_000_000
    for title, arguments, lacking, values in (
        ("Gamma, 1M draws", (million, "Gamma", [], False), None, 3e6),
        ("Gamma, 1M draws and gradient", (million, "Gamma", [], True), "paddle", 3e6),
        ("Dirichlet, 100k draws of 10", (100_000, "Dirichlet", [10], False), None, 2e6),
        ("Poisson, 1M draws", (million, "Poisson", [], False), "distrax", 2e6),
        ("Categorical, 10k draws from 10k", (10_000, "Categorical", [10_000], False), None, 2e4),
    ):
        # Draws agree in their moments, but for chance.
        peers = tuple(peer for peer in everyone if peer != lacking)
        yield Row(title, "distributions.draws", arguments, peers, 0.02, bytes=4 * values)
    for family in [
        "HalfNormal",
        "HalfCauchy",
        "InverseGamma",
        "Weibull",
        "VonMises",
        "NegativeBinomial",
    ]:
        yield _draws(family, million, [], "torch")
    yield _draws("RelaxedBernoulli", million, [], "torch")
    yield _draws("TruncatedNormal", million, [], "plain JAX")
    for family in ["OneHotCategorical", "RelaxedOneHotCategorical", "MultivariateNormalDiag"]:
        yield _draws(family, 100_000, [10], "torch")
    yield _draws("MixtureSameFamily", 100_000, [10], "torch")
    yield _draws("LowRankMultivariateNormal", 10_000, [32], "torch")
    for title, arguments, values in (
        ("Normal KL, 1M", (million, "Normal", "kl", []), 5e6),
        ("Categorical KL, 1000 x 1000", (1000, "Categorical", "kl", [1000]), 2e6),
        ("Gamma KL, 1M", (million, "Gamma", "kl", []), 5e6),
        ("Dirichlet KL, 100k of 10", (100_000, "Dirichlet", "kl", [10]), 2.1e6),
    ):
        yield Row(title, "distributions.closed_form", arguments, everyone[:3], bytes=4 * values)


def for_platform(platform):
    topics = _training(), _ports(), _models(), _transforms(), _fused(platform)
    topics += _ctc(), _convolutions(), _pooling(), _resizing(), _distributions(), _tagging()
    on_cpu = _programs() if platform == "cpu" else ()  # As their peers are.
    return [row for topic in (*topics, on_cpu) for row in topic]


def at_precision(row, precision):
    """The row on an accelerator, with matmul operands in "float32" or "tf32" in every library.

    Only rows with matmuls get a tolerance of their own. In float32, cuDNN may convolve by
    Winograd's method or by FFT, which lose more digits than a CPU's direct sums. TF32 keeps ten
    bits of each operand, and a sample's error reaches several times that rounding.
    """
    least = {"float32": 2e-4, "tf32": 16 * 2**-10}[precision] if row.flops else 0
    settings = row.settings._replace(precision=precision)
    return row._replace(tolerance=max(row.tolerance, least), settings=settings)


def in_bfloat16(row):
    """A fused operation's row. torch rounds a log-probability near -11 to within 0.03."""
    settings = row.settings._replace(dtype="bfloat16", precision="bfloat16")
    title = f"{row.title}, bfloat16"
    return row._replace(title=title, tolerance=5e-2, bytes=row.bytes / 2, settings=settings)
