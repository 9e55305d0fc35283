"""Named arrays in any of three formats: Paddle's, safetensors and `.npz`."""

import logging
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy

from paddlejax._core.atomic import replacing
from paddlejax._core.checks import listing
from paddlejax.io._paddle import recognise
from paddlejax.io._paddle.conventions import NAME_TABLE, from_stored, to_stored
from paddlejax.io._paddle.load import load
from paddlejax.io._paddle.save import save

_PADDLE_SUFFIXES = (".pdparams", ".pdopt")
_SAFETENSORS_METADATA = "__metadata__"
_MAX_NPZ_BYTES = 2**35
_log = logging.getLogger(__name__)


def read(path: Path) -> Any:
    """The content of a file in any of the formats, whatever its extension."""
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = recognise.head(file)
    if recognise.starts_like(recognise.SAFETENSORS, start):
        return read_safetensors(path)[0]
    if recognise.starts_like(recognise.NPZ, start):
        return _read_npz(path)
    return load(path, keep_name_table=True)


def is_safetensors(path: Path) -> bool:
    """By its first bytes, whatever its extension."""
    with path.open("rb") as file:
        return recognise.starts_like(recognise.SAFETENSORS, recognise.head(file))


def flatten(content: Any) -> dict[str, Any]:
    """Every value by its name. Nested keys are joined with `/`, and a lone array is `tensor`."""
    flat: dict[str, Any] = {}
    for keys, value in _leaves(content, ()):
        name = "/".join(keys) if keys else "tensor" if isinstance(value, np.ndarray) else "value"
        if name in flat:
            raise ValueError(f"Two entries would both be named {name!r}.")
        flat[name] = value
    return flat


def convert(source: Path, target: Path, read: Callable[[Path], Any] = read) -> int:
    """Write `source` in the format of `target`'s extension, and return the number of arrays."""
    suffix = target.suffix.lower()
    if suffix not in (*_PADDLE_SUFFIXES, ".safetensors", ".npz"):
        raise ValueError(f"{target} must end in .pdparams, .pdopt, .safetensors or .npz.")
    content = read(source)
    values = flatten(content)
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    if not arrays:
        raise ValueError(f"{source} holds no arrays.")
    if suffix in _PADDLE_SUFFIXES:
        save(content, target)
        return len(arrays)
    (_write_npz if suffix == ".npz" else write_safetensors)(target, arrays)
    if others := [name for name in values if name not in arrays]:
        _log.warning("%s holds arrays only, so these were left out: %s.", suffix, listing(others))
    return len(arrays)


def read_safetensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and the metadata."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
            return arrays, file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is a truncated or damaged safetensors file: {error}") from error
    except (AttributeError, TypeError) as error:
        raise ValueError(f"{path} holds a dtype that NumPy lacks: {error}") from error


def write_safetensors(
    path: Path, arrays: Mapping[str, np.ndarray], metadata: dict[str, str] | None = None
) -> None:
    if _SAFETENSORS_METADATA in arrays:
        raise ValueError(f"safetensors keeps the name {_SAFETENSORS_METADATA} for itself.")
    # It writes an array's memory as it lies, whatever the strides.
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with replacing(path) as draft:
        try:
            safetensors.numpy.save_file(ordered, draft, metadata)
        except safetensors.SafetensorError as error:
            raise ValueError(f"Cannot write {path}: {error}") from error


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_NPZ_BYTES:
                raise ValueError(
                    f"it unpacks to over {_MAX_NPZ_BYTES >> 30} GiB, which is the limit"
                )
            arrays = {
                member.removesuffix(".npy"): _native(np.lib.format.read_array(archive.open(member)))
                for member in archive.namelist()
            }
    except Exception as error:  # zipfile, zlib and NumPy raise a dozen types for damaged data.
        why = "it holds Python objects" if "allow_pickle" in str(error) else error
        raise ValueError(f"Cannot read {path} as an .npz file: {why}.") from error
    if bits := [name for name, array in arrays.items() if array.dtype == np.uint16]:
        _log.warning("As in Paddle, uint16 is read as the bits of bfloat16: %s.", listing(bits))
    return {name: from_stored(array) for name, array in arrays.items()}


def _native(array: np.ndarray) -> np.ndarray:
    if array.dtype == "V2":  # What np.savez makes of bfloat16.
        return array.view(jnp.bfloat16)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _write_npz(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    # np.savez takes the names as keywords, and has two keywords of its own.
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in arrays.items():
            if "\0" in name:
                raise ValueError(f"An .npz cannot hold the name {name!r}.")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, to_stored(name, array), allow_pickle=False)


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            if key != NAME_TABLE:
                yield from _leaves(item, (*keys, str(key)))
    elif isinstance(value, list | tuple) and any(
        isinstance(item, np.ndarray | Mapping | list | tuple) for item in value
    ):
        for position, item in enumerate(value):
            yield from _leaves(item, (*keys, str(position)))
    else:
        yield keys, value
