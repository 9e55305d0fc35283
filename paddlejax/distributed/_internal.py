"""What the other packages use of `distributed` beyond its public names."""

from paddlejax.distributed._exchange import (
    broadcast,
    failing_together,
    from_host,
    gather,
    is_shared,
    on_first,
    shared,
    to_host,
)

__all__ = [
    "broadcast",
    "failing_together",
    "from_host",
    "gather",
    "is_shared",
    "on_first",
    "shared",
    "to_host",
]
