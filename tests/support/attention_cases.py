"""Seeded random calls of `attention`, and their answers from dense float64 matrices in NumPy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from kernels_pallas import attention

FEATURES = (
    *("bias", "attend", "padding", "causal", "window", "offset"),
    *("lengths", "segments", "hidden_rows", "dropout"),
)


class Case(NamedTuple):
    """`arrays` have gradients, `traced` options are arguments under `jit`, and `fixed` are not."""

    arrays: dict
    traced: dict
    fixed: dict
    cotangent: np.ndarray

    def passes(self, **options):
        """A function of `arrays, traced` that gives the output and the gradients."""

        def both(arrays, traced):
            out, pull_back = jax.vjp(
                lambda arrays: attention(**arrays, **traced, **self.fixed, **options), arrays
            )
            return {"out": out, **pull_back(self.cotangent.astype(out.dtype))[0]}

        return both

    def run(self, jit=jax.jit, **options):
        return jax.device_get(jit(self.passes(**options))(self.arrays, self.traced))

    def visible(self):
        batch, queries, heads, _ = self.arrays["query"].shape
        options = {**self.arrays, **self.traced, **self.fixed}
        masks = {name: options[name] for name in visible.__kwdefaults__ if name in options}
        return visible((batch, heads, queries, self.arrays["key"].shape[1]), **masks)

    def expected(self):
        answers = reference(self.cotangent, **self.arrays, **self.traced, **self.fixed)
        return {name: answers[name] for name in ("out", *self.arrays)}


def random_case(seed, queries, keys, *, features=FEATURES, widths=(40,), dtype="float32", most=3):
    """With up to `most` examples and key heads, and each of `features` about one time in three."""
    random = np.random.default_rng(seed)

    def pick(*values):
        return values[random.integers(len(values))]

    batch, key_heads = random.integers(1, most + 1, 2)
    heads, width = key_heads * pick(*range(1, most + 1)), pick(*widths)
    chosen = {name for name in features if random.random() < 0.3}
    sizes = batch, queries, keys, heads, key_heads, width, pick(width, width, *widths)
    while True:
        case = case_of(sizes, chosen | {features[seed % len(features)]}, random, dtype)
        if case.visible().mean() > 0.02:
            return case


def case_of(sizes, features, random=0, dtype="float32"):
    batch, queries, keys, heads, key_heads, width, value_width = sizes
    random = np.random.default_rng(random)

    def pick(*values):
        return values[random.integers(len(values))]

    def normal(*shape):
        return random.standard_normal(shape, np.float32).astype(jnp.dtype(dtype))

    def some_shape():
        return [pick(size, size, 1) for size in (batch, heads, queries, keys)][pick(0, 0, 2) :]

    def runs(length):
        return np.sort(random.integers(0, 4, (batch, length)), 1) * 3 % 4 - 1

    arrays = {
        "query": normal(batch, queries, heads, width),
        "key": normal(batch, keys, key_heads, width),
        "value": normal(batch, keys, key_heads, value_width),
    }
    traced, fixed = {}, {"is_causal": "causal" in features, "scale": pick(None, 0.1)}
    if "bias" in features:
        bias = normal(*some_shape())
        arrays["mask"] = np.where(bias > -1, bias, -np.inf).astype(bias.dtype)
    elif "attend" in features:
        shape = some_shape()
        traced["mask"] = (normal(*shape) > -1) & np.tri(*shape[-2:], shape[-1] // 3, bool)
    elif "padding" in features:
        traced["mask"] = (runs(keys) > -1)[:, None, None]
    if "window" in features:
        fixed["window"] = pick(None, *random.integers(keys, size=3).tolist()), pick(None, 0, 9)
    if "offset" in features:
        traced["query_offset"] = random.integers(-queries // 2, keys, pick((), batch))
    if "top_left" in features:
        fixed["query_offset"] = 0
    if "lengths" in features:
        traced["key_lengths"] = random.integers(-keys // 4, keys * 5 // 4 + 1, batch).clip(0, keys)
    if "segments" in features:
        scattered = random.integers(0, 2, (batch, keys))
        traced["segment_ids"] = runs(queries), pick(runs(keys), runs(keys), scattered)
    if "hidden_rows" in features:
        count = pick(1, 2, 2, 4)
        shape = batch, pick(1, key_heads, heads), -(-keys // 24), count
        rows = np.sort(random.integers(0, queries + 1, shape)).repeat(24, 2)[:, :, :keys]
        traced["hidden_rows"] = rows[..., ::-1] if count == 2 and not fixed["is_causal"] else rows
    if "dropout" in features:
        fixed["dropout"], traced["dropout_key"] = 0.3, np.array([7, keys], np.uint32)
    return Case(arrays, traced, fixed, normal(batch, queries, heads, value_width))


def visible(
    shape,
    *,
    mask=None,
    is_causal=False,
    key_lengths=None,
    segment_ids=None,
    query_offset=None,
    hidden_rows=None,
    window=None,
):
    _, heads, queries, keys = shape
    seen = np.ones(shape, bool)
    row, column = np.arange(queries)[:, None], np.arange(keys)
    place = row + np.reshape(
        keys - queries if query_offset is None else query_offset, (-1, 1, 1, 1)
    )
    left, right = window or (None, None)
    if mask is not None:
        seen &= mask if mask.dtype == bool else mask != -np.inf
    if is_causal:
        seen &= column <= place
    if left is not None:
        seen &= column >= place - left
    if right is not None:
        seen &= column <= place + right
    if key_lengths is not None:
        seen &= column < key_lengths[:, None, None, None]
    if segment_ids is not None:
        seen &= segment_ids[0][:, None, :, None] == segment_ids[1][:, None, None]
    if hidden_rows is not None:
        for example, head, key in np.ndindex(len(seen), heads, keys):
            a, *rest = hidden_rows[example, head * hidden_rows.shape[1] // heads, key]
            rows = seen[example, head, :, key]
            if len(rest) == 1 and not is_causal:
                rows[a:] = rows[: rest[0]] = False
            elif len(rest) == 3:
                rows[a : rest[0]] = rows[rest[1] : rest[2]] = False
            else:
                rows[a : rest[0] if rest else None] = False
    return seen


def kept_by_dropout(shape, rate, key):
    """Every back end must drop these, so that a run can move from one to another."""
    seeds = np.asarray(jax.random.bits(key, (*shape[:3], 1), np.uint32))
    x = seeds + np.arange(shape[3], dtype=np.uint32) * np.uint32(0x9E3779B9)
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x >> 8 >= round(float(np.float32(rate)) * 2**24)


def reference(cotangent, query, key, value, *, scale=None, dropout=0.0, dropout_key=None, **masks):
    """The output, and the gradients by name."""
    group, scale = query.shape[2] // key.shape[2], scale or query.shape[3] ** -0.5
    q, k, v, g = (np.swapaxes(np.float64(x), 1, 2) for x in (query, key, value, cotangent))
    k, v = k.repeat(group, 1), v.repeat(group, 1)
    scores, bias = scale * q @ k.mT, masks.get("mask")
    seen = visible(scores.shape, **masks)
    has_bias = bias is not None and bias.dtype != bool
    scores = np.where(seen, scores + np.float64(bias if has_bias else 0), -np.inf)
    p = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    p /= np.maximum(p.sum(-1, keepdims=True), 1)
    kept = kept_by_dropout(p.shape, dropout, dropout_key) / (1 - dropout) if dropout else 1
    d_p = kept * (g @ v.mT)
    d_scores = p * (d_p - (p * d_p).sum(-1, keepdims=True))

    def of_groups(x):
        return x.reshape(len(x), -1, group, *x.shape[2:]).sum(2)

    answers = {
        "out": (p * kept) @ v,
        "query": scale * d_scores @ k,
        "key": of_groups(scale * d_scores.mT @ q),
        "value": of_groups((p * kept).mT @ g),
    }
    answers = {name: np.swapaxes(x, 1, 2) for name, x in answers.items()}
    if has_bias:
        sizes = (1,) * (4 - bias.ndim) + bias.shape
        shared = tuple(axis for axis, size in enumerate(sizes) if size == 1)
        answers["mask"] = d_scores.sum(shared).reshape(bias.shape)
    return answers


def errors(found, expected):
    """Each array's largest, relative to its largest value or to 1."""
    return {
        name: np.abs(np.float64(found[name]) - exact).max() / np.abs(exact).max(initial=1)
        for name, exact in expected.items()
    }
