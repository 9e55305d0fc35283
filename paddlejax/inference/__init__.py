"""Run, fine-tune and prune the models that Paddle exports for inference, without Paddle.

>>> from paddlejax import inference
>>> inference.load("tests/fixtures/classifier").input_names
('picture',)
"""

from paddlejax.inference._model import Model, load, save

__all__ = ["Model", "load", "save"]
