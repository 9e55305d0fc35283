"""A BiGRU-CRF sequence tagger."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import ArrayLike, DTypeLike

from paddlejax import nn
from paddlejax._core.checks import check_count, check_shape


class Tagger(nn.Layer):
    """Embeddings, a bidirectional GRU, a linear layer and a CRF.

    After Jiao, Sun and Sun (2018), "Chinese Lexical Analysis with Deep Bi-GRU-CRF Network".

    Every method takes `ids [batch, time]`, or `[batch, time, features]` to describe each token by
    several ids, such as its word, its affixes and its shape. Their embeddings are summed. `lengths`
    counts the real tokens of each row, and what follows them is ignored.

    `mask [batch, time]` is true at the tokens to tag, such as each word's first piece. The CRF
    skips the others, but the GRU reads them: up to `lengths`, or else to the last one to tag.

    Args:
        vocab_size: The number of ids.
        num_tags: The number of tags.
        embedding_dim: The width of the embeddings.
        hidden_size: The width of the GRU in each direction.
        num_layers: The depth of the GRU.
        dropout: The rate before, within and after the GRU. `eval()` switches it off.
        padding_idx: An id that embeds to zeros, for a feature that is absent.
        allowed: The transitions that the CRF may use, as from `text.allowed_transitions`.
        dtype: That of the weights and activations. The CRF computes in at least float32.
        rngs: For the initial weights and dropout.

    >>> import numpy as np
    >>> tagger = nnx.eval_shape(lambda: Tagger(100, 5, rngs=nnx.Rngs(0)))  # Draws no weights.
    >>> ids, lengths = np.array([[4, 7, 1], [9, 0, 0]]), np.array([3, 1])
    >>> jax.eval_shape(Tagger.decode, tagger, ids, lengths).shape
    (2, 3)
    """

    def __init__(
        self,
        vocab_size: int,
        num_tags: int,
        *,
        embedding_dim: int = 128,
        hidden_size: int = 128,
        num_layers: int = 1,
        dropout: float = 0.0,
        padding_idx: int | None = None,
        allowed: ArrayLike | None = None,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        check_count("vocab_size", vocab_size)
        self.crf = nn.LinearChainCRF(num_tags, allowed=allowed, dtype=dtype)
        self.embedding = nn.Embedding(
            vocab_size, embedding_dim, padding_idx, dtype=dtype, rngs=rngs
        )
        self.gru = nn.GRU(
            embedding_dim,
            hidden_size,
            num_layers,
            "bidirect",
            dropout=dropout,
            dtype=dtype,
            rngs=rngs,
        )
        self.fc = nn.Linear(2 * hidden_size, num_tags, dtype=dtype, rngs=rngs)
        self.dropout = nn.Dropout(dropout, rngs=rngs)

    def forward(self, ids: ArrayLike, lengths: ArrayLike | None = None) -> jax.Array:
        """The CRF's emissions, `[batch, time, num_tags]`."""
        ids = _checked(ids)
        x = self.embedding(ids)
        x = x.sum(2) if ids.ndim == 3 else x
        x, _ = self.gru(self.dropout(x), sequence_length=lengths)
        return self.fc(self.dropout(x))

    def loss(
        self,
        ids: ArrayLike,
        labels: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """The negative log-likelihood of the labels.

        Args:
            ids: `[batch, time]` or `[batch, time, features]`.
            labels: The right tags, `[batch, time]`.
            lengths: `[batch]`, the number of real tokens in each row.
            mask: `[batch, time]`, true at the tokens to tag.

        Returns:
            Each row's loss, `[batch]`.
        """
        emissions, lengths, mask = self._for_crf(ids, lengths, mask)
        return self.crf(emissions, labels, lengths, mask=mask)

    def decode(
        self, ids: ArrayLike, lengths: ArrayLike | None = None, *, mask: ArrayLike | None = None
    ) -> jax.Array:
        """The likeliest tag sequences, by Viterbi decoding.

        Args:
            ids: `[batch, time]` or `[batch, time, features]`.
            lengths: `[batch]`, the number of real tokens in each row.
            mask: `[batch, time]`, true at the tokens to tag.

        Returns:
            Tags `[batch, time]`, with 0 in padding and at masked tokens.
        """
        emissions, lengths, mask = self._for_crf(ids, lengths, mask)
        return self.crf.decode(emissions, lengths, mask=mask)

    def marginals(
        self, ids: ArrayLike, lengths: ArrayLike | None = None, *, mask: ArrayLike | None = None
    ) -> jax.Array:
        """The posterior probability of each tag at each token.

        Args:
            ids: `[batch, time]` or `[batch, time, features]`.
            lengths: `[batch]`, the number of real tokens in each row.
            mask: `[batch, time]`, true at the tokens to tag.

        Returns:
            Probabilities `[batch, time, num_tags]`.
        """
        emissions, lengths, mask = self._for_crf(ids, lengths, mask)
        return self.crf.marginals(emissions, lengths, mask=mask)

    def _for_crf(
        self, ids: ArrayLike, lengths: ArrayLike | None, mask: ArrayLike | None
    ) -> tuple[jax.Array, ArrayLike | None, jax.Array | None]:
        """The emissions, and either lengths or a mask."""
        if mask is None:
            return self(ids, lengths), lengths, None
        ids = _checked(ids)
        mask = check_shape("mask", mask, ids.shape[:2])
        counts = jnp.arange(1, ids.shape[1] + 1)
        if lengths is None:  # The backward GRU must not start in the padding.
            lengths = jnp.where(mask, counts, 0).max(1, initial=0)
        emissions, ends = self(ids, lengths), jnp.asarray(lengths)[:, None]
        # The CRF answers a length out of range with NaN, as it does a mask of 2.
        invalid = (ends < 0) | (ends > len(counts))
        return emissions, None, jnp.where(invalid, 2, mask * (counts <= ends))


def _checked(ids: ArrayLike) -> jax.Array:
    ids = jnp.asarray(ids)
    if ids.ndim not in (2, 3):
        raise ValueError(
            f"ids must be [batch, time] or [batch, time, features], got shape {ids.shape}."
        )
    return ids
