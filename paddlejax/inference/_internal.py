"""What the command line uses of `inference` beyond its public names."""

from paddlejax.inference._analysis import refusals, sparsity_axes
from paddlejax.inference._files import is_model, read, read_program
from paddlejax.inference._program import Op, Program, Value, values_in, walk

__all__ = [
    "Op",
    "Program",
    "Value",
    "is_model",
    "read",
    "read_program",
    "refusals",
    "sparsity_axes",
    "values_in",
    "walk",
]
