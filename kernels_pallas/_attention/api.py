"""The public function, and the choice of back end."""

import functools
import numbers
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from kernels_pallas._attention import arguments, serving, shards, xla
from kernels_pallas._attention.arguments import Segments, Sizes, Window
from kernels_pallas._attention.masks import Masks, is_kept, positions, scalar
from kernels_pallas._runtime import dispatch
from kernels_pallas._runtime.dispatch import BackEnd, Implementation
from kernels_pallas._runtime.fused import Fused, one_at_a_time
from kernels_pallas._softmax.api import masked_softmax


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    is_causal: bool = False,
    scale: ArrayLike | None = None,
    key_lengths: ArrayLike | None = None,
    segment_ids: Segments = None,
    query_offset: ArrayLike | None = None,
    hidden_rows: ArrayLike | None = None,
    window: Window = None,
    dropout: ArrayLike = 0.0,
    dropout_key: jax.Array | None = None,
    implementation: Implementation | None = None,
    interpret: bool = False,
) -> jax.Array:
    """`dropout(softmax(scale * query @ key.T + mask)) @ value` for each head, a block at a time.

    The scores are never held, so memory is linear in the length, and hidden blocks are skipped: Dao
    et al. (2022), "FlashAttention". A query sees a key only if every mask that is given allows it.
    A query with no key gives zeros and no gradient. A key or value that is hidden from a query does
    not affect it, even if it is NaN.

    Args:
        query: `[batch, queries, heads, width]`, with any number of batch axes.
        key: `[batch, keys, key_heads, width]`. Each head serves `heads / key_heads` adjacent ones.
        value: `[batch, keys, key_heads, value_width]`.
        mask: Broadcasts to `[batch, heads, queries, keys]`. A float mask is added, and has a
            gradient. In a boolean or integer mask, True or nonzero means attend.
        is_causal: Hide the keys after a query's own place.
        scale: A number, which may be traced and has a gradient. Default: `1 / sqrt(width)`.
        key_lengths: `[batch]`. Only so many keys are seen. One below 0 or above `keys` gives NaN.
        segment_ids: `[batch, length]`, or a tuple of the queries' and the keys'. A query sees only
            the keys with its own id, as when documents are packed into one row.
        query_offset: A number or `[batch]`, which may be traced. Query `i` has its place at key
            `i + query_offset`. Default: `keys - queries`, so that the last two line up.
        hidden_rows: `[batch, heads or 1, keys, n]`, the queries that each key is hidden from, as
            in Wang et al. (2024), "FlashMask". `a` means from `a` on. `a, b` means `[a, b)` if
            causal, and else from `a` on and before `b`. `a, b, c, d` means `[a, b)` and `[c, d)`.
        window: `(left, right)`: see at most so many keys before and after a query's place. None is
            no limit, and one integer stands for both.
        dropout: The probability of dropping a weight.
        dropout_key: A random key. It drops the same weights on every back end.
        implementation: `"xla"`, `"cpu"`, `"mosaic_gpu"`, `"cudnn"` or `"mosaic_tpu"`. None picks by
            device and arguments.
        interpret: Run a named back end on the CPU.

    Returns:
        `[batch, queries, heads, value_width]`, in the common dtype of the three.

    >>> zeros, value = jnp.zeros((1, 3, 1, 1)), jnp.array([2.0, 4.0, 9.0]).reshape(1, 3, 1, 1)
    >>> attention(zeros, zeros, value, is_causal=True, window=1).ravel().tolist()
    [2.0, 3.0, 6.5]
    """
    call = Attention.of(
        query,
        key,
        value,
        mask=mask,
        is_causal=is_causal,
        scale=scale,
        key_lengths=key_lengths,
        segment_ids=segment_ids,
        query_offset=query_offset,
        hidden_rows=hidden_rows,
        window=window,
        dropout=dropout,
        dropout_key=dropout_key,
    )
    return call.output(implementation, interpret)


