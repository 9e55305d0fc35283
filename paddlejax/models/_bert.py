"""BERT, laid out and named as in PaddleNLP."""

import os
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax import io, nn
from paddlejax._core.checks import check_choice, check_count, check_number, is_integer, widen
from paddlejax.io._internal import at_most
from paddlejax.models import _bert_weights
from paddlejax.models._parts import ACTIVATIONS, dropout, give_dropout_keys
from paddlejax.models._published import Arrays, Published
from paddlejax.models._saving import Saved
from paddlejax.nn import functional as F
from paddlejax.nn._internal import normal


class _Embeddings(nn.Layer):
    def __init__(self, tables: list[nn.Embedding], norm: nn.LayerNorm, dropout: nn.Dropout) -> None:
        self.word_embeddings, self.position_embeddings, self.token_type_embeddings = tables
        self.layer_norm, self.dropout = norm, dropout

    def forward(
        self, ids: jax.Array, token_type_ids: ArrayLike | None, position_ids: ArrayLike | None
    ) -> jax.Array:
        length, limit = ids.shape[1], self.position_embeddings.weight.shape[0]
        if position_ids is None and isinstance(length, int) and length > limit:
            raise ValueError(f"This BERT takes at most {limit} tokens, got {length}. Cut the text.")
        for name, given in (("token_type_ids", token_type_ids), ("position_ids", position_ids)):
            shape = ids.shape if given is None else jnp.asarray(given).shape
            if shape not in (ids.shape, (1, length), (length,)):
                raise ValueError(f"{name} must have the ids' shape {ids.shape}, got {shape}.")
        if position_ids is None:
            position_ids = at_most(jnp.arange(length), limit)
        words = self.word_embeddings(ids)
        x = widen(words)  # The batch shares the other two, whose gradients are sums over it.
        x += self.token_type_embeddings(0 if token_type_ids is None else token_type_ids)
        x += self.position_embeddings(position_ids)
        return self.dropout(self.layer_norm(x.astype(words.dtype)))


class _Pooler(nn.Layer):
    def __init__(self, dense: nn.Linear) -> None:
        self.dense = dense

    def forward(self, states: jax.Array) -> jax.Array:
        return F.tanh(self.dense(states[:, 0]))


