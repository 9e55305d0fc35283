"""Generating tokens in one compiled loop."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from paddlejax._core.checks import check_count, check_number, concrete, widen

# Lengths are rounded up to multiples of these, so that similar calls share a program.
_PROMPT_UNIT, _ROOM_UNIT = 16, 128


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["temperature", "top_p", "key"],
    meta_fields=["top_k"],
)
@dataclasses.dataclass(frozen=True)
class Sampling:
    """How a token is chosen. With no key, it is the likeliest."""

    temperature: Any = None
    top_k: int | None = None
    top_p: Any = None
    key: jax.Array | None = None

    @classmethod
    def of(
        cls, temperature: ArrayLike | None, top_k: int | None, top_p: ArrayLike | None, key: Any
    ) -> Self:
        if top_k is not None:
            check_count("top_k", top_k)
        top_p = None if top_p is None else check_number("top_p", top_p, 0, 1)
        if temperature is None:
            temperature = float(any(given is not None for given in (top_k, top_p, key)))
        temperature = check_number("temperature", temperature, 0)
        if concrete(temperature) == 0:
            return cls()
        if key is None:
            raise ValueError(
                "Drawing tokens needs key=, a jax.random key. For the likeliest ones, leave out"
                " temperature, top_k and top_p."
            )
        return cls(temperature, top_k, top_p, key)

    def choose(self, logits: jax.Array, step: Any) -> jax.Array:
        """A token for each row of `logits`, or -1 if they are not finite."""
        logits = widen(logits)
        best, chosen = logits.max(-1, keepdims=True), logits.argmax(-1)
        is_sound = jnp.isfinite(best[:, 0])
        if self.key is not None:
            key = jax.random.fold_in(self.key, step)
            drawn = self._draw(key, jnp.exp((logits - best) / self.temperature))
            chosen = jnp.where(self.temperature == 0, chosen, drawn)
            is_sound &= ~jnp.isnan(self.temperature + (0 if self.top_p is None else self.top_p))
        return jnp.where(is_sound, chosen, -1).astype(jnp.int32)

    def _draw(self, key: jax.Array, weights: jax.Array) -> jax.Array:
        """By inversion, with one uniform draw a row."""
        tokens = None
        if self.top_k is not None:
            weights, tokens = lax.top_k(weights, min(self.top_k, weights.shape[1]))
        if self.top_p is not None:
            weights = jnp.where(weights >= _least_in_nucleus(weights, self.top_p), weights, 0)
        totals = jnp.cumsum(weights, 1)
        level = (1 - jax.random.uniform(key, (len(weights), 1))) * totals[:, -1:]
        # A parallel cumsum is not exactly monotonic, so it could rise at a weight of 0.
        level = jnp.minimum(level, jnp.where(weights > 0, totals, 0).max(1, keepdims=True))
        places = ((totals >= level) & (weights > 0)).argmax(1, keepdims=True)
        return (places if tokens is None else jnp.take_along_axis(tokens, places, 1))[:, 0]


def _least_in_nucleus(weights: jax.Array, share: Any) -> jax.Array:
    """The greatest bound, up to 1, that leaves this share of each row's weight at or above it.

    It is found a bit at a time, since floats from 0 order as their bits do, and a sort is slower.
    """
    wanted, weights = share * weights.sum(1, keepdims=True), weights.astype(jnp.float32)

    def refine(i: Any, bound: jax.Array) -> jax.Array:
        raised = bound | jnp.int32(1 << 29) >> i
        is_above = weights >= jnp.minimum(raised.view(jnp.float32), 1)
        leaves_enough = jnp.where(is_above, weights, 0).sum(1, keepdims=True) >= wanted
        return jnp.where(leaves_enough, raised, bound)

    bits = lax.fori_loop(jnp.int32(0), jnp.int32(30), refine, jnp.zeros_like(wanted, jnp.int32))
    return jnp.minimum(bits.view(jnp.float32), 1)


def continuation(
    model: Any,
    ids: jax.Array,
    is_real: jax.Array,
    count: int,
    sampling: Sampling,
    *,
    ends: tuple[int, ...],
    pad: int,
) -> jax.Array:
    """The `count` tokens that follow each prompt."""
    if count == 0 or len(ids) == 0:
        return jnp.zeros((len(ids), count), jnp.int32)
    widths = (0, 0), (-ids.shape[1] % _PROMPT_UNIT, 0)
    prompts = jnp.pad(ids, widths), jnp.pad(is_real, widths)
    room = count + -count % _ROOM_UNIT
    return _loop(model, *prompts, count, sampling, ends=ends, pad=pad, room=room)[:, :count]


class _State(NamedTuple):
    tokens: jax.Array
    step: jax.Array
    has_ended: jax.Array
    cache: Any


@functools.partial(jax.jit, static_argnames=("ends", "pad", "room"))
def _loop(
    model: Any,
    ids: Any,
    is_real: Any,
    count: Any,
    sampling: Sampling,
    *,
    ends: Any,
    pad: int,
    room: int,
) -> jax.Array:
    model.eval()  # Under jit this is a copy.
    # With all padding on the left, every row writes its next token at the same place in the cache.
    order = jnp.argsort(is_real, 1)
    ids, is_real = (jnp.take_along_axis(x, order, 1) for x in (ids, is_real))
    mask = jnp.pad(is_real, [(0, 0), (0, room)], constant_values=True)

    def advance(state: _State, ids: jax.Array) -> _State:
        states, cache = model._states(ids, mask, None, None, state.cache)
        chosen = sampling.choose(model._logits(states[:, -1]), state.step)
        chosen = jnp.where(state.has_ended, pad, chosen)
        has_ended = state.has_ended | (chosen[:, None] == jnp.array(ends, jnp.int32)).any(1)
        return _State(state.tokens.at[:, state.step].set(chosen), state.step + 1, has_ended, cache)

    start = _State(
        jnp.full((len(ids), room), pad, jnp.int32),
        jnp.int32(0),
        jnp.zeros(len(ids), bool),
        model.gen_cache(*mask.shape),
    )
    return lax.while_loop(
        lambda state: (state.step < count) & ~state.has_ended.all(),
        lambda state: advance(state, state.tokens[:, state.step - 1, None]),
        advance(start, ids),
    ).tokens