class Attention(NamedTuple):
    """A checked call, with one batch axis. The layers also ask it for what `attention` omits."""

    query: jax.Array
    key: jax.Array
    value: jax.Array
    masks: Masks
    scale: float  # Positive. Any other has been multiplied into the query.
    band: serving.Band
    factor: jax.Array | None  # Of each example's result: dropout's, or NaN for a bad value.
    sizes: Sizes

    @classmethod
    def of(
        cls,
        *arrays: ArrayLike,
        mask: ArrayLike | None = None,
        is_causal: bool = False,
        scale: Any = None,
        key_lengths: ArrayLike | None = None,
        segment_ids: Segments = None,
        query_offset: ArrayLike | None = None,
        hidden_rows: ArrayLike | None = None,
        window: Window = None,
        dropout: ArrayLike = 0.0,
        dropout_key: jax.Array | None = None,
    ) -> "Attention":
        """From the arguments of `attention`."""
        query, key, value = map(jnp.asarray, arrays)
        sizes, dtype = arguments.sizes_of(query, key, value), jnp.result_type(query, key, value)
        scale = query.shape[-1] ** -0.5 if scale is None else scale
        if jnp.ndim(scale) or jnp.iscomplexobj(scale):
            raise ValueError(f"scale must be one real number, got {scale!r}.")
        if not (isinstance(scale, numbers.Real) and 0 < float(scale) < jnp.inf):
            query, scale = query * jnp.asarray(scale, jnp.promote_types(dtype, jnp.float32)), 1
        bounds = arguments.band(sizes, is_causal, window, query_offset)
        lowest, highest = (None if bound is None else scalar(bound) for bound in bounds)
        draws, factor = arguments.dropout(sizes, dropout, dropout_key)
        length = None
        if key_lengths is not None:
            length = scalar(sizes.integers("key_lengths", key_lengths, "[batch]"))
            is_valid = (length >= 0) & (length <= sizes.keys)
            factor = jnp.where(is_valid, 1.0 if factor is None else factor, jnp.nan)
        masks = arguments.dense(sizes, mask)._replace(
            lowest=lowest,
            highest=highest,
            length=length,
            segments=arguments.segments(sizes, segment_ids),
            hidden_rows=arguments.hidden_ranges(sizes, hidden_rows, is_causal),
            dropout=draws,
        )
        is_fixed = all(bound is None or isinstance(bound, int) for bound in bounds)
        query, key, value = (sizes.flat(x.astype(dtype), whole=True) for x in (query, key, value))
        band = (bounds[0], bounds[1]) if is_fixed else None
        return cls(query, key, value, masks, float(scale), band, factor, sizes)

    def is_refused(self, implementation: Implementation | None, interpret: bool) -> bool:
        """Whether a back end that has a softmax too is named, and does not serve this call."""
        named, call = dispatch.requested(implementation), self._call(interpret)
        return named is not None and named not in ("xla", "cudnn") and bool(call.refusal(named))

    def output(self, implementation: Implementation | None, interpret: bool) -> jax.Array:
        call = self._call(interpret)
        back_end = dispatch.choose(
            implementation, interpret, refusal=call.refusal, pays=call.pays, cudnn_first=True
        )
        shape = *self.query.shape[:3], self.value.shape[3]
        if 0 in (*shape, self.sizes.keys):
            out = jnp.zeros(shape, self.query.dtype)
        elif back_end is None:
            out = shards.left_to_xla(functools.partial(xla.attention, scale=self.scale), *self[:4])
        else:
            options = {"scale": self.scale, "band": self.band, "interpret": back_end.interpret}
            fused = functools.partial(_fused(back_end), **options)
            out = shards.map_over(fused, *self[:4], check_vma=back_end.name != "mosaic_tpu")
        return self._finished(out)

    def weights(self, implementation: Implementation | None, interpret: bool) -> jax.Array:
        """`[batch, heads, queries, keys]`, after dropout, from the named back end's softmax."""
        sizes, masks = self.sizes, self.masks
        group = sizes.heads // sizes.key_heads
        key = self.key if group == 1 else self.key.repeat(group, 2)
        # Scaled first, because the product may not fit in float16 otherwise.
        scores = (self.query * self.scale).swapaxes(1, 2) @ key.transpose(0, 2, 3, 1)
        rows, columns = positions(sizes.queries, sizes.keys)
        mask: Any = masks.visible(rows, columns) if masks.hide else None
        if masks.bias is not None:
            scores = jnp.where(mask, scores, 0)
            mask = jnp.where(mask, masks.bias, -jnp.inf)
        softmax = None if implementation == "cudnn" else implementation
        weights = masked_softmax(scores, mask, implementation=softmax, interpret=interpret)
        if masks.dropout:
            weights = jnp.where(is_kept(*masks.dropout, columns), weights, 0)
        return self._finished(weights)

    def log_sum_exp(self) -> jax.Array:
        """Of each query's scores, `[batch, heads, queries]`, in at least float32."""
        if 0 in self.sizes.scores:
            return jnp.full(self.sizes.scores[:-1], -jnp.inf)
        operands = self.query, self.key, self.value[..., :1], self.masks._replace(dropout=None)
        return xla.with_log_sum_exp(*operands, scale=self.scale)[1].reshape(self.sizes.scores[:-1])

    def _call(self, interpret: bool) -> serving.Call:
        return serving.Call(self.query, self.key, self.value, self.masks, self.band, interpret)

    def _finished(self, x: jax.Array) -> jax.Array:
        x = x if self.factor is None else x * self.factor.astype(jnp.result_type(x, jnp.float32))
        return x.astype(self.query.dtype).reshape(*self.sizes.batch, *x.shape[1:])


@functools.cache
def _fused(back_end: BackEnd) -> Fused:
    kernels = back_end.kernels(__package__)
    return Fused(
        "attention",
        lambda *operands, scale, **_: xla.attention(*operands, scale=scale),
        forward=kernels.forward,
        backward=kernels.backward,
        kept=kernels.kept,
        back_end=back_end,
        batch=one_at_a_time,
    )
