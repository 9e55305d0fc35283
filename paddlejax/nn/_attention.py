"""Multi-head attention."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas import Implementation, causal_softmax, masked_softmax
from paddlejax._core.checks import check_count, check_number
from paddlejax.nn._dropout import Dropout
from paddlejax.nn._linear import Linear
from paddlejax.nn._parameters import Attr


class MultiHeadAttention(nnx.Module):
    """Multi-head attention, with Paddle's keys: `q_proj`, `k_proj`, `v_proj` and `out_proj`.

    The projected query, key and value are split into heads of `head_dim = embed_dim / num_heads`:

        head = dropout(softmax(q @ k.T / sqrt(head_dim) + mask)) @ v
        output = out_proj(concatenate(heads))

    Vaswani et al. (2017), "Attention Is All You Need".

    Args:
        embed_dim: The width of the query and of the output.
        num_heads: The number of heads, which must divide it.
        dropout: The rate on the attention weights, in training.
        kdim, vdim: The widths of the key and of the value. Default: `embed_dim`.
        need_weights: Have a call return the attention weights too.
        weight_attr, bias_attr: For all four projections, as for `Linear`.
        implementation, interpret: The softmax's back end, as for `kernels_pallas.masked_softmax`.
        dtype: That of the parameters.
        rngs: For the initial parameters and dropout.

    >>> attention = MultiHeadAttention(4, 2, need_weights=True, rngs=nnx.Rngs(0))
    >>> output, weights = jax.jit(lambda x: attention(x, is_causal=True))(jnp.ones((1, 2, 4)))
    >>> output.shape, weights[0, 0].tolist()
    ((1, 2, 4), [[1.0, 0.0], [0.5, 0.5]])
    """

    class Cache(NamedTuple):
        """Projected keys and values `[batch, heads, length, head_dim]`, which a call extends."""

        k: jax.Array
        v: jax.Array

    class StaticCache(NamedTuple):
        """The same, used in place of a call's `key` and `value`."""

        k: jax.Array
        v: jax.Array

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        *,
        implementation: Implementation | None = None,
        interpret: bool = False,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        for name in ("embed_dim", "num_heads", "kdim", "vdim"):
            check_count(name, getattr(self, name))
        if embed_dim % num_heads:
            raise ValueError(f"embed_dim {embed_dim} must be divisible by num_heads {num_heads}.")
        check_number("dropout", dropout, 0, 1)
        self.head_dim, self.need_weights = embed_dim // num_heads, need_weights
        self.implementation, self.interpret = implementation, interpret
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(size, embed_dim, weight_attr, bias_attr, dtype=dtype, rngs=rngs)
            for size in (embed_dim, self.kdim, self.vdim, embed_dim)
        )
        self.dropout = Dropout(dropout, rngs=rngs if dropout else None)

    def __call__(
        self,
        query: ArrayLike,
        key: ArrayLike | None = None,
        value: ArrayLike | None = None,
        attn_mask: ArrayLike | None = None,
        cache: Cache | StaticCache | None = None,
        *,
        is_causal: bool = False,
    ) -> Any:
        """Attend from each query to the keys.

        Args:
            query: `[batch, queries, embed_dim]`. There may be any number of batch axes.
            key, value: `[batch, keys, kdim]` and `[batch, keys, vdim]`. Each defaults to `query`.
            attn_mask: Broadcasts to `[batch, heads, queries, keys]`. A float mask is added. In a
                boolean or integer one, True or nonzero means attend. A query with no key to attend
                to has zero weights.
            cache: From `gen_cache` or from the previous call.
            is_causal: Also hide later keys. The last query lines up with the last key.

        Returns:
            The output `[batch, queries, embed_dim]`. With `need_weights` or a cache, a tuple of it,
            the weights `[batch, heads, queries, keys]` if needed, and the new cache if given.
        """
        q = self._heads("query", self.q_proj, query)
        if isinstance(cache, self.StaticCache):
            k, v = cache
        else:
            k, v = self.compute_kv(query if key is None else key, query if value is None else value)
            if isinstance(cache, self.Cache):
                k, v = cache = self.Cache(jnp.append(cache.k, k, -2), jnp.append(cache.v, v, -2))
            elif cache is not None:
                raise TypeError(f"cache must come from gen_cache, got a {type(cache).__name__}.")

        # Scaled first, because the product may not fit in float16 otherwise.
        scores = (q * self.head_dim**-0.5) @ k.mT
        weights = self.dropout(self._softmax(scores, attn_mask, is_causal))
        mixed = jnp.swapaxes(weights @ v, -2, -3)
        output = self.out_proj(jax.lax.collapse(mixed, mixed.ndim - 2))
        extras = [weights] * self.need_weights + [cache] * (cache is not None)
        return (output, *extras) if extras else output

    def compute_kv(self, key: ArrayLike, value: ArrayLike) -> tuple[jax.Array, jax.Array]:
        """The projected keys and values, each `[batch, heads, keys, head_dim]`."""
        k, v = self._heads("key", self.k_proj, key), self._heads("value", self.v_proj, value)
        if k.shape[-2] != v.shape[-2]:
            raise ValueError(
                f"key and value must be equally long, got {k.shape[-2]} and {v.shape[-2]}."
                " Each defaults to query."
            )
        return k, v

    def gen_cache(
        self, key: ArrayLike, value: ArrayLike | None = None, type: type = Cache
    ) -> Cache | StaticCache:
        """A cache of projected keys and values, for a call's `cache`.

        Args:
            key: `[batch, keys, kdim]`. For a `Cache`, only its batch and dtype count.
            value: `[batch, keys, vdim]`. Default: `key`. If it is given for a `Cache`, both are
                taken as projected already, `[batch, heads, keys, head_dim]`.
            type: `Cache` to decode with, or `StaticCache` for keys that stay the same.

        Returns:
            A `StaticCache` of the projections, or a `Cache` that is empty or holds those given.
        """
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if type is not self.Cache:
            raise TypeError(f"type must be MultiHeadAttention.Cache or .StaticCache, got {type}.")
        key = jnp.asarray(key)
        if value is not None:
            return self.Cache(key, jnp.asarray(value))
        # Made from `key`, so that its batch is sharded alike.
        none = jnp.zeros_like(key[..., None, :0, :1])
        empty = none + jnp.zeros((self.num_heads, 0, self.head_dim), key.dtype)
        return self.Cache(empty, empty)

    def _heads(self, name: str, projection: Linear, x: ArrayLike) -> jax.Array:
        x, width = jnp.asarray(x), projection.weight.shape[0]
        if x.ndim < 2 or x.shape[-1] != width:
            raise ValueError(f"{name} must have shape [batch, length, {width}], got {x.shape}.")
        split = projection(x).reshape(*x.shape[:-1], self.num_heads, self.head_dim)
        return jnp.swapaxes(split, -2, -3)

    def _softmax(self, scores: jax.Array, mask: ArrayLike | None, is_causal: bool) -> jax.Array:
        options: Any = {"implementation": self.implementation, "interpret": self.interpret}
        if mask is None:
            if is_causal:
                return causal_softmax(scores, **options)
            return masked_softmax(scores, None, **options)
        mask, heads = jnp.asarray(mask), self.num_heads
        if (scores.ndim, mask.ndim) == (4, 3) and mask.shape[0] == scores.shape[0] == heads != 1:
            warnings.warn(
                "A 3-D attn_mask is [heads, queries, keys], and the batch is as large as the"
                " number of heads. Pass mask[:, None] for a mask for each example, or"
                " mask[None] for one for each head.",
                stacklevel=3,
            )
        if is_causal:
            queries, keys = scores.shape[-2:]
            hidden = -jnp.inf if jnp.issubdtype(mask.dtype, jnp.floating) else False
            mask = jnp.where(jnp.tri(queries, keys, keys - queries, dtype=bool), mask, hidden)
        return masked_softmax(scores, mask, **options)
