"""Llama, and the models that share its layout, such as SmolLM2."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from paddlejax import nn
from paddlejax._core.checks import check_choice, check_count, check_number, listing
from paddlejax.models._decoder import Caches, Decoder, TokenIds, token_ids
from paddlejax.models._parts import ACTIVATIONS, dropout
from paddlejax.models._published import Arrays, Published
from paddlejax.nn import functional as F
from paddlejax.nn._internal import attention, normal, on_attention, rotary_frequencies

_SETTINGS = (
    *("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("num_key_value_heads", "head_dim", "hidden_act", "rms_norm_eps", "rope_theta"),
    *("attention_bias", "mlp_bias", "attention_dropout", "initializer_range"),
    *("tie_word_embeddings", "eos_token_id"),
)
_LLAMA3 = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")
_Linear = Callable[[int, int], nn.Linear]


class _Attention(nn.Layer):
    def __init__(self, size: int, shape: tuple[int, int, int], linear: _Linear, drop: Any) -> None:
        heads, key_heads, self.head_dim = shape
        self.q_proj, self.k_proj, self.v_proj = (
            linear(size, count * self.head_dim) for count in (heads, key_heads, key_heads)
        )
        self.o_proj, self.dropout = linear(heads * self.head_dim, size), drop

    def forward(self, x: jax.Array, rotate: Any, cache: Any, **masks: Any) -> Any:
        q, k, v = (
            y.reshape(*y.shape[:2], y.shape[2] // self.head_dim, self.head_dim)
            for y in (self.q_proj(x), self.k_proj(x), self.v_proj(x))
        )
        options = {"is_causal": True, **masks, **on_attention(self.dropout)}
        if cache is None:
            mixed = attention(rotate(q), rotate(k), v, **options)
        else:
            cache = cache.append(rotate(k), v)
            mixed = cache.attend(rotate(q), **options)
        return self.o_proj(jax.lax.collapse(mixed, 2)), cache


class _Gated(nn.Layer):
    """Shazeer (2020), "GLU Variants Improve Transformer"."""

    def __init__(self, size: int, hidden: int, linear: _Linear, activation: Any) -> None:
        self.gate_proj, self.up_proj = linear(size, hidden), linear(size, hidden)
        self.down_proj, self.activation = linear(hidden, size), activation

    def forward(self, x: jax.Array) -> jax.Array:
        return self.down_proj(self.activation(self.gate_proj(x)) * self.up_proj(x))


class _Layer(nn.Layer):
    def __init__(self, self_attn: _Attention, mlp: _Gated, norm: Callable[[], nn.RMSNorm]) -> None:
        self.self_attn, self.mlp = self_attn, mlp
        self.input_layernorm, self.post_attention_layernorm = norm(), norm()

    def forward(self, x: jax.Array, rotate: Any, cache: Any, **masks: Any) -> Any:
        attended, cache = self.self_attn(self.input_layernorm(x), rotate, cache, **masks)
        x += attended
        return x + self.mlp(self.post_attention_layernorm(x)), cache


class Llama(Decoder):
    """Llama: a causal Transformer with RMS norms, rotary positions and gated networks.

    Touvron et al. (2023), "LLaMA: Open and Efficient Foundation Language Models". The keys are
    those of PaddleNLP's `LlamaModel`, and `lm_head`. The arguments up to `pad_token_id` are those
    of a `config.json`, with transformers' defaults.

    Args:
        vocab_size: The number of token ids.
        hidden_size: The width of each token's state.
        intermediate_size: The hidden width of each feed-forward network.
        num_hidden_layers: The number of layers.
        num_attention_heads: The number of query heads.
        num_key_value_heads: The number of key heads, which must divide it. Default: as many.
        head_dim: Their width. Default: `hidden_size / num_attention_heads`.
        hidden_act: The gate's activation, as for `Bert`.
        rms_norm_eps: The `epsilon` of every norm.
        rope_theta: The `base` of `nn.functional.rotary_embedding`.
        rope_scaling: None, or Llama 3.1's: a dict whose `rope_type` is `"llama3"`.
        attention_bias, mlp_bias: Whether those layers' projections have a bias.
        attention_dropout: The rate on the attention weights.
        initializer_range: The standard deviation of the initial weights, which are normal.
        tie_word_embeddings: Use the embeddings for the logits too. Otherwise there is an `lm_head`.
        eos_token_id, pad_token_id: The defaults of `generate`.
        dtype: That of the parameters.
        rngs: For the initial weights and dropout.

    >>> model = nnx.eval_shape(lambda: Llama(num_hidden_layers=1, rngs=nnx.Rngs(0)))
    >>> nnx.eval_shape(lambda model: model(jnp.ones((4, 16), int)), model).shape
    (4, 16, 32000)
    """

    _TABLE = "embed_tokens.weight"

    def __init__(
        self,
        *,
        vocab_size: int = 32000,
        hidden_size: int = 4096,
        intermediate_size: int = 11008,
        num_hidden_layers: int = 32,
        num_attention_heads: int = 32,
        num_key_value_heads: int | None = None,
        head_dim: int | None = None,
        hidden_act: str = "silu",
        rms_norm_eps: float = 1e-6,
        rope_theta: float = 10000.0,
        rope_scaling: Mapping[str, Any] | None = None,
        attention_bias: bool = False,
        mlp_bias: bool = False,
        attention_dropout: float = 0.0,
        initializer_range: float = 0.02,
        tie_word_embeddings: bool = False,
        eos_token_id: TokenIds = 2,
        pad_token_id: int | None = None,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        self._remember(locals())
        check_choice("hidden_act", hidden_act, ACTIVATIONS)
        check_count("num_hidden_layers", num_hidden_layers)
        check_count("num_attention_heads", heads := num_attention_heads)
        key_heads = heads if num_key_value_heads is None else num_key_value_heads
        width = hidden_size // heads if head_dim is None else head_dim
        check_count("num_key_value_heads", key_heads)
        if heads % key_heads or width % 2:
            raise ValueError(
                f"num_key_value_heads, {key_heads}, must divide num_attention_heads, {heads}, and"
                f" head_dim, {width}, must be even."
            )
        initializer = normal(check_number("initializer_range", initializer_range, 0))
        drawn: Any = {"weight_attr": initializer, "dtype": dtype, "rngs": rngs}

        def linear(bias: bool) -> _Linear:
            return lambda inputs, outputs: nn.Linear(inputs, outputs, bias_attr=bool(bias), **drawn)

        def norm() -> nn.RMSNorm:
            return nn.RMSNorm(hidden_size, rms_norm_eps, dtype=dtype)

        def layer() -> _Layer:
            shape, drop = (heads, key_heads, width), dropout(attention_dropout, rngs)
            self_attn = _Attention(hidden_size, shape, linear(attention_bias), drop)
            mlp = _Gated(hidden_size, intermediate_size, linear(mlp_bias), ACTIVATIONS[hidden_act])
            return _Layer(self_attn, mlp, norm)

        self._frequencies = tuple(_scaled(rotary_frequencies(width, rope_theta), rope_scaling))
        self.embed_tokens = nn.Embedding(vocab_size, hidden_size, **drawn)
        self.layers, self.norm = nn.LayerList([layer() for _ in range(num_hidden_layers)]), norm()
        self.lm_head = nnx.data(
            None if tie_word_embeddings else linear(False)(hidden_size, vocab_size)
        )
        self.eos_token_id, self.pad_token_id = token_ids(eos_token_id), pad_token_id
        self._cache_shape = num_hidden_layers, key_heads, width

    def _through_layers(
        self, ids: jax.Array, positions: jax.Array, mask: Any, segments: Any, cache: Caches | None
    ) -> tuple[jax.Array, Caches | None]:
        frequencies = jnp.asarray(np.array(self._frequencies))

        def rotate(x: jax.Array) -> jax.Array:
            return F.rotary_embedding(x, positions, frequencies=frequencies)

        x, caches = self.embed_tokens(ids), []
        for depth, layer in enumerate(self.layers):
            x, own = layer(x, rotate, cache and cache[depth], mask=mask, segment_ids=segments)
            caches.append(own)
        return self.norm(x), None if cache is None else caches

    @staticmethod
    def _settings(published: Published, config: Mapping[str, Any]) -> dict[str, Any]:
        published.require(
            config,
            model_type=["llama"],
            hidden_act=ACTIVATIONS,
            rope_interleaved=[False],
            sliding_window=(),
            partial_rotary_factor=[1],
        )
        if "num_attention_heads" not in config:  # The one size that the weights cannot confirm.
            raise ValueError(
                f"The config of {published.name} is no Llama's: no num_attention_heads."
            )
        settings = {name: config[name] for name in _SETTINGS if name in config}
        # transformers 5 keeps the base with the scaling, under a new name.
        rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
        if not isinstance(rope, dict):
            raise ValueError(f"The rope_scaling of {published.name} must be a JSON object.")
        published.require(rope, partial_rotary_factor=[1])
        base = {"rope_theta": rope["rope_theta"]} if "rope_theta" in rope else {}
        return settings | base | {"rope_scaling": rope}

    @staticmethod
    def _in_our_keys(state: Arrays) -> Arrays:
        from_torch = any(key.startswith("model.") for key in state)
        return {
            key.removeprefix("model."): array.T if from_torch and "embed_" not in key else array
            for key, array in state.items()
            if not key.endswith("rotary_emb.inv_freq")
        }

    def _in_their_form(
        self, config: dict[str, Any], state: Arrays
    ) -> tuple[dict[str, Any], Arrays]:
        """The rotary settings are in the form of transformers 4, which 5 reads too."""
        config.pop("rope_parameters", None)
        rope = {key: x for key, x in (config["rope_scaling"] or {}).items() if key in _LLAMA3}
        config["rope_scaling"] = rope | {"rope_type": "llama3"} if rope else None
        kind = {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
        return config | kind | self._tokens(), {
            "model." * (key != "lm_head.weight") + key: array if key == self._TABLE else array.T
            for key, array in state.items()
        }


def _scaled(frequencies: np.ndarray, scaling: Mapping[str, Any] | None) -> list[float]:
    """Llama 3.1 slows by `factor` the pairs that turn few times in its first context.

    With `t` those turns, the share that keeps its speed rises linearly from 0 at `t = low` to 1 at
    `t = high`. Peng et al. (2023), "YaRN", call this NTK by parts.
    """
    scaling = scaling or {}
    kind = scaling.get("rope_type", scaling.get("type", "default"))
    if kind == "default":
        return frequencies.tolist()
    if kind != "llama3":
        raise ValueError(
            f"rope_scaling has rope_type={kind!r}, but only 'default' and 'llama3' are supported,"
            " so the outputs would be wrong here."
        )
    if missing := [name for name in _LLAMA3 if name not in scaling]:
        raise ValueError(f"A rope_scaling of 'llama3' needs {listing(missing)}.")
    factor, low, high, context = (scaling[name] for name in _LLAMA3)
    kept = np.interp(frequencies * context / (2 * math.pi), [low, high], [0, 1])
    return (frequencies * (kept + (1 - kept) / factor)).tolist()
