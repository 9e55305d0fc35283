"""Finding a model's two files. Only the caller's path, and never a file's content, names one."""

import errno
import os
from pathlib import Path

from paddlejax._core.checks import listing
from paddlejax.io._internal import recognise

PROGRAM_SUFFIXES = (".json", ".pdmodel")  # Paddle also prefers the first.
WEIGHTS_SUFFIX = ".pdiparams"


def program_file(path: Path) -> Path:
    """The program, given a folder, a prefix or any of the model's files."""
    prefix = prefix_of(path)
    if path.is_file() and not path.name.endswith((WEIGHTS_SUFFIX, f"{WEIGHTS_SUFFIX}.info")):
        return path
    in_folder = _programs_in(path) if path.is_dir() else []
    if len(in_folder) > 1:
        names = listing([file.name for file in in_folder])
        raise ValueError(f"{path} holds several models: {names}. Name one of them.")
    if not path.name.endswith(PROGRAM_SUFFIXES):
        in_folder += _programs_at(prefix)
    if in_folder:
        return in_folder[0]
    if (path / "__model__").exists():
        raise ValueError(
            f"{path} holds a model of Paddle 1. If it has a __params__, rename __model__ and that"
            " to model.pdmodel and model.pdiparams. A file for each weight is not read."
        )
    if path.is_dir():
        inner = [folder for folder in sorted(path.iterdir()) if any(folder.glob("*.pdiparams"))]
        hint = f" Did you mean {inner[0]}?" if inner else ""
        raise FileNotFoundError(f"{path} holds no Paddle program (.json or .pdmodel).{hint}")
    if path.is_file() or (path == prefix and weights_file(path).exists()):
        raise FileNotFoundError(
            f"{prefix}{WEIGHTS_SUFFIX} holds only nameless tensors. It needs its program beside it,"
            f" as {prefix.name}.json or {prefix.name}.pdmodel."
        )
    if path.exists():
        raise ValueError(f"{path} is neither a folder nor a regular file.")
    raise FileNotFoundError(errno.ENOENT, "No such folder, file or prefix", os.fspath(path))


def is_model(path: Path) -> bool:
    """Whether a path is meant as an inference model, be that sound or not."""
    if path.is_dir():
        weights = any(path.glob(f"*{WEIGHTS_SUFFIX}"))
        return weights or bool(_programs_in(path)) or (path / "__model__").exists()
    if not path.is_file():
        return weights_file(path).exists() or any(map(is_model, _programs_at(path)))
    with path.open("rb") as file:
        head = recognise.head(file)
    if path.name.endswith(f"{WEIGHTS_SUFFIX}.info") or recognise.starts_like(
        recognise.PROGRAM, head
    ):
        return True
    checkpoint = b"|".join((recognise.PICKLE, recognise.SAFETENSORS, recognise.NPZ))
    is_named = path.suffix in (".pdmodel", WEIGHTS_SUFFIX)
    is_named = is_named or (path.suffix == ".json" and _is_pir(path, or_paired=True))
    return is_named and not recognise.starts_like(checkpoint, head)


def prefix_of(path: Path) -> Path:
    for suffix in (*PROGRAM_SUFFIXES, WEIGHTS_SUFFIX, f"{WEIGHTS_SUFFIX}.info"):
        if path.name.lower().endswith(suffix):
            return Path(str(path)[: -len(suffix)])
    return path


def weights_file(path: Path) -> Path:
    return Path(f"{prefix_of(path)}{WEIGHTS_SUFFIX}")


def _programs_at(prefix: Path) -> list[Path]:
    files = (Path(f"{prefix}{suffix}") for suffix in PROGRAM_SUFFIXES)
    found = [file for file in files if file.is_file()]
    # Beside a .pdmodel, a .json of the same name may be only the model's settings.
    return found[1:] if len(found) == 2 and not _is_pir(found[0]) else found[:1]


def _programs_in(folder: Path) -> list[Path]:
    visible = (file for file in folder.iterdir() if not file.name.startswith("."))
    prefixes = {prefix_of(file) for file in visible if file.suffix in PROGRAM_SUFFIXES}
    files = (file for prefix in sorted(prefixes) for file in _programs_at(prefix))
    return [file for file in files if file.suffix == ".pdmodel" or _is_pir(file, or_paired=True)]


def _is_pir(path: Path, or_paired: bool = False) -> bool:
    if or_paired and weights_file(path).exists():
        return True
    with path.open("rb") as file:
        return b'"base_code"' in recognise.head(file).replace(b"\0", b"")  # Also in UTF-16.
