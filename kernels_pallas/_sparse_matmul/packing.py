"""The packed layout, which is a stored format."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

FORMAT_VERSION = 1


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["values", "positions"],
    meta_fields=["inputs", "version"],
)
@dataclasses.dataclass(frozen=True)
class Packed24:
    """A 2:4 matrix `[inputs, outputs]`, as `pack_2_4` makes it. It is a pytree of two arrays.

    Each eight inputs of a column keep four values and one byte. With `p` the `j`th pair of bits in
    `positions[t, n]`, from the low end, `values[j, t, n]` is `matrix[8 t + 4 (j // 2) + p, n]`. A
    run's two positions ascend. Inputs beyond the last are zeros.

    Args:
        values: `[4, ceil(inputs / 8), outputs]`, in the matrix's dtype.
        positions: uint8, `[ceil(inputs / 8), outputs]`.
        inputs: The matrix's rows.
        version: Of this layout, which is the same on every machine.

    >>> packed = pack_2_4(jnp.array([[0.0], [5.0], [0.0], [7.0]]))
    >>> isinstance(packed, Packed24), packed.shape, f"{packed.positions.item():08b}"
    (True, (4, 1), '01001101')
    """

    values: jax.Array
    positions: jax.Array
    inputs: int
    version: int = FORMAT_VERSION

    @property
    def shape(self) -> tuple[int, int]:
        """That of the matrix."""
        return self.inputs, self.values.shape[-1]


def pack_2_4(weight: ArrayLike) -> Packed24:
    """A matrix in 53% of its bytes in float32, or 56% in 16 bits, for `sparse_matmul`.

    `weight` is `[inputs, outputs]`, of any size, with at most two nonzeros in each four inputs. Any
    other is refused, or under `jit` gets NaN in each run that has too many.

    >>> pack_2_4(jnp.array([[0.0], [5.0], [0.0], [7.0]])).values.ravel().tolist()
    [5.0, 7.0, 0.0, 0.0]
    """
    weight = jnp.asarray(weight)
    if weight.ndim != 2 or not jnp.issubdtype(weight.dtype, jnp.floating):
        raise ValueError(
            f"weight must be floats [inputs, outputs], got {weight.dtype} {weight.shape}."
        )
    values, positions, is_crowded = _packed(weight)
    if not isinstance(is_crowded, jax.core.Tracer) and (crowded := np.asarray(is_crowded)).any():
        run, output = np.unravel_index(crowded.argmax(), crowded.shape)
        raise ValueError(
            f"The weight is not 2:4 along its inputs: weight[{4 * run}:{4 * run + 4}, {output}] has"
            f" more than two nonzeros, as do {crowded.sum() - 1} other runs. Prune it first."
        )
    return Packed24(values, positions, len(weight))


def unpack_2_4(packed: Packed24) -> jax.Array:
    """The matrix that was packed, bit for bit, except that a -0.0 that was dropped becomes 0.0.

    >>> unpack_2_4(pack_2_4(jnp.array([[0.0], [5.0], [0.0], [7.0]]))).ravel().tolist()
    [0.0, 5.0, 0.0, 7.0]
    """
    check(packed)
    return unpacked(packed.values, packed.positions)[: packed.inputs]


def check(packed: Packed24) -> None:
    if not isinstance(packed, Packed24):
        raise TypeError(f"packed must come from pack_2_4, got a {type(packed).__name__}.")
    if packed.version != FORMAT_VERSION:
        raise ValueError(
            f"This matrix has format version {packed.version}, and this release reads"
            f" {FORMAT_VERSION}. Upgrade paddlejax."
        )
    values, positions = packed.values, packed.positions
    shape = 4, -(-packed.inputs // 8), packed.shape[1]
    if (values.shape, positions.shape, positions.dtype) != (shape, shape[1:], np.uint8):
        raise ValueError(
            f"A packed matrix of shape {packed.shape} has values {shape} and uint8 positions"
            f" {shape[1:]}; got {values.shape} and {positions.dtype} {positions.shape}."
        )


def is_2_4(weight: jax.Array) -> bool:
    return not _packed(weight)[2].any()


def _is_nonzero(x: jax.Array) -> jax.Array:
    """By its bits, since XLA compares subnormal numbers as zeros."""
    return (jax.lax.stop_gradient(x).view(f"uint{8 * x.dtype.itemsize}") << 1) != 0


@jax.jit
def _packed(weight: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    eights, outputs = -(-len(weight) // 8), weight.shape[1]
    padded = jnp.pad(weight, [(0, 8 * eights - len(weight)), (0, 0)])
    a, b, c, d = entries = jnp.unstack(padded.reshape(2 * eights, 4, outputs), axis=1)
    has = [_is_nonzero(x) for x in entries]
    # The first two places that leave room for the nonzeros after them.
    second = jnp.where(has[3], 3, jnp.where(has[2], 2, 1))
    first = jnp.where(has[0], 0, jnp.where(has[1] & (second > 1), 1, 2 * (has[2] & has[3])))
    is_crowded = jnp.stack(has).sum(0, jnp.int8) > 2
    kept = jnp.select([first == 0, first == 1], [a, b], c), jnp.select([has[3], has[2]], [d, c], b)
    values = jnp.where(is_crowded, jnp.nan, jnp.stack(kept)).reshape(2, eights, 2, outputs)
    low, high = jnp.unstack((first | second << 2).reshape(eights, 2, outputs), axis=1)
    values = values.transpose(2, 0, 1, 3).reshape(4, eights, outputs)
    return values, (low | high << 4).astype(jnp.uint8), is_crowded


def rows_of(values: Any, positions: jax.Array, place: int) -> jax.Array:
    """The matrix's rows `8 t + place`, from `values[j]` and the positions."""
    (half, p), zero = divmod(place, 4), jnp.zeros((), values[0].dtype)
    first, second = (((positions >> 2 * j) & 3) == p for j in (2 * half, 2 * half + 1))
    return jnp.where(first, values[2 * half], jnp.where(second, values[2 * half + 1], zero))


@jax.jit
def unpacked(values: jax.Array, positions: jax.Array) -> jax.Array:
    """With whole eights of inputs."""
    rows = jnp.stack([rows_of(values, positions, place) for place in range(8)], 1)
    return jax.lax.collapse(rows, 0, 2)
