"""The keys and values of earlier tokens, in arrays of fixed size."""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas import attention
from paddlejax._core.checks import check_count


class KeyValueCache(NamedTuple):
    """A pytree whose shapes never change, so a decoding step compiles once and fits in `scan`.

    Attention skips the part that is not filled. Beyond its capacity, `append` raises an error, or
    under `jit` makes `attend` give NaN.

    Args:
        key, value: `[batch, capacity, key_heads, width]`.
        length: How many tokens it holds: an int32 scalar, or `[batch]`.

    >>> cache, x = KeyValueCache.empty(1, 8, 1, 1), jnp.ones((1, 2, 1, 1))
    >>> cache = cache.append(x, x).append(x, 5 * x)
    >>> int(cache.length), cache.attend(x[:, :1]).item()
    (4, 3.0)
    """

    key: jax.Array
    value: jax.Array
    length: jax.Array

    @classmethod
    def empty(
        cls, batch: int, capacity: int, heads: int, width: int, dtype: DTypeLike = jnp.float32
    ) -> Self:
        """One with room for `capacity` tokens of each example.

        Args:
            batch, capacity, heads, width: The shape of its keys and of its values.
            dtype: Their type.

        Returns:
            A cache of length 0.
        """
        check_count("capacity", capacity)
        key, value = (jnp.zeros((batch, capacity, heads, width), dtype) for _ in range(2))
        return cls(key, value, jnp.zeros((), jnp.int32))

    def append(self, key: ArrayLike, value: ArrayLike) -> Self:
        """The cache with further tokens, `[batch, tokens, key_heads, width]`."""
        key, value = jnp.asarray(key, self.key.dtype), jnp.asarray(value, self.value.dtype)
        for new, held in ((key, self.key), (value, self.value)):
            if new.shape != (held.shape[0], *key.shape[1:2], *held.shape[2:]):
                raise ValueError(f"A cache of shape {held.shape} cannot take {new.shape}.")
        length, capacity = self.length + key.shape[1], self.key.shape[1]
        most = key.shape[1] if isinstance(length, jax.core.Tracer) else int(jnp.max(length))
        if most > capacity:
            raise ValueError(f"The cache has room for {capacity} tokens, not {most}.")
        return type(self)(self._written(self.key, key), self._written(self.value, value), length)

    def attend(self, query: ArrayLike, *, is_causal: bool = True, **options: Any) -> jax.Array:
        """`kernels_pallas.attention` of the newest tokens over all that the cache holds.

        Args:
            query: `[batch, tokens, heads, width]`, of the tokens that were last appended.
            is_causal: Hide from each the ones after it.
            options: Further arguments of `attention`. A mask spans the whole capacity.

        Returns:
            An array like `query`.
        """
        query = jnp.asarray(query)
        places = newest(self, query.shape[1])
        return attention(query, self.key, self.value, is_causal=is_causal, **places, **options)

    def _written(self, held: jax.Array, new: jax.Array) -> jax.Array:
        if jnp.ndim(self.length) == 0:
            return jax.lax.dynamic_update_slice_in_dim(held, new, self.length, 1)
        write = jax.vmap(functools.partial(jax.lax.dynamic_update_slice_in_dim, axis=0))
        return write(held, new, self.length)


def newest(cache: KeyValueCache, queries: int) -> dict[str, Any]:
    """The arguments of `attention` that put the queries at the end of what a cache holds."""
    return {"key_lengths": cache.length, "query_offset": cache.length - queries}
