"""The two ways to call an initializer."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.checks import working_dtype


class Initializer:
    """The base of initializers. A subclass gives `values`, and says whether it `is_random`.

    >>> class Ramp(Initializer):
    ...     is_random = False
    ...     def values(self, key, shape, dtype):
    ...         return jnp.arange(shape[0])
    >>> Ramp()(None, (3,)).tolist()
    [0.0, 1.0, 2.0]
    """

    is_random: ClassVar[bool] = True

    def __call__(
        self,
        key: jax.Array | nnx.Variable | None,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike = jnp.float32,
        *,
        rngs: nnx.Rngs | None = None,
    ) -> Any:
        """Make an array, or fill a parameter.

        Args:
            key: A random key. Or a parameter, which keeps its shape, type and sharding.
            shape, dtype: Those of a new array.
            rngs: For filling a parameter at random.

        Returns:
            The array, or None for a parameter.
        """
        name = type(self).__name__
        if isinstance(key, nnx.Variable):
            if self.is_random and rngs is None:
                raise ValueError(f"{name} needs rngs= to fill a parameter, such as nnx.Rngs(0).")
            old = key[...]
            new = self(rngs.params() if rngs and self.is_random else None, old.shape, old.dtype)
            is_placed = not isinstance(old, jax.core.Tracer) and getattr(old, "committed", False)
            key.set_value(jax.device_put(new, old.sharding) if is_placed else new)
            return None
        if shape is None:
            raise TypeError(
                f"{name} takes a parameter to fill, or (key, shape, dtype); got a"
                f" {type(key).__name__}. An array cannot be filled in place."
            )
        return jnp.asarray(self.values(key, tuple(shape), working_dtype(dtype)), dtype)

    def values(self, key: Any, shape: tuple[int, ...], dtype: DTypeLike) -> ArrayLike:
        """The values, before they are rounded to the parameter's type.

        Args:
            key: A random key, or None unless the class `is_random`.
            shape: The parameter's.
            dtype: The type to draw in, which is at least float32.

        Returns:
            An array of this shape.
        """
        raise NotImplementedError
