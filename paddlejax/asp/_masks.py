"""Making and checking the mask of one weight."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from paddlejax._core.checks import check_choice, is_integer, widen
from paddlejax.asp._tiles import best_in_tiles, greedy_in_tiles

_TILE_ALGORITHMS = {"mask_2d_greedy": greedy_in_tiles, "mask_2d_best": best_in_tiles}
_MAX_TILE = 32
_MAX_PAIRWISE_RUN = 16  # A bit each in a uint16.


def check_pattern(n: int, m: int, mask_algo: str) -> None:
    check_choice("mask_algo", mask_algo, ("mask_1d", *_TILE_ALGORITHMS))
    if not (is_integer(n) and is_integer(m)):
        raise TypeError(
            f"n and m must be Python integers, got {n!r} and {m!r}. They fix shapes, so mark them"
            " static for jax.jit, and give optax.inject_hyperparams static_args=('n', 'm')."
        )
    if not 1 <= n <= m:
        raise ValueError(
            f"n is the number kept in each run of m, so 1 <= n <= m; got n={n}, m={m}."
        )
    if mask_algo != "mask_1d" and m > _MAX_TILE:
        raise ValueError(f"{mask_algo} takes m up to {_MAX_TILE}, got m={m}.")


def grouped_axes(
    shape: tuple[int, ...], mask_algo: str, input_axis: int, output_axis: int
) -> tuple[int, ...]:
    """The axes that an algorithm cuts into runs, counted from the front, the input axis last."""
    named = {} if mask_algo == "mask_1d" else {"output_axis": output_axis}
    named["input_axis"] = input_axis
    for name, axis in named.items():
        if not is_integer(axis) or not -len(shape) <= axis < len(shape):
            raise ValueError(f"{name}={axis!r} is not an axis of a weight of shape {shape}.")
    axes = tuple(axis % len(shape) for axis in named.values())
    if len(set(axes)) < len(axes):
        raise ValueError(
            f"{mask_algo} needs two axes, but input_axis={input_axis} and"
            f" output_axis={output_axis} are the same one for shape {shape}."
        )
    return axes


def create_mask(
    weight: ArrayLike,
    *,
    n: int = 2,
    m: int = 4,
    mask_algo: str = "mask_1d",
    input_axis: int = -2,
    output_axis: int = -1,
) -> jax.Array:
    """The boolean mask that keeps `n` weights of large magnitude in each run of `m`.

    This is magnitude pruning to n:m structured sparsity, as in Mishra et al. (2021), "Accelerating
    sparse deep neural networks". The 2-D algorithms make the transposable masks of Hubara et al.
    (2021), "Accelerated sparse neural training: a provable and efficient method to find N:M
    transposable masks". Each aims to

        maximise sum(abs(weight) * mask), with at most n kept in each run of m

    An axis that `m` does not divide is padded, and padding is pruned first: a short last run can
    stay dense.

    Args:
        weight: An array of any rank. The default axes suit `[..., in, out]`.
        n: How many weights each run keeps.
        m: The length of a run.
        mask_algo: `"mask_1d"` keeps the largest of each run along the input axis; of equals, the
            later. The other two keep at most `n` in each row and column of an `m x m` tile, so the
            transpose is sparse too: `"mask_2d_greedy"` largest first, which may keep too few, and
            `"mask_2d_best"` with the greatest total magnitude.
        input_axis: The axis that the layer sums over.
        output_axis: The tiles' second axis. `"mask_1d"` ignores it.

    Returns:
        Booleans with the shape of `weight`, true where it is kept.

    >>> create_mask(jnp.array([1.0, -4.0, 3.0, 2.0]), input_axis=-1).tolist()
    [False, True, True, False]
    """
    check_pattern(n, m, mask_algo)
    weight = jnp.asarray(weight)
    axes = grouped_axes(weight.shape, mask_algo, input_axis, output_axis)
    return _create_mask(jax.lax.stop_gradient(weight), n, m, mask_algo, axes)


def check_sparsity(
    weight: ArrayLike,
    *,
    n: int = 2,
    m: int = 4,
    mask_algo: str = "mask_1d",
    input_axis: int = -2,
    output_axis: int = -1,
) -> jax.Array:
    """Whether no run of `m` holds more than `n` nonzeros; along both axes for a 2-D algorithm.

    Args:
        weight: A weight or a mask, of any rank. NaN counts as nonzero.
        n: The most nonzeros that a run may hold.
        m: The length of a run. An axis that it does not divide ends in a shorter one.
        mask_algo: `"mask_1d"` checks the input axis, and either 2-D algorithm both axes.
        input_axis: The axis that the layer sums over.
        output_axis: The second axis to check. `"mask_1d"` ignores it.

    Returns:
        A boolean scalar array.

    >>> bool(check_sparsity(jnp.array([[0.0], [4.0], [3.0], [0.0]])))
    True
    """
    check_pattern(n, m, mask_algo)
    nonzero = jnp.asarray(weight) != 0
    axes = grouped_axes(nonzero.shape, mask_algo, input_axis, output_axis)
    return _check_sparsity(nonzero, n, m, axes)


def calculate_density(x: ArrayLike) -> jax.Array:
    """The share of entries that are not zero. NaN is not zero.

    >>> float(calculate_density(jnp.array([0.0, 1.0, 0.0, 0.0])))
    0.25
    """
    x = jnp.asarray(x)
    return jnp.count_nonzero(x) / float(x.size)


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _create_mask(
    weight: jax.Array, n: int, m: int, mask_algo: str, axes: tuple[int, ...]
) -> jax.Array:
    def create(weight: jax.Array) -> jax.Array:
        magnitude = jnp.abs(widen(weight))
        if mask_algo == "mask_1d":
            padded = _largest_in_runs(magnitude, n, m, axes[0])
        else:
            padded = _by_tiles(_TILE_ALGORITHMS[mask_algo], magnitude, n, m, axes)
        return padded[tuple(slice(size) for size in weight.shape)]

    if weight.size == 0 or n == m:
        return jnp.ones_like(weight, bool)
    return _across_shards(create, weight, jax.typeof(weight).sharding.spec)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _check_sparsity(nonzero: jax.Array, n: int, m: int, axes: tuple[int, ...]) -> jax.Array:
    def check(x: jax.Array) -> jax.Array:
        return jnp.array([(_runs(x, axis, m).sum(axis + 1) <= n).all() for axis in axes]).all()

    return _across_shards(check, nonzero, PartitionSpec())


def _across_shards(fn: Callable[..., jax.Array], x: jax.Array, spec: PartitionSpec) -> jax.Array:
    """`fn(x)`, sharded by `spec`. A run may straddle shards, which explicit sharding refuses."""
    mesh = jax.typeof(x).sharding.mesh
    if not mesh.explicit_axes:
        return fn(x)
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.auto_axes(fn, axes=mesh.explicit_axes, out_sharding=spec)(x)


def _runs(x: jax.Array, axis: int, m: int, fill: int = 0) -> jax.Array:
    """Pad `axis` and split it into `(runs, m)`."""
    padding = [(0, -size % m if i == axis else 0) for i, size in enumerate(x.shape)]
    x = jnp.pad(x, padding, constant_values=fill)
    return x.reshape(*x.shape[:axis], x.shape[axis] // m, m, *x.shape[axis + 1 :])


def _largest_in_runs(magnitude: jax.Array, n: int, m: int, axis: int) -> jax.Array:
    """The top `n` of each run along the padded `axis`. Of equals, the later wins, as in Paddle."""
    # A magnitude's bits sort as it does, with NaN on top rather than unordered.
    keys = _runs(magnitude.view(f"int{8 * magnitude.dtype.itemsize}"), axis, m, fill=-1)
    within = axis + 1
    if m <= _MAX_PAIRWISE_RUN:
        keep = _by_counting(keys, n, within)
    else:
        keep = keys.argsort(within, stable=True).argsort(within) >= m - n
    return jax.lax.collapse(keep, axis, within + 1)


def _by_counting(keys: jax.Array, n: int, within: int) -> jax.Array:
    """Top `n` by counting comparisons, which unlike a sort is elementwise.

        keep[i] = count(keys[:i] > keys[i]) + count(keys[i + 1:] >= keys[i]) < n

    The runs lie along the axis `within`.
    """
    entries = jnp.unstack(keys, axis=within)
    packed = jnp.zeros_like(entries[0], jnp.uint16)
    for i, entry in enumerate(entries):
        earlier = [rival > entry for rival in entries[:i]]
        beaten_by = sum(earlier + [rival >= entry for rival in entries[i + 1 :]])
        packed |= jnp.uint16(beaten_by < n) << i
    # The barrier keeps XLA from ranking a run anew for each of its entries.
    packed = jnp.expand_dims(jax.lax.optimization_barrier(packed), within)
    return (packed >> jax.lax.broadcasted_iota(jnp.uint16, keys.shape, within)) & 1 == 1


def _by_tiles(
    choose: Callable[[jax.Array, int], jax.Array],
    magnitude: jax.Array,
    n: int,
    m: int,
    axes: tuple[int, ...],
) -> jax.Array:
    """Apply `choose` to tiles laid out as `[output, input, tile]`, which vectorises over tiles."""
    blocks = _runs(_runs(jnp.moveaxis(magnitude, axes, (0, 1)), 1, m), 0, m)
    tiles = jnp.moveaxis(blocks, (1, 3), (0, 1))
    keep = choose(tiles.reshape(m, m, -1), n).reshape(tiles.shape)
    rows, _, columns, _, *others = blocks.shape
    keep = jnp.moveaxis(keep, (0, 1), (1, 3)).reshape(rows * m, columns * m, *others)
    return jnp.moveaxis(keep, (0, 1), axes)
