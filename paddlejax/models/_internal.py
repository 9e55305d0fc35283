"""What the other packages use of `models` beyond its public names."""

from paddlejax.models._loading import load_decoder
from paddlejax.models._published import Published
from paddlejax.models._resnet_weights import check_config_beside, depth_of, resnet_state_from_torch
from paddlejax.models._saving import PACKED_WEIGHTS

__all__ = [
    "PACKED_WEIGHTS",
    "Published",
    "check_config_beside",
    "depth_of",
    "load_decoder",
    "resnet_state_from_torch",
]
