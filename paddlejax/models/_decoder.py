"""What GPT-2 and Llama share: a call, the loss, generation and loading."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax import nn
from paddlejax._core.checks import check_count, check_shape, is_integer
from paddlejax.io._internal import at_most
from paddlejax.models import _generation
from paddlejax.models._parts import give_dropout_keys
from paddlejax.models._published import Arrays, Published
from paddlejax.models._saving import Saved
from paddlejax.nn._internal import linear_cross_entropy

Caches: TypeAlias = Sequence[nn.KeyValueCache]
TokenIds: TypeAlias = int | Sequence[int] | None
_IGNORED = -100
_TOKENS = ("eos_token_id", "pad_token_id")


class Decoder(Saved):
    """A causal language model. A subclass gives the three methods at the end, and `Saved`'s."""

    eos_token_id: tuple[int, ...]
    pad_token_id: int | None
    lm_head: nn.Linear | None
    _TABLE: str  # The key of the embeddings.
    _cache_shape: tuple[int, int, int]  # Layers, key heads, and their width.
    _most_positions: int | None = None

    def forward(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        *,
        position_ids: ArrayLike | None = None,
        segment_ids: ArrayLike | None = None,
        cache: Caches | None = None,
    ) -> Any:
        """The logits of each next token.

        Args:
            input_ids: `[batch, length]`.
            attention_mask: `[batch, length]`, nonzero at real tokens. Padding may lie on either
                side. With a cache it spans the whole capacity.
            position_ids: `[batch, length]`. Default: count each document's real tokens from 0.
            segment_ids: `[batch, length]`, the same within each of a row's packed documents.
            cache: From `gen_cache`, or from the previous call.

        Returns:
            `[batch, length, vocab_size]`, or with a cache a pair of that and the extended cache.
        """
        states, cache = self._states(input_ids, attention_mask, position_ids, segment_ids, cache)
        return self._logits(states) if cache is None else (self._logits(states), cache)

    def loss(
        self,
        input_ids: ArrayLike,
        attention_mask: ArrayLike | None = None,
        *,
        labels: ArrayLike | None = None,
        segment_ids: ArrayLike | None = None,
        reduction: str = "mean",
    ) -> jax.Array:
        """The cross-entropy of each token given those before it, without holding the logits.

        Padding and each document's first token are not counted.

        Args:
            input_ids, attention_mask, segment_ids: As for a call.
            labels: `[batch, length]`, not shifted, with -100 for a token that is not to count, such
                as one of a prompt. Default: `input_ids`.
            reduction: `"mean"` over the tokens that count, `"sum"`, or `"none"`.

        Returns:
            A scalar, or with `"none"` a loss for each token but the first, `[batch, length - 1]`.
        """
        states, _ = self._states(input_ids, attention_mask, None, segment_ids, None)
        labels = check_shape("labels", input_ids if labels is None else labels, states.shape[:2])
        labels = labels[:, 1:].astype(jnp.result_type(labels, jnp.int32))
        if attention_mask is not None:
            is_real = jnp.asarray(attention_mask) != 0
            labels = jnp.where(is_real[:, 1:] & is_real[:, :-1], labels, _IGNORED)
        if segment_ids is not None:
            labels = jnp.where(jnp.diff(jnp.asarray(segment_ids)) == 0, labels, _IGNORED)
        weight = self._table().T if self.lm_head is None else self.lm_head.weight[...]
        return linear_cross_entropy(states[:, :-1], weight, labels, reduction=reduction)

    def generate(
        self,
        input_ids: ArrayLike,
        max_new_tokens: int,
        *,
        attention_mask: ArrayLike | None = None,
        temperature: ArrayLike | None = None,
        top_k: int | None = None,
        top_p: ArrayLike | None = None,
        key: jax.Array | None = None,
        eos_token_id: TokenIds = None,
        pad_token_id: int | None = None,
    ) -> jax.Array:
        """Continue each prompt, with its likeliest tokens or with draws, and without dropout.

        All steps are one compiled program, which serves similar lengths too. It ends early once
        every row has ended. Top-p is from Holtzman et al. (2020), "The Curious Case of Neural Text
        Degeneration".

        Args:
            input_ids: `[batch, length]`.
            max_new_tokens: The most tokens to add.
            attention_mask: `[batch, length]`, nonzero at real tokens, on either side.
            temperature: Divides the logits. Default: 1 with `top_k`, `top_p` or `key`, and else 0,
                which takes the likeliest token.
            top_k: Draw among only so many of the likeliest tokens,
            top_p: and of those, the fewest whose probabilities add up to this.
            key: A random key, needed to draw.
            eos_token_id: The ids that end a row, or `()` for none. Default: the model's.
            pad_token_id: What follows the end. Default: the model's, or else the end token.

        Returns:
            The prompt and the new ids, `[batch, length + max_new_tokens]`. Where the logits are not
            finite, as after an id with no embedding, an id is -1.
        """
        ids = _checked_ids(input_ids)
        check_count("max_new_tokens", max_new_tokens, 0)
        mask = jnp.ones_like(ids) if attention_mask is None else attention_mask
        is_real = check_shape("attention_mask", mask, ids.shape) != 0
        longest = ids.shape[1]
        if not isinstance(is_real, jax.core.Tracer):
            lengths = np.sum(np.asarray(is_real), 1)
            if not lengths.all():
                raise ValueError(f"Each prompt needs a token, but row {lengths.argmin()} has none.")
            longest = int(lengths.max(initial=1))
        self._check_length(longest + max_new_tokens - 1)
        ends = self.eos_token_id if eos_token_id is None else token_ids(eos_token_id)
        pads = token_ids(self.pad_token_id if pad_token_id is None else pad_token_id)
        new = _generation.continuation(
            self,
            ids,
            is_real,
            max_new_tokens,
            _generation.Sampling.of(temperature, top_k, top_p, key),
            ends=ends,
            pad=(*pads, *ends, 0)[0],
        )
        return jnp.concatenate([ids, new], 1)

    def gen_cache(self, batch: int, capacity: int) -> list[nn.KeyValueCache]:
        """An empty cache for each layer, with room for `capacity` tokens of each example."""
        layers, heads, width = self._cache_shape
        shape, dtype = (batch, capacity, heads, width), self._table().dtype
        return [nn.KeyValueCache.empty(*shape, dtype) for _ in range(layers)]

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: str | os.PathLike[str],
        *,
        revision: str | None = None,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
        **overrides: Any,
    ) -> Self:
        """A published model, in eval mode.

        Args:
            name_or_folder: A folder with `config.json` and safetensors weights, or a name on
                Hugging Face, which needs the `hub` extra.
            revision: A branch, tag or commit on Hugging Face.
            dtype: That of the parameters, whatever the file holds.
            rngs: Needed for dropout in training.
            overrides: Arguments of the class in place of the config's, such as dropout rates.

        Returns:
            The model, with the published weights under our keys.
        """
        published = Published(name_or_folder, revision)
        config = published.config(required=True)
        published.require(config, auto_map=(), quantization_config=(), add_cross_attention=[False])
        settings = cls._settings(published, config)
        for source in (config, published.generation_config()):
            settings |= {name: source[name] for name in _TOKENS if source.get(name) is not None}
        settings |= {"dtype": dtype, **overrides}
        build: Any = cls
        model = nnx.eval_shape(lambda: build(**settings, rngs=nnx.Rngs(0)))
        state = cls._in_our_keys(published.arrays())
        if model.lm_head is None and "lm_head.weight" in state:
            head, table = state.pop("lm_head.weight"), state.get(cls._TABLE)
            if table is not None and not np.array_equal(head.T, table):
                raise ValueError(
                    f"{published.name} has tie_word_embeddings, but a head of its own too. Pass"
                    " tie_word_embeddings=False to use that."
                )
            state[cls._TABLE] = head.T
        give_dropout_keys(model, rngs)
        model._remember({}, config)
        return published.filled(model, state)

    def _states(
        self, ids: Any, mask: Any, positions: Any, segments: Any, cache: Caches | None
    ) -> tuple[jax.Array, Caches | None]:
        """The last layer's, after its norm, and the extended cache."""
        ids = _checked_ids(ids)
        batch, length = ids.shape
        if cache is not None and (segments is not None or len(cache) != self._cache_shape[0]):
            raise ValueError("cache must come from gen_cache, and excludes segment_ids.")
        keys = length if cache is None else cache[0].key.shape[1]
        is_real = None if mask is None else check_shape("attention_mask", mask, (batch, keys)) != 0
        segments = None if segments is None else check_shape("segment_ids", segments, ids.shape)
        if positions is not None:
            positions = jnp.asarray(positions)
            is_shared = positions.shape in ((length,), (1, length))
            positions = (
                positions if is_shared else check_shape("position_ids", positions, ids.shape)
            )
        else:
            if is_real is None and segments is None:
                self._check_length(length)
            held = 0 if cache is None else cache[0].length
            positions = self._counted(jnp.arange(length), held, is_real, segments)
        if is_real is not None and cache is None:  # Whatever the padding holds, it is then finite.
            ids, positions = (jnp.where(is_real, x, 0) for x in (ids, positions))
        mask = None if is_real is None else is_real[:, None, None]
        return self._through_layers(ids, positions, mask, segments, cache)

    def _counted(self, places: jax.Array, held: Any, is_real: Any, segments: Any) -> jax.Array:
        if is_real is None and segments is None and self._most_positions:
            places = at_most(places, self._most_positions)
        places = places + jnp.reshape(held, (-1, 1))
        if is_real is not None:
            before = jnp.cumsum(is_real, 1) - is_real
            places = jnp.take_along_axis(before, places, 1, mode="clip")
        if segments is not None:
            starts = jnp.diff(segments, prepend=segments[:, :1]) != 0
            places -= jax.lax.cummax(jnp.where(starts, places, 0), 1)
        return places

    def _check_length(self, length: int) -> None:
        limit = self._most_positions
        if limit and is_integer(length) and length > limit:
            raise ValueError(f"This model takes at most {limit} tokens, got {length}.")

    def _logits(self, states: jax.Array) -> jax.Array:
        if self.lm_head is None:
            return jnp.einsum("...d,vd->...v", states, self._table())
        return self.lm_head(states)

    def _tokens(self) -> dict[str, Any]:
        ends = self.eos_token_id
        return {
            "eos_token_id": ends[0] if len(ends) == 1 else ends or None,
            "pad_token_id": self.pad_token_id,
        }

    def _table(self) -> jax.Array:
        return operator.attrgetter(self._TABLE)(self)[...]

    def _through_layers(
        self, ids: jax.Array, positions: jax.Array, mask: Any, segments: Any, cache: Caches | None
    ) -> tuple[jax.Array, Caches | None]:
        raise NotImplementedError

    @staticmethod
    def _settings(published: Published, config: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that a config gives. It is refused if it asks for anything else."""
        raise NotImplementedError

    @staticmethod
    def _in_our_keys(state: Arrays) -> Arrays:
        raise NotImplementedError


def token_ids(ids: TokenIds) -> tuple[int, ...]:
    found: Any = () if ids is None else tuple(ids) if isinstance(ids, list | tuple) else (ids,)
    if not all(map(is_integer, found)):
        raise ValueError(f"A token id must be an integer, got {ids!r}.")
    return tuple(map(int, found))


def _checked_ids(ids: ArrayLike) -> jax.Array:
    ids = jnp.asarray(ids)
    if ids.ndim != 2 or ids.shape[1] == 0 or not jnp.issubdtype(ids.dtype, jnp.integer):
        raise ValueError(
            f"input_ids must be integers [batch, length], not empty; got {ids.dtype} {ids.shape}."
        )
    return ids.astype(jnp.int32)
