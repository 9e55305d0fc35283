"""Read a picture with PaddleOCR's published models, or teach its recogniser a new font.

FOLDER holds a detector and a recogniser as they are published, in subfolders with `det` and `rec`
in their names. The recogniser's alphabet, a `.txt` of one character a line, lies in its subfolder.
"""

import argparse
import re
import string
from collections.abc import Iterable, Sequence
from pathlib import Path
from pydoc_data.topics import topics

import jax
import matplotlib
import numpy as np
import optax
from flax import nnx
from PIL import Image, ImageDraw, ImageFont, ImageOps
from scipy import ndimage

from paddlejax import asp, inference, optimizer
from paddlejax.nn import functional as F

HEIGHT, WIDTH, BATCH, LONGEST = 48, 160, 8, 11
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
PLAIN = FONTS / "DejaVuSans.ttf"
# STIX, which comes with Matplotlib, has a blackletter alphabet among its mathematical symbols.
BLACKLETTER = FONTS / "STIXGeneralBol.ttf"
TO_BLACKLETTER = {ord(c): 0x1D56C + i for i, c in enumerate(string.ascii_letters.swapcase())}

Box = tuple[int, int, int, int]
Lines = tuple[np.ndarray, list[str]]


def find(folder: Path, pattern: str) -> Path:
    found = [path for path in folder.glob(pattern) if not path.name.startswith(".")]
    if len(found) != 1:
        raise ValueError(f"{folder} needs exactly one {pattern}, and has {len(found)}.")
    return found[0]


def read_alphabet(recogniser: Path) -> list[str]:
    """The classes: CTC's blank, the file's characters, and a space."""
    lines = find(recogniser, "*.txt").read_text(encoding="utf-8-sig").removesuffix("\n")
    return ["", *(line.rstrip(" ") or line[:1] for line in lines.split("\n")), " "]


def channels(image: Image.Image) -> np.ndarray:
    """From 0 to 1, in the order blue, green, red that the models were trained on."""
    return np.asarray(image.convert("RGB"), np.float32).transpose(2, 0, 1)[::-1] / 255


def detect(detector: inference.Model, picture: Image.Image) -> list[Box]:
    """The upright boxes of the lines of text, in reading order."""
    shrink = min(1, 960 / max(picture.size))
    size = [max(32, round(side * shrink / 32) * 32) for side in picture.size]
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x = (channels(picture.resize(size)) - mean) / deviation
    is_text = np.asarray(detector(x[None]))[0, 0]
    labels, _ = ndimage.label(is_text > 0.3)
    boxes = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        height, width = rows.stop - rows.start, columns.stop - columns.start
        if min(height, width) >= 3 and is_text[labels == label].mean() > 0.6:
            # The detector marks a line's core. Grow it as Liao et al. (2020), DBNet, do.
            margin = 1.5 * width * height / (2 * (width + height))
            box = np.array([columns.start, rows.start, columns.stop, rows.stop])
            box = (box + margin * np.array([-1, -1, 1, 1])) * np.tile(
                np.divide(picture.size, size), 2
            )
            left, top, right, bottom = (
                np.clip(box, 0, picture.size * 2).round().astype(int).tolist()
            )
            boxes.append((left, top, right, bottom))
    middles = [(top + bottom) / 2 for _, top, _, bottom in boxes]
    return sorted(boxes, key=lambda box: (sum(middle < box[1] for middle in middles), box[0]))


def line_input(line: Image.Image, width: int | None = None) -> np.ndarray:
    """Scaled to [-1, 1] and padded. Each width compiles anew, so there are only a few."""
    natural = max(1, round(line.width * HEIGHT / line.height))
    width = width or next((w for w in (320, 640, 1280) if w >= natural), 2560)
    x = channels(line.resize((min(natural, width), HEIGHT))) * 2 - 1
    return np.pad(x, [(0, 0), (0, 0), (0, width - x.shape[2])])


def recognise(recogniser: inference.Model, x: np.ndarray, alphabet: Sequence[str]) -> list[str]:
    """CTC's best path: each frame's likeliest class, with runs merged and blanks dropped."""
    scores = recogniser(x)
    if scores.shape[-1] != len(alphabet):
        raise ValueError(f"The model has {scores.shape[-1]} classes, its alphabet {len(alphabet)}.")
    paths = np.argmax(np.asarray(scores), -1)
    return ["".join(alphabet[c] for c in path[np.diff(path, prepend=0) != 0]) for path in paths]


def read(options: argparse.Namespace) -> None:
    folder = find(options.folder, "*rec*/")
    detector, recogniser = inference.load(find(options.folder, "*det*/")), inference.load(folder)
    picture = ImageOps.exif_transpose(Image.open(options.picture)).convert("RGBA")
    picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    alphabet = read_alphabet(folder)
    for box in detect(detector, picture):
        print(*recognise(recogniser, line_input(picture.crop(box))[None], alphabet))


def render(text: str, font: Path, rng: np.random.Generator) -> np.ndarray:
    text = text.translate(TO_BLACKLETTER) if font == BLACKLETTER else text
    face = ImageFont.truetype(font, int(rng.integers(28, 37)))
    left, paper, ink = (int(rng.integers(*span)) for span in ((2, 10), (190, 256), (0, 70)))
    image = Image.new("L", (round(face.getlength(text)) + 2 * left, HEIGHT), paper)
    ImageDraw.Draw(image).text((left, int(rng.integers(32, 38))), text, ink, face, anchor="ls")
    return line_input(image, WIDTH)


