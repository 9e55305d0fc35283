"""The base of layers that hold nothing but a function's options."""

from collections.abc import Callable
from typing import Any

from jax.typing import ArrayLike

from paddlejax.nn._layer import Layer


def frozen(option: Any) -> Any:
    """Lists as tuples, because a module's options must be hashable to pass through `jit`."""
    return tuple(map(frozen, option)) if isinstance(option, list | tuple) else option


class Stateless(Layer):
    """Calls `function(x, **options)`. The options are attributes, and may be changed."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function, self._option_names = function, tuple(options)
        for name, value in options.items():
            setattr(self, name, frozen(value))

    def forward(self, x: ArrayLike) -> Any:
        return self._function(x, **{name: getattr(self, name) for name in self._option_names})
