"""What the other packages use of `distributed` beyond its public names."""

from paddlejax.distributed._exchange import (
    broadcast,
    from_host,
    gather,
    is_shared,
    on_first,
    shared,
    to_host,
    together,
)

__all__ = [
    "broadcast",
    "from_host",
    "gather",
    "is_shared",
    "on_first",
    "shared",
    "to_host",
    "together",
]
