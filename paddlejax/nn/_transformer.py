"""The Transformer encoder and its layer."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike

from paddlejax.nn._attention import MultiHeadAttention
from paddlejax.nn._cache import KeyValueCache
from paddlejax.nn._transformer_parts import Block, Stack, capacity_option


class TransformerEncoderLayer(Block):
    """Self-attention, then a feed-forward network, each with a residual and a layer norm.

    With `f` first `self_attn` and then `linear2(dropout(activation(linear1(x))))`, each half is

        x = norm(x + dropout(f(x)))     post-norm, the default
        x = x + dropout(f(norm(x)))     pre-norm, with `normalize_before`

    Vaswani et al. (2017), "Attention Is All You Need". The keys are Paddle's: `self_attn`,
    `linear1`, `linear2`, `norm1` and `norm2`.

    Args:
        d_model, nhead, dim_feedforward: The width, the number of heads and the hidden width.
        dropout: On the output of each half.
        activation: The name of one in `functional`, or a function.
        attn_dropout, act_dropout: On attention weights and hidden values. Default: `dropout`.
        normalize_before: Normalise each half's input instead of its sum with the residual.
        weight_attr, bias_attr: As for `Linear`; or a pair, for attention and for the network.
        layer_norm_eps: The `epsilon` of both norms.
        implementation, interpret: The attention's back end, as for `MultiHeadAttention`.
        dtype: That of the parameters.
        rngs: For the initial parameters and dropout.

    >>> import numpy as np
    >>> layer = TransformerEncoderLayer(4, 2, 4, dropout=0.0, rngs=nnx.Rngs(0))
    >>> jax.jit(lambda x: layer(x))(np.ones((1, 2, 4))).shape
    (1, 2, 4)
    """

    _attentions = ("self_attn",)

    def forward(
        self,
        src: ArrayLike,
        src_mask: ArrayLike | None = None,
        cache: MultiHeadAttention.Cache | KeyValueCache | None = None,
        *,
        is_causal: bool = False,
        segment_ids: ArrayLike | None = None,
    ) -> Any:
        """Encode a batch of sequences.

        Args:
            src: `[batch, length, d_model]`.
            src_mask: Broadcasts to `[batch, nhead, length, keys]`, as for `MultiHeadAttention`.
            cache: Earlier tokens' keys and values, from `gen_cache` or from the previous call.
            is_causal: Also hide later tokens.
            segment_ids: `[batch, length]`. Also hide the tokens of other packed documents.

        Returns:
            An array like `src`, or with a cache a pair of it and the extended cache.
        """
        masks = {"attn_mask": src_mask, **_masks(is_causal, segment_ids)}
        x, cache = self._attend(1, jnp.asarray(src), cache=cache, **masks)
        x = self._feed_forward(x)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: ArrayLike, *, capacity: int | None = None) -> Any:
        """An empty cache for the batch of `src`. With a `capacity`, it is a `KeyValueCache`."""
        return self.self_attn.gen_cache(src, **capacity_option(capacity))


class TransformerEncoder(Stack):
    """A stack of `TransformerEncoderLayer`s, under the keys `layers.0`, `layers.1` and so on.

    Args:
        encoder_layer: The first layer. The others are like it, with weights of their own.
        num_layers: The number of layers, the first included.
        norm: Applied after the last layer, as a pre-norm stack needs.
        rngs: For the further layers. Default: a seed made of the first one's weights.

    >>> rngs = nnx.Rngs(0)
    >>> layer = TransformerEncoderLayer(4, 2, 4, dropout=0.0, rngs=rngs)
    >>> len(TransformerEncoder(layer, 2, rngs=rngs).layers)
    2
    """

    def __init__(
        self,
        encoder_layer: TransformerEncoderLayer,
        num_layers: int,
        norm: Callable[[jax.Array], jax.Array] | None = None,
        *,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        if not isinstance(encoder_layer, TransformerEncoderLayer):
            kind = type(encoder_layer).__name__
            raise TypeError(f"encoder_layer must be a TransformerEncoderLayer, got a {kind}.")
        super().__init__(encoder_layer, num_layers, norm, rngs)

    def forward(
        self,
        src: ArrayLike,
        src_mask: ArrayLike | None = None,
        cache: Sequence[MultiHeadAttention.Cache | KeyValueCache] | None = None,
        *,
        is_causal: bool = False,
        segment_ids: ArrayLike | None = None,
    ) -> Any:
        """Encode a batch of sequences.

        Args:
            src: `[batch, length, d_model]`.
            src_mask: Broadcasts to `[batch, nhead, length, keys]`, as for `MultiHeadAttention`.
            cache: A list with one for each layer, from `gen_cache` or from the previous call.
            is_causal: Also hide later tokens.
            segment_ids: `[batch, length]`. Also hide the tokens of other packed documents.

        Returns:
            An array like `src`, or with a cache a pair of it and the extended caches.
        """
        return self._through(src, src_mask, cache=cache, **_masks(is_causal, segment_ids))

    def gen_cache(self, src: ArrayLike, *, capacity: int | None = None) -> list[Any]:
        """An empty cache for each layer, as that layer's `gen_cache` makes it."""
        return [layer.gen_cache(src, **capacity_option(capacity)) for layer in self.layers]


def _masks(is_causal: bool, segment_ids: ArrayLike | None) -> dict[str, Any]:
    """A subclass's call need not take `segment_ids`, unless it is given some."""
    return {"is_causal": is_causal} | ({} if segment_ids is None else {"segment_ids": segment_ids})
