"""The Transformer decoder, and the whole Transformer."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax.nn._attention import MultiHeadAttention
from paddlejax.nn._layer import Layer
from paddlejax.nn._norm import LayerNorm
from paddlejax.nn._transformer import TransformerEncoder, TransformerEncoderLayer
from paddlejax.nn._transformer_parts import Activation, Attrs, Block, Stack, capacity_option


class TransformerDecoderLayer(Block):
    """`TransformerEncoderLayer` with a third part between its two: attention to a `memory`.

    The keys are Paddle's: `self_attn`, `cross_attn`, `linear1`, `linear2`, and `norm1` to `norm3`.

    Args:
        d_model, nhead, dim_feedforward, dropout, activation: As for `TransformerEncoderLayer`.
        attn_dropout, act_dropout, normalize_before, layer_norm_eps: As there.
        weight_attr, bias_attr: As for `Linear`; or three, for each attention and the network.
        implementation, interpret, dtype, rngs: As there.

    >>> layer = nnx.eval_shape(lambda: TransformerDecoderLayer(4, 2, 4, 0.0, rngs=nnx.Rngs(0)))
    >>> nnx.eval_shape(lambda layer: layer(jnp.ones((1, 2, 4)), jnp.ones((1, 5, 4))), layer).shape
    (1, 2, 4)
    """

    _attentions = ("self_attn", "cross_attn")
    cross_attn: MultiHeadAttention

    def forward(
        self,
        tgt: ArrayLike,
        memory: ArrayLike,
        tgt_mask: ArrayLike | None = None,
        memory_mask: ArrayLike | None = None,
        cache: Sequence[Any] | None = None,
        *,
        is_causal: bool = False,
    ) -> Any:
        """Decode a batch of sequences.

        Args:
            tgt: `[batch, length, d_model]`.
            memory: `[batch, source length, d_model]`, an encoder's output.
            tgt_mask, memory_mask: Of each attention, as for `MultiHeadAttention`.
            cache: A pair, from `gen_cache` or from the previous call.
            is_causal: Also hide later tokens of `tgt`, which is faster than a mask that does.

        Returns:
            An array like `tgt`, or with a cache a pair of it and the extended cache.
        """
        own, static = (None, None) if cache is None else cache
        x, own = self._attend(
            1, jnp.asarray(tgt), cache=own, attn_mask=tgt_mask, is_causal=is_causal
        )
        x, static = self._attend(2, x, memory, memory, cache=static, attn_mask=memory_mask)
        x = self._feed_forward(x)
        return x if cache is None else (x, (own, static))

    def gen_cache(self, memory: ArrayLike, *, capacity: int | None = None) -> tuple[Any, Any]:
        """An empty cache, and the memory's projections. With a `capacity`, the first has that."""
        own = self.self_attn.gen_cache(memory, **capacity_option(capacity))
        return own, self.cross_attn.gen_cache(memory, memory, MultiHeadAttention.StaticCache)


