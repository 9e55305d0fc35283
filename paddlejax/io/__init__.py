"""A model's arrays under Paddle's keys."""

from paddlejax.io._state_dict import set_state_dict, state_dict

__all__ = ["set_state_dict", "state_dict"]
