"""Reading and writing the files of Paddle's inference models."""

from paddlejax.inference._files.pair import is_model
from paddlejax.inference._files.reading import read, read_program
from paddlejax.inference._files.writing import write

__all__ = ["is_model", "read", "read_program", "write"]
