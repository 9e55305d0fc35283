"""GPT-2, laid out and named as in PaddleNLP."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike

from paddlejax import nn
from paddlejax._core.checks import check_choice, check_count, check_number, widen
from paddlejax.models._decoder import Caches, Decoder, TokenIds, token_ids
from paddlejax.models._parts import ACTIVATIONS, dropout
from paddlejax.models._published import Arrays, Published
from paddlejax.models._saving import renamed
from paddlejax.nn._internal import normal

_SETTINGS = (
    *("vocab_size", "n_positions", "n_embd", "n_layer", "n_head", "n_inner", "activation_function"),
    *("resid_pdrop", "embd_pdrop", "attn_pdrop", "layer_norm_epsilon", "initializer_range"),
    *("tie_word_embeddings", "eos_token_id"),
)
_RENAMES = {
    r"^transformer\.": "",
    r"^wte\.": "embeddings.word_embeddings.",
    r"^wpe\.": "embeddings.position_embeddings.",
    r"^h\.": "decoder.layers.",
    r"^ln_f\.": "decoder.norm.",
    r"\.ln_(\d)\.": r".norm\1.",
    r"\.attn\.c_proj\.": ".self_attn.out_proj.",
    r"\.mlp\.c_fc\.": ".linear1.",
    r"\.mlp\.c_proj\.": ".linear2.",
}
_BACK = {
    r"^embeddings\.word_embeddings": "transformer.wte",
    r"^embeddings\.position_embeddings": "transformer.wpe",
    r"^decoder\.layers": "transformer.h",
    r"^decoder\.norm": "transformer.ln_f",
    r"\.norm(\d)": r".ln_\1",
    "self_attn.q_proj": "attn.c_attn",
    "self_attn.out_proj": "attn.c_proj",
    "linear1": "mlp.c_fc",
    "linear2": "mlp.c_proj",
}
_BUFFERS = (".attn.bias", ".attn.masked_bias")


class _Embeddings(nn.Layer):
    def __init__(self, words: nn.Embedding, positions: nn.Embedding, dropout: nn.Dropout) -> None:
        self.word_embeddings, self.position_embeddings, self.dropout = words, positions, dropout

    def forward(self, ids: jax.Array, positions: jax.Array) -> jax.Array:
        words = self.word_embeddings(ids)
        # The batch may share the positions, whose gradient is then a sum over it.
        return self.dropout(
            (widen(words) + self.position_embeddings(positions)).astype(words.dtype)
        )


class Gpt2(Decoder):
    """GPT-2: a causal pre-norm Transformer over learned position embeddings.

    Radford et al. (2019), "Language Models are Unsupervised Multitask Learners". The keys are those
    of PaddleNLP's `GPTModel`. The arguments up to `pad_token_id` are those of a `config.json`, and
    default to `openai-community/gpt2`'s.

    Args:
        vocab_size: The number of token ids.
        n_positions: The most tokens in a document.
        n_embd: The width of each token's state.
        n_layer: The number of layers.
        n_head: The number of heads, which must divide `n_embd`.
        n_inner: The hidden width of each feed-forward network. Default: `4 * n_embd`.
        activation_function: Its activation, as for `Bert`'s `hidden_act`.
        resid_pdrop, embd_pdrop, attn_pdrop: Dropout on each branch, the embeddings and the weights.
        layer_norm_epsilon: The `epsilon` of every norm.
        initializer_range: The standard deviation of the initial weights, which are normal.
        tie_word_embeddings: Use the embeddings for the logits too. Otherwise there is an `lm_head`.
        eos_token_id, pad_token_id: The defaults of `generate`.
        dtype: That of the parameters.
        rngs: For the initial weights and dropout.

    >>> model = nnx.eval_shape(lambda: Gpt2(n_layer=1, rngs=nnx.Rngs(0)))
    >>> nnx.eval_shape(lambda model: model(jnp.ones((4, 16), int)), model).shape
    (4, 16, 50257)
    """

    _TABLE = "embeddings.word_embeddings.weight"

    def __init__(
        self,
        *,
        vocab_size: int = 50257,
        n_positions: int = 1024,
        n_embd: int = 768,
        n_layer: int = 12,
        n_head: int = 12,
        n_inner: int | None = None,
        activation_function: str = "gelu_new",
        resid_pdrop: float = 0.1,
        embd_pdrop: float = 0.1,
        attn_pdrop: float = 0.1,
        layer_norm_epsilon: float = 1e-5,
        initializer_range: float = 0.02,
        tie_word_embeddings: bool = True,
        eos_token_id: TokenIds = 50256,
        pad_token_id: int | None = None,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        self._remember(locals())
        check_choice("activation_function", activation_function, ACTIVATIONS)
        check_count("n_layer", n_layer)
        initializer = normal(check_number("initializer_range", initializer_range, 0))
        drawn: Any = {"weight_attr": initializer, "dtype": dtype, "rngs": rngs}
        words, positions = (nn.Embedding(n, n_embd, **drawn) for n in (vocab_size, n_positions))
        self.embeddings = _Embeddings(words, positions, dropout(embd_pdrop, rngs))
        layer = nn.TransformerEncoderLayer(
            n_embd,
            n_head,
            4 * n_embd if n_inner is None else n_inner,
            resid_pdrop,
            ACTIVATIONS[activation_function],
            attn_pdrop,
            act_dropout=0.0,
            normalize_before=True,
            layer_norm_eps=layer_norm_epsilon,
            **drawn,
        )
        norm = nn.LayerNorm(n_embd, layer_norm_epsilon, dtype=dtype)
        self.decoder = nn.TransformerEncoder(layer, n_layer, norm, rngs=rngs)
        self.lm_head = nnx.data(
            None if tie_word_embeddings else nn.Linear(n_embd, vocab_size, bias_attr=False, **drawn)
        )
        self.eos_token_id, self.pad_token_id = token_ids(eos_token_id), pad_token_id
        self._cache_shape, self._most_positions = (n_layer, n_head, n_embd // n_head), n_positions

    def _through_layers(
        self, ids: jax.Array, positions: jax.Array, mask: Any, segments: Any, cache: Caches | None
    ) -> tuple[jax.Array, Caches | None]:
        x = self.embeddings(ids, positions)
        result = self.decoder(x, mask, cache, is_causal=True, segment_ids=segments)
        return (result, None) if cache is None else result

    @staticmethod
    def _settings(published: Published, config: Mapping[str, Any]) -> dict[str, Any]:
        published.require(
            config,
            model_type=["gpt2"],
            activation_function=ACTIVATIONS,
            scale_attn_weights=[True],
            scale_attn_by_inverse_layer_idx=[False],
            pruned_heads=[{}],
        )
        if "n_head" not in config:  # The one size that the weights cannot confirm.
            raise ValueError(f"The config of {published.name} is no GPT-2's: it has no n_head.")
        return {name: config[name] for name in _SETTINGS if name in config}

    @staticmethod
    def _in_our_keys(state: Arrays) -> Arrays:
        """transformers' GPT-2 has Paddle's layout, but for its head and its joint q, k and v."""
        ours = {}
        from_torch = any(key.endswith("ln_f.weight") for key in state)
        for key, array in state.items():
            key = renamed(key, _RENAMES)
            if ".attn.c_attn." in key:
                for part, third in zip("qkv", np.array_split(array, 3, -1), strict=True):
                    ours[key.replace(".attn.c_attn.", f".self_attn.{part}_proj.")] = third
            elif not key.endswith(_BUFFERS):
                ours[key] = array.T if from_torch and key == "lm_head.weight" else array
        return ours

    def _in_their_form(
        self, config: dict[str, Any], state: Arrays
    ) -> tuple[dict[str, Any], Arrays]:
        theirs = {}
        for key, array in state.items():
            if ".q_proj." in key:
                array = np.concatenate(
                    [state[key.replace("q_proj", f"{x}_proj")] for x in "qkv"], -1
                )
            if ".k_proj." not in key and ".v_proj." not in key:
                theirs[renamed(key, _BACK)] = array.T if key == "lm_head.weight" else array
        kind = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}
        return config | kind | self._tokens(), theirs
