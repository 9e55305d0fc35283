"""The Transformer encoder and its layer."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from kernels_pallas import Implementation
from paddlejax._core.checks import check_choice, check_count
from paddlejax.nn._activation import BY_NAME
from paddlejax.nn._attention import MultiHeadAttention
from paddlejax.nn._cache import KeyValueCache
from paddlejax.nn._container import LayerList
from paddlejax.nn._dropout import Dropout
from paddlejax.nn._layer import Layer
from paddlejax.nn._linear import Linear
from paddlejax.nn._norm import LayerNorm
from paddlejax.nn._parameters import Attr


@dataclasses.dataclass(frozen=True)
class _Initializers:
    """A layer's, for its attention and its network. All compare equal, so none causes a retrace."""

    weights: Sequence[Attr] = dataclasses.field(compare=False)
    biases: Sequence[Attr] = dataclasses.field(compare=False)


class TransformerEncoderLayer(Layer):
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

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str | Callable[[jax.Array], jax.Array] = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Attr | Sequence[Attr] = None,
        bias_attr: Attr | Sequence[Attr] = None,
        layer_norm_eps: float = 1e-5,
        *,
        implementation: Implementation | None = None,
        interpret: bool = False,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        check_count("d_model", d_model)
        check_count("nhead", nhead)
        check_count("dim_feedforward", dim_feedforward)
        if not callable(activation):
            check_choice("activation", activation, BY_NAME)
            activation = BY_NAME[activation]
        weight_attrs, bias_attrs = _pair("weight_attr", weight_attr), _pair("bias_attr", bias_attr)

        def linear(inputs: int, outputs: int) -> Linear:
            return Linear(inputs, outputs, weight_attrs[1], bias_attrs[1], dtype=dtype, rngs=rngs)

        self.activation, self.normalize_before = activation, normalize_before
        self._initializers = _Initializers(weight_attrs, bias_attrs)
        self.self_attn = MultiHeadAttention(
            d_model,
            nhead,
            dropout if attn_dropout is None else attn_dropout,
            weight_attr=weight_attrs[0],
            bias_attr=bias_attrs[0],
            implementation=implementation,
            interpret=interpret,
            dtype=dtype,
            rngs=rngs,
        )
        self.linear1 = linear(d_model, dim_feedforward)
        self.linear2 = linear(dim_feedforward, d_model)
        self.norm1 = LayerNorm(d_model, layer_norm_eps, dtype=dtype)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, dtype=dtype)
        self.dropout, self.dropout1, self.dropout2 = (
            Dropout(p, rngs=rngs if p else None)
            for p in (dropout if act_dropout is None else act_dropout, dropout, dropout)
        )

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
        x, before = jnp.asarray(src), self.normalize_before
        masks = {"attn_mask": src_mask, **_masks(is_causal, segment_ids)}
        attended = self.self_attn(self.norm1(x) if before else x, cache=cache, **masks)
        if cache is not None:
            attended, cache = attended
        x += self.dropout1(attended)
        x = x if before else self.norm1(x)

        hidden = self.activation(self.linear1(self.norm2(x) if before else x))
        x += self.dropout2(self.linear2(self.dropout(hidden)))
        x = x if before else self.norm2(x)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: ArrayLike, *, capacity: int | None = None) -> Any:
        """An empty cache for the batch of `src`. With a `capacity`, it is a `KeyValueCache`."""
        options: Any = {} if capacity is None else {"capacity": capacity}
        return self.self_attn.gen_cache(src, **options)

    def _drawn_anew(self, rngs: nnx.Rngs) -> "TransformerEncoderLayer":
        layer = nnx.clone(self)
        halves = [
            (layer.self_attn, ("q_proj", "k_proj", "v_proj", "out_proj")),
            (layer, ("linear1", "linear2")),
        ]
        for half, (owner, names) in enumerate(halves):
            attrs = self._initializers.weights[half], self._initializers.biases[half]
            for name in names:
                weight = getattr(owner, name).weight
                inputs, outputs = weight.shape
                setattr(owner, name, Linear(inputs, outputs, *attrs, dtype=weight.dtype, rngs=rngs))
        for _, module in nnx.iter_modules(layer):
            if isinstance(module, Dropout) and module.rngs is not None:
                module.rngs = rngs["dropout"].fork()
        return layer


class TransformerEncoder(Layer):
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
        check_count("num_layers", num_layers)
        if not isinstance(encoder_layer, TransformerEncoderLayer):
            kind = type(encoder_layer).__name__
            raise TypeError(f"encoder_layer must be a TransformerEncoderLayer, got a {kind}.")
        if rngs is None:
            total = encoder_layer.linear1.weight[...].sum(dtype=jnp.float32)
            rngs = nnx.Rngs(jax.random.key(jax.lax.bitcast_convert_type(total, jnp.uint32)))
        others = [encoder_layer._drawn_anew(rngs) for _ in range(num_layers - 1)]
        self.layers, self.num_layers = LayerList([encoder_layer, *others]), num_layers
        self.norm = norm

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
        if cache is not None and (hasattr(cache, "_fields") or len(cache) != len(self.layers)):
            raise ValueError(f"cache must be a list of {len(self.layers)}, as from gen_cache.")
        x, caches, masks = jnp.asarray(src), [], _masks(is_causal, segment_ids)
        for depth, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, src_mask, **masks)
            else:
                x, extended = layer(x, src_mask, cache[depth], **masks)
                caches.append(extended)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)

    def gen_cache(self, src: ArrayLike, *, capacity: int | None = None) -> list[Any]:
        """An empty cache for each layer, as that layer's `gen_cache` makes it."""
        options: Any = {} if capacity is None else {"capacity": capacity}
        return [layer.gen_cache(src, **options) for layer in self.layers]


def _masks(is_causal: bool, segment_ids: ArrayLike | None) -> dict[str, Any]:
    """A subclass's `__call__` need not take `segment_ids`, unless it is given some."""
    return {"is_causal": is_causal} | ({} if segment_ids is None else {"segment_ids": segment_ids})


def _pair(name: str, attr: Attr | Sequence[Attr]) -> Sequence[Attr]:
    if not isinstance(attr, Sequence) or isinstance(attr, str):
        return attr, attr
    if len(attr) != 2:
        raise ValueError(f"{name} must be one value or a pair, got {len(attr)} values.")
    return attr
