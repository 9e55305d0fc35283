"""What the other packages use of `models` beyond its public names."""

from paddlejax.models._resnet_weights import depth_of, resnet_state_from_torch

__all__ = ["depth_of", "resnet_state_from_torch"]
