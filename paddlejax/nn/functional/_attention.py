"""Paddle's three attention functions, by `kernels_pallas.attention`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from kernels_pallas import Implementation
from kernels_pallas._internal import Attention
from paddlejax._core.checks import check_choice

_MASK_BLOCK = 128


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: ArrayLike | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
    *,
    dropout_key: jax.Array | None = None,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> jax.Array:
    """`dropout(softmax(scale * query @ key.T + attn_mask)) @ value` for each head.

    Vaswani et al. (2017), "Attention Is All You Need". A query with no key gives zeros.

    Args:
        query: `[batch, queries, heads, width]`. The batch axis may be absent.
        key, value: `[batch, keys, key_heads, width]`.
        attn_mask: Broadcasts to `[batch, heads, queries, keys]`. A float mask is added. In a
            boolean or integer one, True or nonzero means attend.
        dropout_p: The probability of dropping a weight, in training.
        is_causal: Also hide later keys. The last query lines up with the last key.
        training: False for inference, where nothing is dropped.
        backend: Must be None. Paddle's `"p2p"` is for its own distributed tensors.
        scale: Default: `1 / sqrt(width)`.
        enable_gqa: Allow fewer key heads than query heads.
        name: Not used.
        dropout_key: A random key, needed for dropout.
        implementation, interpret: The back end, as for `kernels_pallas.attention`.

    Returns:
        `[batch, queries, heads, width]`.

    >>> zeros, value = jnp.zeros((2, 1, 1)), jnp.array([[[2.0]], [[4.0]]])
    >>> scaled_dot_product_attention(zeros, zeros, value, is_causal=True).ravel().tolist()
    [2.0, 3.0]
    """
    check_choice("backend", backend, (None,))
    options = _dropout(dropout_p, training, dropout_key, None)
    call = Attention.of(
        query, key, value, mask=attn_mask, is_causal=is_causal, scale=scale, **options
    )
    if not enable_gqa and call.sizes.heads != call.sizes.key_heads:
        raise ValueError(
            f"{call.sizes.heads} query heads and {call.sizes.key_heads} key heads need enable_gqa."
        )
    return call.output(implementation, interpret)


def flash_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: ArrayLike | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: ArrayLike | None = None,
    dropout_key: jax.Array | None = None,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> tuple[jax.Array, jax.Array | None]:
    """`scaled_dot_product_attention` with no mask, which can also give the weights.

    Args:
        query, key, value, training, name, dropout_key, implementation, interpret: As for that.
        dropout, causal, softmax_scale: Its `dropout_p`, `is_causal` and `scale`.
        return_softmax: Also make the weights, which takes memory for all of them.
        fixed_seed_offset: Two integers, which may stand for `dropout_key`.
        rng_name: Not used.

    Returns:
        The output, and None or the weights after dropout, `[batch, heads, queries, keys]`.

    >>> x = jnp.zeros((2, 1, 1))
    >>> flash_attention(x, x, x, causal=True, return_softmax=True)[1].tolist()
    [[[1.0, 0.0], [0.5, 0.5]]]
    """
    options = _dropout(dropout, training, dropout_key, fixed_seed_offset)
    call = Attention.of(query, key, value, is_causal=causal, scale=softmax_scale, **options)
    out = call.output(implementation, interpret)
    return out, call.weights(implementation, interpret) if return_softmax else None


def flashmask_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    startend_row_indices: ArrayLike | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    window_size: int | tuple[int, int] | None = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: ArrayLike | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: ArrayLike | None = None,
    block_mask: ArrayLike | None = None,
    dropout_key: jax.Array | None = None,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> Any:
    """`flash_attention` where each key is hidden from ranges of queries.

    Wang et al. (2024), "FlashMask: Efficient and Rich Mask Extension of FlashAttention".

    Args:
        query, key, value, causal, softmax_scale, implementation, interpret, name: As for that.
        dropout, training, dropout_key, fixed_seed_offset, rng_name: Likewise.
        startend_row_indices: `[batch, heads or 1, keys, n]`, the `hidden_rows` of
            `kernels_pallas.attention`.
        window_size: Its `window`, which may be given too.
        return_softmax_lse: Also give the log of each query's sum, at the cost of a second pass.
        return_seed_offset: Must be False, since the caller holds the key.
        block_mask: `[batch, heads or 1, queries / 128, keys / 128]`, rounded up, and 0 for a block
            that is hidden. It is spread out to a byte for each score.

    Returns:
        The output, or a list of it and the logs, `[batch, heads, queries]`.

    >>> zeros, value = jnp.zeros((2, 1, 1)), jnp.array([[[2.0]], [[4.0]]])
    >>> ends = jnp.array([[[1], [2]]])  # Of each key's document.
    >>> flashmask_attention(zeros, zeros, value, ends, causal=True).ravel().tolist()
    [2.0, 4.0]
    """
    if return_seed_offset:
        raise ValueError("There is no seed offset to return. To repeat a draw, reuse dropout_key.")
    options = _dropout(dropout, training, dropout_key, fixed_seed_offset)
    options |= {"is_causal": causal, "scale": softmax_scale, "window": window_size}
    if block_mask is not None:
        sizes = Attention.of(query, key, value).sizes
        options["mask"] = _by_score(jnp.asarray(block_mask), *sizes.scores[-3:])
    call = Attention.of(query, key, value, hidden_rows=startend_row_indices, **options)
    out = call.output(implementation, interpret)
    return [out, call.log_sum_exp()] if return_softmax_lse else out


def _dropout(rate: float, training: bool, key: Any, seed_offset: Any) -> dict[str, Any]:
    if seed_offset is not None:
        if key is not None or np.shape(seed_offset) != (2,):
            raise ValueError("fixed_seed_offset must be two integers, and excludes dropout_key.")
        key = jax.random.fold_in(jax.random.key(seed_offset[0]), seed_offset[1])
    return {"dropout": rate if training else 0.0, "dropout_key": key}


def _by_score(blocks: jax.Array, heads: int, queries: int, keys: int) -> jax.Array:
    counts = tuple(-(-length // _MASK_BLOCK) for length in (queries, keys))
    if blocks.ndim < 3 or blocks.shape[-2:] != counts or heads % blocks.shape[-3]:
        raise ValueError(f"block_mask must be [batch, heads or 1, *{counts}], got {blocks.shape}.")
    if blocks.shape[-3] > 1:
        blocks = blocks.repeat(heads // blocks.shape[-3], -3)
    return (blocks != 0).repeat(_MASK_BLOCK, -2).repeat(_MASK_BLOCK, -1)[..., :queries, :keys]