class Bert(Saved):
    """BERT, with the keys of PaddleNLP's `BertModel` or of its two classifiers.

    A post-norm Transformer encoder over `dropout(layer_norm(word + token type + position))`
    embeddings. The pooler is `tanh(dense(state of the first token))`. Devlin et al. (2019), "BERT:
    Pre-training of Deep Bidirectional Transformers for Language Understanding".

    The arguments from `vocab_size` to `pad_token_id` are those of a `config.json`, and default to
    `bert-base-uncased`'s. The attribute `labels` names a published head's labels, or is None.

    Args:
        head: None for the encoder alone; `"token"` for logits `[batch, length, num_labels]`;
            `"sequence"` for logits `[batch, num_labels]`. With a head, the encoder is `bert`.
        num_labels: The number of logits of the head.
        with_pool: False leaves out the pooler, which only a sequence head needs.
        vocab_size: The number of token ids.
        hidden_size: The width of each token's state.
        num_hidden_layers: The number of encoder layers.
        num_attention_heads: The number of heads, which must divide `hidden_size`.
        intermediate_size: The hidden width of each feed-forward network.
        hidden_act: Its activation: `"gelu"`, `"relu"`, `"silu"`, `"swish"`, `"mish"`, `"tanh"`, or
            GELU's tanh form as `"gelu_new"`, `"gelu_fast"` or `"gelu_pytorch_tanh"`.
        hidden_dropout_prob: The rate on the embeddings and on each residual branch.
        attention_probs_dropout_prob: The rate on the attention weights.
        classifier_dropout: The rate before the head. Default: `hidden_dropout_prob`.
        max_position_embeddings: The most tokens in a row.
        type_vocab_size: The number of token types, such as first and second sentence.
        initializer_range: The standard deviation of the initial weights, which are normal.
        layer_norm_eps: The `epsilon` of every norm.
        pad_token_id: The id that is hidden from attention when no mask is given, or None.
        dtype: That of the parameters.
        rngs: For the initial weights and dropout.

    >>> model = nnx.eval_shape(
    ...     lambda: Bert(num_hidden_layers=1, head="token", num_labels=5, rngs=nnx.Rngs(0))
    ... )
    >>> nnx.eval_shape(lambda model: model(jnp.ones((4, 16), int)), model).shape
    (4, 16, 5)
    """

    class Output(NamedTuple):
        """Each token's state `[batch, length, hidden]`, and the pooler's `[batch, hidden]`."""

        sequence_output: jax.Array
        pooled_output: jax.Array | None

    def __init__(
        self,
        *,
        head: str | None = None,
        num_labels: int = 2,
        with_pool: bool = True,
        vocab_size: int = 30522,
        hidden_size: int = 768,
        num_hidden_layers: int = 12,
        num_attention_heads: int = 12,
        intermediate_size: int = 3072,
        hidden_act: str = "gelu",
        hidden_dropout_prob: float = 0.1,
        attention_probs_dropout_prob: float = 0.1,
        classifier_dropout: float | None = None,
        max_position_embeddings: int = 512,
        type_vocab_size: int = 2,
        initializer_range: float = 0.02,
        layer_norm_eps: float = 1e-12,
        pad_token_id: int | None = 0,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        arguments: Any = {name: value for name, value in locals().items() if name != "self"}
        check_choice("head", head, (None, "token", "sequence"))
        check_choice("hidden_act", hidden_act, ACTIVATIONS)
        check_count("num_labels", num_labels)
        if pad_token_id is not None and not is_integer(pad_token_id):
            raise ValueError(f"pad_token_id must be an integer or None, got {pad_token_id!r}.")
        if head == "sequence" and not with_pool:
            raise ValueError("A sequence head reads the pooler, so it needs with_pool=True.")
        self.head, self.hidden_size, self.pad_token_id = head, hidden_size, pad_token_id
        self.initializer_range = check_number("initializer_range", initializer_range, 0)
        self.labels: tuple[str, ...] | None = None
        self._remember({name: arguments[name] for name in _bert_weights.SETTINGS})

        if head is not None:
            self.bert = Bert(**arguments | {"head": None})
            rate = hidden_dropout_prob if classifier_dropout is None else classifier_dropout
            self.dropout = dropout(rate, rngs)
            self.classifier = self._linear(num_labels, dtype, rngs)
            return

        drawn: Any = {"weight_attr": normal(initializer_range), "dtype": dtype, "rngs": rngs}
        sizes = (vocab_size, max_position_embeddings, type_vocab_size)
        self.embeddings = _Embeddings(
            [nn.Embedding(size, hidden_size, **drawn) for size in sizes],
            nn.LayerNorm(hidden_size, layer_norm_eps, dtype=dtype),
            dropout(hidden_dropout_prob, rngs),
        )
        layer = nn.TransformerEncoderLayer(
            hidden_size,
            num_attention_heads,
            intermediate_size,
            hidden_dropout_prob,
            ACTIVATIONS[hidden_act],
            attention_probs_dropout_prob,
            act_dropout=0.0,
            layer_norm_eps=layer_norm_eps,
            **drawn,
        )
        self.encoder = nn.TransformerEncoder(layer, num_hidden_layers, rngs=rngs)
        self.pooler = nnx.data(
            _Pooler(self._linear(hidden_size, dtype, rngs)) if with_pool else None
        )

    def forward(
        self,
        input_ids: ArrayLike,
        token_type_ids: ArrayLike | None = None,
        position_ids: ArrayLike | None = None,
        attention_mask: ArrayLike | None = None,
    ) -> Any:
        """Encode a batch of token ids, and apply any head.

        Args:
            input_ids: `[batch, length]`.
            token_type_ids: `[batch, length]`, or one row for all. Default: 0.
            position_ids: The same shape. Default: 0, 1, 2 and so on.
            attention_mask: `[batch, length]`, nonzero at real tokens, or with four axes as for
                `MultiHeadAttention`. Default: hide `pad_token_id`.

        Returns:
            The head's logits, or with no head an `Output`.
        """
        if self.head is not None:
            states, pooled = self.bert(input_ids, token_type_ids, position_ids, attention_mask)
            return self.classifier(self.dropout(states if self.head == "token" else pooled))
        ids = jnp.asarray(input_ids)
        if ids.ndim != 2 or ids.shape[1] == 0:
            raise ValueError(f"input_ids must be [batch, length], not empty; got {ids.shape}.")
        x = self.embeddings(ids, token_type_ids, position_ids)
        states = self.encoder(x, self._mask(ids, attention_mask))
        return self.Output(states, None if self.pooler is None else self.pooler(states))

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: str | os.PathLike[str],
        *,
        head: str | None = "auto",
        num_labels: int | None = None,
        revision: str | None = None,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
        **overrides: Any,
    ) -> Self:
        """A published BERT, in eval mode.

        Args:
            name_or_folder: A folder with `config.json` and safetensors or `.pdparams` weights, or
                a name on Hugging Face, which needs the `hub` extra.
            head, num_labels: By default the published ones. If either differs, the head is new.
            revision: A branch, tag or commit on Hugging Face.
            dtype: That of the parameters, whatever the file holds.
            rngs: Needed for a new head, and for dropout in training.
            overrides: Arguments of `Bert` in place of the config's, such as dropout rates.

        Returns:
            The model, with the published weights under Paddle's keys.
        """
        check_choice("head", head, ("auto", None, "token", "sequence"))
        published = Published(name_or_folder, revision)
        config = published.config(required=True)
        settings = _bert_weights.settings(published, config)
        published.require(config, hidden_act=ACTIVATIONS)
        state, classifier = _bert_weights.encoder_and_classifier(published.arrays())
        head, num_labels, keeps_head = _bert_weights.choose_head(
            published, config, classifier, head, num_labels
        )
        has_pooler = any(key.startswith("pooler.dense.") for key in state)
        settings |= {"with_pool": has_pooler or head == "sequence", "dtype": dtype, **overrides}
        if not settings["with_pool"]:
            state = {key: array for key, array in state.items() if not key.startswith("pooler.")}
        model = nnx.eval_shape(
            lambda: cls(head=head, num_labels=num_labels, **settings, rngs=nnx.Rngs(0))
        )

        def drawn(prefix: str, outputs: int) -> dict[str, Any]:
            if rngs is None:
                raise ValueError(f"A new {prefix} needs rngs=, such as nnx.Rngs(0).")
            arrays = io.state_dict(model._linear(outputs, dtype, rngs))
            return {f"{prefix}.{key}": array for key, array in arrays.items()}

        if settings["with_pool"] and not has_pooler and not (keeps_head and head == "sequence"):
            state |= drawn("pooler.dense", model.hidden_size)
        if head is not None:
            state = {f"bert.{key}": array for key, array in state.items()}
            state |= classifier if keeps_head else drawn("classifier", num_labels)
            model.labels = _bert_weights.label_names(config, num_labels) if keeps_head else None
        give_dropout_keys(model, rngs)
        model._remember({}, config)
        return published.filled(model, state)

    def _in_their_form(
        self, config: dict[str, Any], state: Arrays
    ) -> tuple[dict[str, Any], Arrays]:
        return _bert_weights.in_their_form(config, state, self.head, self.labels)

    def _linear(self, outputs: int, dtype: DTypeLike, rngs: nnx.Rngs) -> nn.Linear:
        initializer = normal(self.initializer_range)
        return nn.Linear(self.hidden_size, outputs, initializer, dtype=dtype, rngs=rngs)

    def _mask(self, ids: jax.Array, given: ArrayLike | None) -> jax.Array | None:
        if given is None:
            return None if self.pad_token_id is None else (ids != self.pad_token_id)[:, None, None]
        mask = jnp.asarray(given)
        if mask.shape != ids.shape and mask.ndim != 4:
            raise ValueError(
                f"attention_mask must have the ids' shape {ids.shape} or four axes,"
                f" got {mask.shape}."
            )
        return mask if mask.ndim == 4 else (mask != 0)[:, None, None]
