"""What the other packages use of `io` beyond its public names."""

from paddlejax.io._array_files import convert as convert_arrays
from paddlejax.io._array_files import flatten as flatten_arrays
from paddlejax.io._array_files import is_safetensors, read_safetensors, write_safetensors
from paddlejax.io._array_files import read as read_arrays
from paddlejax.io._checkpoints.files import MANIFEST as CHECKPOINT_MANIFEST
from paddlejax.io._checkpoints.files import remove as remove_checkpoint
from paddlejax.io._checkpoints.files import steps_in as checkpoint_steps
from paddlejax.io._paddle import recognise
from paddlejax.io._traced.limits import at_most

__all__ = [
    "CHECKPOINT_MANIFEST",
    "at_most",
    "checkpoint_steps",
    "convert_arrays",
    "flatten_arrays",
    "is_safetensors",
    "read_arrays",
    "read_safetensors",
    "recognise",
    "remove_checkpoint",
    "write_safetensors",
]
