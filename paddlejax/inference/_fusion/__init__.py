"""Tracing a program's images with their channels last, and each convolution with what follows it.

This changes speed and nothing else. Whatever no rule takes runs as the table has it.
"""

from paddlejax.inference._fusion.rules import Fusion
from paddlejax.inference._fusion.values import settled

__all__ = ["Fusion", "settled"]
