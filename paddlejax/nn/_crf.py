"""The output layer of a tagger."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from paddlejax import text
from paddlejax._core.checks import check_count
from paddlejax._core.paths import AXES_TAG
from paddlejax.nn._layer import Layer
from paddlejax.nn._parameters import Attr, parameter, required_weight


class LinearChainCRF(Layer):
    """The CRF of `paddlejax.text`, with a `transition [num_tags + 2, num_tags]` that starts at 0.

    Args:
        num_tags: The number of tags.
        allowed: Booleans shaped like `transition`, as from `text.allowed_transitions`. The other
            entries are forbidden in the loss, the paths and the marginals, so labels that use one
            have an infinite loss. The parameter itself stays finite.
        weight_attr: A `ParamAttr` or an initializer.
        dtype: That of the parameter.
        rngs: Needed only by a random `weight_attr`.

    >>> from paddlejax import text
    >>> crf = LinearChainCRF(3, allowed=text.allowed_transitions(["B-PER", "I-PER", "O"]))
    >>> print(crf.decode(jnp.array([[[1.0, 9, 0], [0, 9, 0]]])))  # No chunk opens with I-PER.
    [[0 1]]
    """

    def __init__(
        self,
        num_tags: int,
        *,
        allowed: ArrayLike | None = None,
        weight_attr: Attr = None,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        check_count("num_tags", num_tags)
        shape = (num_tags + 2, num_tags)
        attr, tag = required_weight(weight_attr), {AXES_TAG: None}
        self.transition = parameter("weight", attr, initializers.zeros, shape, dtype, rngs, **tag)
        # As bytes it is part of the structure, out of the way of optimizers and state dicts.
        self._allowed = None if allowed is None else _checked(allowed, shape).tobytes()

    def forward(
        self,
        emissions: ArrayLike,
        labels: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """The negative log-likelihood of the labels, by `text.linear_chain_crf`.

        Args:
            emissions: Each tag's score at each token, `[batch, time, num_tags]`.
            labels: The right tags, `[batch, time]`.
            lengths: `[batch]`, the number of real tokens in each row. Default: all.
            mask: `[batch, time]`, true at the tokens to tag, in place of `lengths`.

        Returns:
            Each row's loss, `[batch]`.
        """
        return text.linear_chain_crf(emissions, self._scores(), labels, lengths, mask=mask)

    def decode(
        self,
        emissions: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """The Viterbi paths, by `text.crf_decoding`.

        Args:
            emissions: Each tag's score at each token, `[batch, time, num_tags]`.
            lengths: `[batch]`, the number of real tokens in each row. Default: all.
            mask: `[batch, time]`, true at the tokens to tag, in place of `lengths`.

        Returns:
            Tags `[batch, time]`, with 0 in padding and at masked tokens.
        """
        return text.crf_decoding(emissions, self._scores(), lengths, mask=mask)

    def marginals(
        self,
        emissions: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> jax.Array:
        """The posterior probability of each tag at each token, by `text.crf_marginals`.

        Args:
            emissions: Each tag's score at each token, `[batch, time, num_tags]`.
            lengths: `[batch]`, the number of real tokens in each row. Default: all.
            mask: `[batch, time]`, true at the tokens to tag, in place of `lengths`.

        Returns:
            Probabilities `[batch, time, num_tags]`.
        """
        return text.crf_marginals(emissions, self._scores(), lengths, mask=mask)

    def _scores(self) -> jax.Array:
        scores = self.transition[...]
        if self._allowed is None:
            return scores
        return jnp.where(np.frombuffer(self._allowed, bool).reshape(scores.shape), scores, -jnp.inf)


def _checked(allowed: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    allowed = np.asarray(allowed)
    if allowed.shape != shape or allowed.dtype != bool:
        raise ValueError(
            f"allowed must be booleans of shape {shape}, as from text.allowed_transitions;"
            f" got {allowed.dtype} of shape {allowed.shape}."
        )
    return allowed
