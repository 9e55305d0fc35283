"""What the other packages use of `models` beyond its public names."""

from paddlejax.models._resnet_weights import check_config_beside, depth_of, resnet_state_from_torch

__all__ = ["check_config_beside", "depth_of", "resnet_state_from_torch"]
