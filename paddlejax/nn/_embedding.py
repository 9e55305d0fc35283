"""The embedding table."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.nn import initializers
from jax.typing import ArrayLike, DTypeLike

from paddlejax._core.checks import check_count
from paddlejax._core.paths import AXES_TAG
from paddlejax.nn import functional
from paddlejax.nn._layer import Layer
from paddlejax.nn._parameters import Attr, parameter, required_weight
from paddlejax.nn.functional._embedding import padding_row


class Embedding(Layer):
    """`functional.embedding` with a `weight [num_embeddings, embedding_dim]`.

    A call takes integer ids of any shape, and returns `[*ids.shape, embedding_dim]`.

    Args:
        num_embeddings, embedding_dim: The number of ids, and the width of each one's row.
        padding_idx: An id whose row is zero and takes no gradient. It may count from the end.
        sparse: It changes nothing, because JAX's gradients are dense.
        weight_attr: A `ParamAttr` or an initializer. Default: Xavier uniform, as for `Linear`.
        dtype: That of the table.
        rngs: For the initial table.

    >>> import numpy as np
    >>> Embedding(4, 4, rngs=nnx.Rngs(0))(np.array([[3, 0]])).shape
    (1, 2, 4)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        sparse: bool = False,
        weight_attr: Attr = None,
        name: str | None = None,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        check_count("num_embeddings", num_embeddings)
        check_count("embedding_dim", embedding_dim)
        self.padding_idx = padding_row(padding_idx, num_embeddings)
        self.weight = parameter(
            "weight",
            required_weight(weight_attr),
            initializers.xavier_uniform(),
            (num_embeddings, embedding_dim),
            dtype,
            rngs,
            **{AXES_TAG: None},
        )
        if self.padding_idx is not None:
            self.weight[...] = self.weight[...].at[self.padding_idx].set(0)

    def forward(self, x: ArrayLike) -> jax.Array:
        return functional.embedding(x, self.weight[...], self.padding_idx)
