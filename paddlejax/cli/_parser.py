"""The command's arguments."""

import argparse
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from paddlejax import __version__
from paddlejax.training._internal import settings

_MAX_RUN = 32


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"paddlejax: error: {message}. See '{self.prog} --help'.\n")


def _bounded(kind: type, low: float, high: float, wanted: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if low <= (value := kind(text)) <= high and math.isfinite(value):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}")

    return parse


def _pattern(text: str, others: str = "") -> tuple[int, int]:
    match = re.fullmatch(r"(\d+):(\d+)", text)
    if not match or not 0 < int(match[1]) < int(match[2]) <= _MAX_RUN:
        raise argparse.ArgumentTypeError(
            f"expected {others}N:M with 0 < N < M <= {_MAX_RUN}, such as 2:4, got {text!r}"
        )
    return int(match[1]), int(match[2])


def _sparsity(text: str) -> tuple[int, int] | None:
    return None if text.lower() == "none" else _pattern(text, "'none' or ")


def build() -> argparse.ArgumentParser:
    # No abbreviations: a later flag could make a user's script ambiguous.
    parser = _Parser(
        prog="paddlejax",
        description="Sparse ResNets and language models on JAX, and Paddle's checkpoint files.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"paddlejax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_arguments in (
        ("train", "train a ResNet dense, then prune, fine-tune and average it", _train),
        ("predict", "print the class that a trained model gives each image", _predict),
        ("prune", "prune a language model to 2:4, calibrated on a text", _prune),
        (
            "inspect",
            "describe a .pdparams, .pdopt, .safetensors, .npz or inference model",
            _inspect,
        ),
        (
            "convert",
            "write a checkpoint's or model's weights as .pdparams, .safetensors or .npz",
            _convert,
        ),
    ):
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_arguments(command.add_argument)
    return parser


def _data_format(add: Callable[..., object]) -> None:
    add(
        "--data-format",
        choices=settings.LAYOUTS,
        help="the layout of an .npz's images, where their shape leaves it open",
    )


def _train(add: Callable[..., object]) -> None:
    usual = settings.Settings()
    count = _bounded(int, 1, 2**31 - 1, "a positive integer")
    add(
        "data",
        nargs="?",
        type=Path,
        metavar="DATA",
        help="an .npz, or a folder with a subfolder of images for each class (default: digits)",
    )
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="where to leave the results; a run that was stopped there resumes",
    )
    add("--overwrite", action="store_true", help="start afresh, and replace the run in DIR")
    add(
        "--init",
        type=Path,
        metavar="FILE",
        help="start from this ResNet's weights: a .pdparams, .safetensors, .npz or earlier --out",
    )
    add("--model", choices=settings.MODELS, help="default: resnet20 up to 64 pixels, else resnet18")
    add(
        "--epochs",
        type=count,
        default=usual.epochs,
        metavar="N",
        help="in all phases together (default: %(default)s)",
    )
    add(
        "--sparsity",
        type=_sparsity,
        default=usual.sparsity,
        metavar="N:M|none",
        help="keep N weights in each run of M (default: 2:4)",
    )
    add(
        "--mask-algo",
        choices=settings.MASK_ALGORITHMS,
        default=usual.mask_algo,
        help="default: %(default)s",
    )
    add(
        "--seed",
        type=_bounded(int, 0, 2**32 - 1, "an integer from 0 to 2^32 - 1"),
        default=usual.seed,
        metavar="S",
        help="for the weights, order and augmentation; never the split (default: %(default)s)",
    )
    add(
        "--dtype",
        choices=settings.DTYPES,
        default=usual.dtype,
        help="bfloat16 keeps float32 master weights (default: %(default)s)",
    )
    add("--batch-size", type=count, metavar="N", help="default: 64, or less for few images")
    add(
        "--learning-rate",
        "--lr",
        type=_bounded(float, math.ulp(0), math.inf, "a positive number"),
        metavar="RATE",
        help="the peak rate (default: 0.1 at batch size 64, or 0.02 with --init)",
    )
    add(
        "--weight-decay",
        type=_bounded(float, 0, math.inf, "a number of at least 0"),
        default=usual.weight_decay,
        metavar="DECAY",
        help="default: %(default)s",
    )
    add(
        "--label-smoothing",
        type=_bounded(float, 0, 1, "a number from 0 to 1"),
        default=usual.label_smoothing,
        metavar="SHARE",
        help="default: %(default)s",
    )
    add(
        "--augment",
        choices=settings.AUGMENTATIONS,
        default=usual.augment,
        help="flip also shifts; crop, for folders, also flips (default: %(default)s)",
    )
    add(
        "--image-size",
        type=count,
        metavar="SIDE",
        help="fit a folder's images to this square (default: their median size, at most 224)",
    )
    add("--shard", action="store_true", help="split weights and optimizer state over the devices")
    add(
        "--checkpoint-every",
        type=count,
        metavar="STEPS",
        help="default: every 10 seconds, or less often for a large model or a slow disk",
    )
    add(
        "--join-timeout",
        type=_bounded(float, math.ulp(0), 86400, "a number of seconds up to a day"),
        default=settings.Execution.join_timeout,
        metavar="SECONDS",
        help="how long to wait for a job's other processes (default: %(default)s)",
    )
    _data_format(add)


def _predict(add: Callable[..., object]) -> None:
    add("run", type=Path, metavar="DIR", help="the --out folder of a training run")
    add(
        "data",
        nargs="?",
        type=Path,
        metavar="DATA",
        help="an .npz, a folder of images or one image (default: the held-out digits)",
    )
    _data_format(add)


def _prune(add: Callable[..., object]) -> None:
    add("model", metavar="MODEL", help="a GPT-2 or Llama: a folder, or a name on Hugging Face")
    add("text", type=Path, metavar="TEXT", help="a UTF-8 file, like the text that it is for")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the pruned model")
    add("--overwrite", action="store_true", help="replace the model in DIR")
    add(
        "--method",
        choices=("admm", "sparsegpt", "wanda"),
        default="admm",
        help="from the best to the quickest (default: %(default)s)",
    )
    add(
        "--samples",
        type=_bounded(int, 1, 2**16, "an integer from 1 to 65536"),
        default=128,
        metavar="N",
        help="the most rows of the text to calibrate on (default: %(default)s)",
    )
    add(
        "--length",
        type=_bounded(int, 2, 2**16, "an integer from 2 to 65536"),
        default=128,
        metavar="TOKENS",
        help="of each row (default: %(default)s)",
    )
    add("--packed", action="store_true", help="write the smaller file, which only paddlejax opens")


def _inspect(add: Callable[..., object]) -> None:
    add("file", type=Path, metavar="FILE")
    add(
        "--sparsity",
        type=_pattern,
        default=(2, 4),
        metavar="N:M",
        help="the pattern to check each weight for (default: 2:4)",
    )
    add("--ops", action="store_true", help="also list a program's ops, with their values' names")
    add("--weights", action="store_true", help="also list a program's weights")


def _convert(add: Callable[..., object]) -> None:
    add("source", type=Path, metavar="SOURCE")
    add("target", type=Path, metavar="TARGET", help="its extension chooses the format")
    add("--overwrite", action="store_true", help="replace TARGET if it exists")