class TransformerDecoder(Stack):
    """A stack of `TransformerDecoderLayer`s, under the keys `layers.0`, `layers.1` and so on.

    Args:
        decoder_layer: The first layer. The others are like it, with weights of their own.
        num_layers, norm, rngs: As for `TransformerEncoder`.

    >>> from paddlejax import nn
    >>> def make():
    ...     return TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 4, rngs=nnx.Rngs(0)), 2)
    >>> len(nnx.eval_shape(make).layers)
    2
    """

    def __init__(
        self,
        decoder_layer: TransformerDecoderLayer,
        num_layers: int,
        norm: Callable[[jax.Array], jax.Array] | None = None,
        *,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        if not isinstance(decoder_layer, TransformerDecoderLayer):
            kind = type(decoder_layer).__name__
            raise TypeError(f"decoder_layer must be a TransformerDecoderLayer, got a {kind}.")
        super().__init__(decoder_layer, num_layers, norm, rngs)

    def forward(
        self,
        tgt: ArrayLike,
        memory: ArrayLike,
        tgt_mask: ArrayLike | None = None,
        memory_mask: ArrayLike | None = None,
        cache: Sequence[Any] | None = None,
        *,
        is_causal: bool = False,
    ) -> Any:
        """Decode a batch of sequences.

        Args:
            tgt, memory, tgt_mask, memory_mask, is_causal: As for a `TransformerDecoderLayer`.
            cache: A list with one for each layer, from `gen_cache` or from the previous call.

        Returns:
            An array like `tgt`, or with a cache a pair of it and the extended caches.
        """
        masks = {"is_causal": True} if is_causal else {}
        return self._through(tgt, memory, tgt_mask, memory_mask, cache=cache, **masks)

    def gen_cache(
        self, memory: ArrayLike, do_zip: bool = False, *, capacity: int | None = None
    ) -> list[Any]:
        """A cache for each layer.

        Args:
            memory, capacity: As for a layer's `gen_cache`.
            do_zip: Put all the empty caches in one tuple, and the projections in another.

        Returns:
            A list of each layer's pair, or of those two tuples.
        """
        caches = [layer.gen_cache(memory, **capacity_option(capacity)) for layer in self.layers]
        return list(zip(*caches, strict=True)) if do_zip else caches


class Transformer(Layer):
    """An `encoder` and a `decoder`, each with a last layer norm.

    Args:
        d_model, nhead, dim_feedforward, dropout, activation: As for `TransformerEncoderLayer`.
        attn_dropout, act_dropout, normalize_before, dtype, rngs: As there.
        num_encoder_layers, num_decoder_layers: The depths of the two stacks.
        weight_attr, bias_attr: One for all; or two, for attention and the networks; or three, for
            self-attention, attention to the memory and the networks.
        custom_encoder, custom_decoder: Layers to use in place of either stack.

    >>> model = nnx.eval_shape(lambda: Transformer(4, 2, 1, 1, 4, rngs=nnx.Rngs(0)))
    >>> model.generate_square_subsequent_mask(2).tolist()
    [[0.0, -inf], [0.0, 0.0]]
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attrs = None,
        bias_attr: Attrs = None,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        *,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        sizes = d_model, nhead, dim_feedforward
        options = *sizes, dropout, activation, attn_dropout, act_dropout, normalize_before
        weights, biases = _three("weight_attr", weight_attr), _three("bias_attr", bias_attr)

        def stack(kind: Any, block: Any, depth: int, parts: slice) -> Any:
            first = block(*options, weights[parts], biases[parts], dtype=dtype, rngs=rngs)
            return kind(first, depth, LayerNorm(d_model, dtype=dtype), rngs=rngs)

        encoder = TransformerEncoder, TransformerEncoderLayer, num_encoder_layers, slice(0, 3, 2)
        decoder = TransformerDecoder, TransformerDecoderLayer, num_decoder_layers, slice(3)
        self.encoder = stack(*encoder) if custom_encoder is None else custom_encoder
        self.decoder = stack(*decoder) if custom_decoder is None else custom_decoder
        self.d_model, self.nhead = d_model, nhead

    def forward(
        self,
        src: ArrayLike,
        tgt: ArrayLike,
        src_mask: ArrayLike | None = None,
        tgt_mask: ArrayLike | None = None,
        memory_mask: ArrayLike | None = None,
    ) -> jax.Array:
        """Encode `src`, and decode `tgt` with that as its memory.

        Args:
            src, tgt: Each `[batch, length, d_model]`.
            src_mask, tgt_mask, memory_mask: Of the three attentions, as for `MultiHeadAttention`.

        Returns:
            An array like `tgt`.
        """
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int) -> jax.Array:
        """The float mask that hides later tokens."""
        return jnp.triu(jnp.full((length, length), -jnp.inf, jnp.float32), 1)


def _three(name: str, attr: Attrs) -> Sequence[Any]:
    if not isinstance(attr, list | tuple):
        return (attr,) * 3
    if not 1 <= len(attr) <= 3:
        raise ValueError(f"{name} must be one, two or three values, got {len(attr)}.")
    return attr if len(attr) == 3 else (attr[0], attr[0], attr[-1])
