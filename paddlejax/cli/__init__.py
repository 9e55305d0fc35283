"""The `paddlejax` command."""

from paddlejax.cli._main import main

__all__ = ["main"]
