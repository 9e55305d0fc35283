"""Running a model on some batches side by side, and pruning each matrix when they all reach it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax._core.checks import working_dtype
from paddlejax.asp import _reconstruction as reconstruction
from paddlejax.asp._reconstruction import Statistics
from paddlejax.asp._traced.products import Product
from paddlejax.asp._traced.roles import Program
from paddlejax.asp._traced.views import View
from paddlejax.asp._traced.walk import Use, Walk

_MOST_WAITING_BYTES = 2**28  # Of statistics that a pass holds to its end.


class Weights:
    """Flat arrays on the host, which give any view of themselves."""

    def __init__(self, flat: dict[str, np.ndarray]) -> None:
        self.flat = flat
        self._last: dict[Any, jax.Array] = {}

    def values(self, view: View) -> jax.Array:
        key = view.path, view.base, view.scale, *(steps.tobytes() for steps in view.steps)
        if key not in self._last:  # Each batch asks for the same in turn.
            found = self.flat[view.path][view.base + view.offsets(range(len(view.steps)))]
            self._last = {key: jnp.asarray(found.reshape([*map(len, view.steps)])) * view.scale}
        return self._last[key]

    def put(self, path: str, places: np.ndarray, values: np.ndarray) -> None:
        self.flat[path][places], self._last = values, {}


class _Matrix:
    """A product's weights, with their rows in whole runs of `m`, and its inputs' statistics."""

    def __init__(self, product: Product, leaf: np.ndarray, axis: int, m: int) -> None:
        self.path = product.path
        self.places = product.base + product.rows[:, None] + product.columns
        along = np.unravel_index(product.base + product.rows, leaf.shape)[axis]
        run = product.rows - along % m * (leaf.strides[axis] // leaf.itemsize)
        runs, order = np.unique(run, return_inverse=True)
        self.slots, self.size = order * m + along % m, len(runs) * m
        self.weight = self._in_runs(jnp.asarray(leaf.ravel()[self.places].T, working_dtype(leaf))).T
        self.sums = Statistics.empty(self.weight)

    def add(self, product: Product, dense: Product | None, is_real: Any) -> None:
        def samples(product: Product) -> jax.Array:
            x = product.inputs().astype(self.weight.dtype)
            tokens = tuple(size for size in x.shape[:-1] if size > 1)
            if is_real is not None and tokens in (is_real.squeeze().shape, (is_real.size,)):
                x = jnp.where(is_real.reshape(*x.shape[:-1], 1), x, 0)
            return self._in_runs(x.reshape(-1, x.shape[-1]))

        x = samples(product)
        self.sums = reconstruction.added(self.sums, self.weight, x, dense and samples(dense))

    def _in_runs(self, x: jax.Array) -> jax.Array:
        if np.array_equal(self.slots, np.arange(self.size)):
            return x
        return jnp.zeros((len(x), self.size), x.dtype).at[:, self.slots].set(x)


class Calibration(NamedTuple):
    program: Program
    axes: dict[str, int]  # The input axis of each weight to prune.
    reused: set[str]
    solve: Callable[[str, jax.Array, Statistics], jax.Array]
    m: int
    follows_dense: bool  # Whether `solve` wants to know what the inputs were before any pruning.

    def run(
        self, batches: Sequence[Any], real: Sequence[Any], report: Callable[[str, int], None]
    ) -> dict[str, np.ndarray]:
        """The weights after `solve`. `report(path, count)` is told of each matrix's entries."""
        leaves = {path: np.ascontiguousarray(self.program.arrays[path]) for path in self.axes}
        dense = Weights({path: leaf.ravel() for path, leaf in leaves.items()})
        pruned, done = Weights({path: leaf.flatten() for path, leaf in leaves.items()}), set[Any]()
        left = {path: leaf.size for path, leaf in leaves.items()}

        def finish(key: Any, matrix: _Matrix) -> None:
            if not all(jnp.isfinite(x).all() for x in (matrix.weight, *matrix.sums)):
                raise ValueError(
                    f"{matrix.path} or its inputs are not finite. If padding makes them so, say"
                    " where it is with is_real=."
                )
            solved = np.asarray(self.solve(matrix.path, matrix.weight, matrix.sums))[matrix.slots]
            pruned.put(matrix.path, matrix.places, solved.astype(leaves[matrix.path].dtype))
            done.add(key)
            left[matrix.path] -= solved.size
            report(matrix.path, solved.size)

        # A weight that is reused waits for the end of a pass. Those that do not fit take another.
        needs_pass = True
        while needs_pass:
            matrices: dict[Any, _Matrix] = {}
            needs_pass = False
            for arrivals in self._in_step(batches, pruned, dense):
                for batch, product, unpruned in arrivals:
                    path, key = product.path, product.key
                    if key in done:
                        continue
                    if key not in matrices:
                        held = sum(x.sums.gram.nbytes for x in matrices.values())
                        if path in self.reused and held > _MOST_WAITING_BYTES:
                            needs_pass = True
                            continue
                        matrices[key] = _Matrix(product, leaves[path], self.axes[path], self.m)
                    matrices[key].add(product, unpruned, real[batch])
                for key in [key for key in matrices if key[0] not in self.reused]:
                    finish(key, matrices.pop(key))
                if max(left.values()) <= 0 and not matrices:
                    break
            for key in list(matrices):
                finish(key, matrices.pop(key))
        return {path: pruned.flat[path].reshape(leaf.shape) for path, leaf in leaves.items()}

    def _in_step(
        self, batches: Sequence[Any], pruned: Weights, dense: Weights
    ) -> Iterator[list[tuple[int, Product, Product | None]]]:
        """Each batch's arrival at the next product, with the dense model's if it is there too."""
        streams = [pruned, dense] if self.follows_dense else [pruned]
        walks = [
            self._uses(self.program.steps(Walk(weights.values), batch, self.axes, runs=True))
            for weights in streams
            for batch in batches
        ]
        at: list[Any] = [next(walk, None) for walk in walks]
        count = len(batches)
        while any(at[:count]):
            # Batches part ways only among reused weights, so those go first.
            waiting = [products for products in at if products]
            first = next((x for x in waiting if x[0].path in self.reused), waiting[0])[0].key
            here = [i for i, products in enumerate(at) if products and products[0].key == first]
            yield [
                (i, product, at[i + count][j] if i + count in here else None)
                for i in here
                if i < count
                for j, product in enumerate(at[i] or ())
            ]
            for i in here:
                at[i] = next(walks[i], None)

    def _uses(self, steps: Iterator[Use]) -> Iterator[list[Product]]:
        for use in steps:
            if products := [*filter(self._is_along_input_axis, use.products or ())]:
                yield products

    def _is_along_input_axis(self, product: Product) -> bool:
        shape = self.program.arrays[product.path].shape
        along = np.unravel_index(product.base + product.rows, shape)[self.axes[product.path]]
        return bool(np.ptp(along))
