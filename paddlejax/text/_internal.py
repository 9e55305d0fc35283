"""What the other packages use of `text` beyond its public names."""

from paddlejax.text._wordpiece import encode, published_pipeline

__all__ = ["encode", "published_pipeline"]
