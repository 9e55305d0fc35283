"""The two passes over the classes. Each makes a chunk of logits, uses it and drops it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from kernels_pallas._cross_entropy import fused, terms
from kernels_pallas._rows import running, shards
from kernels_pallas._runtime import sharding

_Pair = tuple[jax.Array, jax.Array]


class Projection(NamedTuple):
    weight: jax.Array
    bias: jax.Array | None


class Chunks(NamedTuple):
    """`size` classes at a time, through a back end's `kernels`, or through XLA if None."""

    size: int
    smooth: bool
    kernels: fused.Passes | None

    def loss_terms(
        self, x: jax.Array, projection: Projection, targets: jax.Array
    ) -> tuple[_Pair, terms.RowSums]:
        def add(start: Any, chunk: Projection, carry: Any) -> Any:
            sums, picked = carry
            logits, local = logits_of(x, chunk), targets - start
            picked = jnp.where(local >= 0, terms.target_logits(logits, local), picked)
            return _joined(sums, self._row_sums(logits, zeros)), picked

        zeros = jnp.zeros_like(targets, _working_dtype(x))
        empty = terms.RowSums(zeros + running.LOWEST, zeros, zeros)
        sums, picked = self._fold(add, projection, (empty, zeros))
        classes = projection.weight.shape[1]
        loss, mean = terms.from_sums(sums, picked, targets, classes)
        spread = jnp.where(targets < 0, 0, mean - picked) if self.smooth else zeros
        return (loss, spread), sums

    def gradients(
        self,
        x: jax.Array,
        projection: Projection,
        targets: jax.Array,
        sums: terms.RowSums,
        cotangents: _Pair,
    ) -> tuple[jax.Array, Projection]:
        if x.ndim > 2 and sharding.on_one_device(x):  # Several contracted axes cost two copies.
            per_row = jax.tree.map(jnp.ravel, (targets, sums, cotangents))
            of_x, of_projection = self.gradients(lax.collapse(x, 0, -1), projection, *per_row)
            return of_x.reshape(x.shape), of_projection
        rows = terms.row_gradient(sums, cotangents, projection.weight.shape[1])
        x = jnp.where(targets[..., None] < 0, 0, x)  # An ignored row may hold NaN.
        leading = tuple(range(targets.ndim))
        # float16 would flush most of a mean loss's gradient to zero.
        operand_dtype = jnp.float32 if x.dtype == jnp.float16 else x.dtype
        placement = shards.explicit(projection.weight)
        dot = functools.partial(lax.dot_general, preferred_element_type=_working_dtype(x))

        def add(start: Any, chunk: Projection, carry: Any) -> Any:
            of_x, of_projection = carry
            logits = logits_of(x, chunk)
            earlier = (targets >= 0) & (targets < start)  # Below zero they would count as ignored.
            local = jnp.where(earlier, logits.shape[-1], targets - start)
            of_logits = self._gradient(logits, local, rows)
            operand = of_logits.astype(operand_dtype)
            of_x += dot(operand, chunk.weight, (((x.ndim - 1,), (1,)), ((), ())))
            of_weight = dot(x, operand, ((leading, leading), ((), ())), out_sharding=placement)
            of_chunk = Projection(of_weight, None if chunk.bias is None else of_logits.sum(leading))
            return of_x, jax.tree.map(functools.partial(_put, start), of_projection, of_chunk)

        zeros = jnp.zeros_like(x, _working_dtype(x)), jax.tree.map(jnp.zeros_like, projection)
        of_x, of_projection = self._fold(add, projection, zeros)
        return of_x.astype(x.dtype), of_projection

    def _fold(self, add: Callable[..., Any], projection: Projection, carry: Any) -> Any:
        def add_chunk(start: Any, size: int, carry: Any) -> Any:
            # Without the barrier, XLA on a CPU widens all of a 16-bit weight before the loop.
            whole, start = lax.optimization_barrier((projection, start))
            chunk = jax.tree.map(lambda a: lax.dynamic_slice_in_dim(a, start, size, -1), whole)
            return add(start, chunk, carry)

        count, rest = divmod(projection.weight.shape[1], self.size)
        starts = jnp.arange(count + 1, dtype=jnp.int32) * self.size
        carry, _ = lax.scan(lambda c, i: (add_chunk(i, self.size, c), None), carry, starts[:-1])
        return add_chunk(starts[-1], rest, carry) if rest else carry

    def _row_sums(self, logits: jax.Array, zeros: jax.Array) -> terms.RowSums:
        if self.kernels:
            return self.kernels.row_sums(logits, zeros)
        maximum = jnp.maximum(lax.stop_gradient(logits.max(-1)), running.LOWEST)
        sum_exp = jnp.exp(logits - maximum[..., None]).sum(-1)
        return terms.RowSums(maximum, sum_exp, logits.sum(-1) if self.smooth else zeros)

    def _gradient(self, logits: jax.Array, targets: jax.Array, rows: Any) -> jax.Array:
        if self.kernels:
            return self.kernels.gradient(logits, targets, rows)
        per_row = jax.tree.map(lambda values: values[..., None], (targets, rows))
        return terms.gradient(logits, *per_row)


def _working_dtype(x: jax.Array) -> Any:
    return jnp.promote_types(x.dtype, jnp.float32)


def logits_of(x: jax.Array, chunk: Projection) -> jax.Array:
    logits = jnp.matmul(x, chunk.weight, preferred_element_type=_working_dtype(x))
    return logits if chunk.bias is None else logits + chunk.bias.astype(logits.dtype)


def _joined(a: terms.RowSums, b: terms.RowSums) -> terms.RowSums:
    maximum = jnp.maximum(a.maximum, b.maximum)
    sum_exp = a.sum_exp * jnp.exp(a.maximum - maximum) + b.sum_exp * jnp.exp(b.maximum - maximum)
    return terms.RowSums(maximum, sum_exp, a.sum_offset + b.sum_offset)


def _put(start: Any, whole: jax.Array, chunk: jax.Array) -> jax.Array:
    return lax.dynamic_update_slice_in_dim(whole, chunk.astype(whole.dtype), start, -1)