def draw_lines(words: Sequence[str], fonts: Iterable[Path], rng: np.random.Generator) -> Lines:
    """A line in each of the fonts. It holds one word, or two if they fit."""
    images, texts = [], []
    for font in fonts:
        first, second = (w.title() if rng.random() < 0.4 else str(w) for w in rng.choice(words, 2))
        texts.append(f"{first} {second}" if len(first + second) < LONGEST else first)
        images.append(render(texts[-1], font, rng))
    return np.stack(images), texts


def accuracy(model: inference.Model, lines: Lines, alphabet: Sequence[str]) -> float:
    """The share of lines that are read with no mistake."""
    model.eval()
    images, texts = lines
    batches = np.split(images, len(images) // BATCH)
    found = [text for batch in batches for text in recognise(model, batch, alphabet)]
    return float(np.mean([text.strip() == true for text, true in zip(found, texts, strict=True)]))


@nnx.jit
@nnx.value_and_grad
def loss_and_grads(model: inference.Model, images: jax.Array, labels: jax.Array) -> jax.Array:
    logits = model(images).transpose(1, 0, 2)
    frames = np.full(len(labels), len(logits))
    return F.ctc_loss(logits, labels, frames, (labels > 0).sum(1))


@nnx.jit  # Apart from the gradient, which then compiles once for both optimizers.
def update(model: inference.Model, trainer: nnx.Optimizer, grads: nnx.State) -> None:
    trainer.update(model, grads)


def train(
    model: inference.Model,
    tx: optax.GradientTransformation,
    batches: Iterable[Lines],
    alphabet: Sequence[str],
) -> None:
    model.train()
    model.set_attributes(use_running_average=True)  # Eight lines give poor statistics.
    trainer, classes = (
        nnx.Optimizer(model, tx, wrt=nnx.Param),
        {c: i for i, c in enumerate(alphabet)},
    )
    for images, texts in batches:
        labels = np.int32([[classes[c] for c in t] + [0] * (LONGEST - len(t)) for t in texts])
        loss, grads = loss_and_grads(model, images, labels)
        if not np.isfinite(loss):
            raise ValueError("The loss is not finite. Lower --learning-rate.")
        update(model, trainer, grads)


def tune(options: argparse.Namespace) -> None:
    if options.out.exists():
        raise ValueError(f"{options.out} exists. Remove it, or choose another --out.")
    folder = find(options.folder, "*rec*/")
    model = inference.load(folder, outputs="logits", rngs=nnx.Rngs(0))
    alphabet, font, rng = read_alphabet(folder), options.font, np.random.default_rng(0)
    if lacking := set(string.ascii_letters) - set(alphabet):
        raise ValueError(f"The alphabet lacks {''.join(sorted(lacking))}.")
    # The words of Python's language reference. A fifth of them are never trained on.
    words = rng.permutation(sorted({*re.findall(r"\b[a-z]{3,9}\b", " ".join(topics.values()))}))
    held_out, known = np.split(words, [len(words) // 5])
    count = -(-options.lines // BATCH) * BATCH
    tests = [draw_lines(held_out, [face] * count, rng) for face in (font, PLAIN)]

    def batches(steps: int) -> Iterable[Lines]:
        """A quarter of the lines are in the plain font, so that it is not forgotten."""
        return (
            draw_lines(known, [font, font, font, PLAIN] * (BATCH // 4), rng) for _ in range(steps)
        )

    def report(stage: str) -> None:
        new, plain = (accuracy(model, lines, alphabet) for lines in tests)
        print(f"{stage:<24}{new:>9.1%}{plain:>12.1%}", flush=True)

    def adam(steps: int) -> optax.GradientTransformation:
        rate = optax.warmup_cosine_decay_schedule(0, options.learning_rate, steps // 10, steps)
        return optax.chain(optax.clip_by_global_norm(1.0), optimizer.adam(rate))

    print(f"{f'{count} held-out lines':<24}{'new font':>9}{'plain font':>12}")
    report("published")
    train(model, adam(options.steps), batches(options.steps), alphabet)
    report("fine-tuned")
    samples = [images for images, _ in batches(options.calibration_batches)]
    model, masks = asp.prune_with_data(lambda m, x: m(x), model, samples, method=options.method)
    report("pruned to 2:4")
    sparse_adam = optax.chain(adam(options.steps), asp.sparsify(masks=masks))
    train(model, sparse_adam, batches(options.steps), alphabet)
    report("fine-tuned again")
    inference.save(model, f"{options.out}/")
    (options.out / "keys.txt").write_bytes(find(folder, "*.txt").read_bytes())
    print(f"Wrote {options.out}, with {len(masks)} weights in 2:4.")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    reader = commands.add_parser("read", help="print the lines of text in a picture")
    tuner = commands.add_parser("tune", help="fine-tune the recogniser, prune it and save it")
    for command, run in ((reader, read), (tuner, tune)):
        command.add_argument("folder", type=Path, metavar="FOLDER")
        command.set_defaults(run=run)
    reader.add_argument("picture", type=Path, metavar="PICTURE")
    tuner.add_argument("--font", type=Path, default=BLACKLETTER, help="default: a blackletter")
    tuner.add_argument("--out", type=Path, default=Path("runs/ocr/sparse_rec"))
    tuner.add_argument("--steps", type=positive, default=100, help="before and after pruning")
    tuner.add_argument("--learning-rate", type=float, default=3e-4)
    tuner.add_argument("--lines", type=positive, default=200, help="held out, in each font")
    tuner.add_argument("--calibration-batches", type=positive, default=16)
    tuner.add_argument("--method", choices=("admm", "sparsegpt", "wanda"), default="admm")
    options = parser.parse_args(argv)
    try:
        options.run(options)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
