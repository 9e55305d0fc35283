"""Multi-head attention."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas import Implementation
from kernels_pallas._internal import Attention
from paddlejax._core.checks import check_count, check_number
from paddlejax.nn._cache import KeyValueCache, newest
from paddlejax.nn._dropout import Dropout, on_attention
from paddlejax.nn._layer import Layer
from paddlejax.nn._linear import Linear
from paddlejax.nn._parameters import Attr


class MultiHeadAttention(Layer):
    """Multi-head attention, with Paddle's keys: `q_proj`, `k_proj`, `v_proj` and `out_proj`.

    The projected query, key and value are split into heads of `head_dim = embed_dim / num_heads`:

        head = dropout(softmax(q @ k.T / sqrt(head_dim) + mask)) @ v
        output = out_proj(concatenate(heads))

    Vaswani et al. (2017), "Attention Is All You Need". The heads are `kernels_pallas.attention`,
    which never holds the weights.

    Args:
        embed_dim: The width of the query and of the output.
        num_heads: The number of heads, which must divide it.
        dropout: The rate on the attention weights, in training.
        kdim, vdim: The widths of the key and of the value. Default: `embed_dim`.
        need_weights: Have a call return the attention weights too, which takes memory for all.
        weight_attr, bias_attr: For all four projections, as for `Linear`.
        implementation, interpret: The back end. If the one that is named does not serve a call's
            attention, the weights are held, and it makes their softmax.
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

    def forward(
        self,
        query: ArrayLike,
        key: ArrayLike | None = None,
        value: ArrayLike | None = None,
        attn_mask: ArrayLike | None = None,
        cache: Cache | StaticCache | KeyValueCache | None = None,
        *,
        is_causal: bool = False,
        segment_ids: ArrayLike | None = None,
    ) -> Any:
        """Attend from each query to the keys.

        Args:
            query: `[batch, queries, embed_dim]`. There may be any number of batch axes.
            key, value: `[batch, keys, kdim]` and `[batch, keys, vdim]`. Each defaults to `query`.
            attn_mask: Broadcasts to `[batch, heads, queries, keys]`. A float mask is added. In a
                boolean or integer one, True or nonzero means attend. A query with no key to attend
                to has zero weights.
            cache: From `gen_cache` or from the previous call. With a `KeyValueCache`, `keys` in
                the mask and the weights is its capacity.
            is_causal: Also hide later keys. The last query lines up with the last key.
            segment_ids: `[batch, queries]`. Also hide the keys of other packed documents.

        Returns:
            The output `[batch, queries, embed_dim]`. With `need_weights` or a cache, a tuple of it,
            the weights `[batch, heads, queries, keys]` if needed, and the new cache if given.
        """
        q, options = self._heads("query", self.q_proj, query), on_attention(self.dropout)
        if isinstance(cache, self.StaticCache):
            k, v = map(_swapped, cache)
        else:
            k, v = self._keys(query if key is None else key, query if value is None else value)
            if isinstance(cache, KeyValueCache):
                k, v, _ = cache = cache.append(k, v)
                options |= newest(cache, q.shape[-3])
            elif isinstance(cache, self.Cache):
                k, v = jnp.append(_swapped(cache.k), k, -3), jnp.append(_swapped(cache.v), v, -3)
                cache = self.Cache(_swapped(k), _swapped(v))
            elif cache is not None:
                raise TypeError(f"cache must come from gen_cache, got a {type(cache).__name__}.")
        if attn_mask is not None and np.ndim(attn_mask) == 3 and q.ndim == 4:
            self._warn_if_ambiguous(np.shape(attn_mask)[0], q.shape[0])

        masks: Any = {"mask": attn_mask, "is_causal": is_causal, "segment_ids": segment_ids}
        call = Attention.of(q, k, v, **masks, **options)
        back_end = self.implementation, self.interpret
        if self.need_weights or call.is_refused(*back_end):
            weights = call.weights(*back_end)
            mixed = _swapped(weights @ _swapped(v))
        else:
            mixed = call.output(*back_end)
        output = self.out_proj(jax.lax.collapse(mixed, mixed.ndim - 2))
        extras = ([weights] if self.need_weights else []) + [cache] * (cache is not None)
        return (output, *extras) if extras else output

    def compute_kv(self, key: ArrayLike, value: ArrayLike) -> tuple[jax.Array, jax.Array]:
        """The projected keys and values, each `[batch, heads, keys, head_dim]`."""
        k, v = self._keys(key, value)
        return _swapped(k), _swapped(v)

    def gen_cache(
        self,
        key: ArrayLike,
        value: ArrayLike | None = None,
        type: type = Cache,
        *,
        capacity: int | None = None,
    ) -> Cache | StaticCache | KeyValueCache:
        """A cache of projected keys and values, for a call's `cache`.

        Args:
            key: `[batch, keys, kdim]`. For a `Cache`, only its batch and dtype count.
            value: `[batch, keys, vdim]`. Default: `key`. If it is given for a `Cache`, both are
                taken as projected already, `[batch, heads, keys, head_dim]`.
            type: `Cache` to decode with, or `StaticCache` for keys that stay the same.
            capacity: In place of a `Cache`, which grows, make a `KeyValueCache` of this size.

        Returns:
            A `StaticCache` of the projections, or a cache that is empty or holds those given.
        """
        if capacity is not None:
            held = self.gen_cache(key, value, type)
            if not isinstance(held, self.Cache) or held.k.ndim != 4:
                raise ValueError("capacity needs the type Cache, and a key with one batch axis.")
            shape = len(held.k), capacity, self.num_heads, self.head_dim
            return KeyValueCache.empty(*shape, held.k.dtype).append(*map(_swapped, held))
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
        return projection(x).reshape(*x.shape[:-1], self.num_heads, self.head_dim)

    def _keys(self, key: ArrayLike, value: ArrayLike) -> tuple[jax.Array, jax.Array]:
        k, v = self._heads("key", self.k_proj, key), self._heads("value", self.v_proj, value)
        if k.shape[-3] != v.shape[-3]:
            raise ValueError(
                f"key and value must be equally long, got {k.shape[-3]} and {v.shape[-3]}."
                " Each defaults to query."
            )
        return k, v

    def _warn_if_ambiguous(self, masks: int, batch: int) -> None:
        if masks == batch == self.num_heads != 1:
            warnings.warn(
                "A 3-D attn_mask is [heads, queries, keys], and the batch is as large as the"
                " number of heads. Pass mask[:, None] for a mask for each example, or"
                " mask[None] for one for each head.",
                stacklevel=3,
            )


def _swapped(x: ArrayLike) -> jax.Array:
    """Between `[batch, length, heads, width]` and Paddle's caches, which have the heads first."""
    return jnp.swapaxes(x, -2, -3)
