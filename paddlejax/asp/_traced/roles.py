"""What a traced program does with each weight."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

from paddlejax._core.checks import listing
from paddlejax._core.paths import PyTree, leaves_by_path, with_leaves
from paddlejax._core.ties import tied_like, ties
from paddlejax.asp._traced.products import Product
from paddlejax.asp._traced.views import View
from paddlejax.asp._traced.walk import Steps, Walk

Axes: TypeAlias = tuple[int, int] | None


def find_axes(apply: Callable[[Any, Any], Any], params: PyTree, batch: Any) -> dict[str, Axes]:
    """Each weight's axes, read from the matmuls and convolutions that a call traces to.

    Nothing is run. A weight is followed through transposes, reshapes, slices, casts and scalar
    factors, into `jit`, `checkpoint`, loops, branches and our own kernels. Where several axes are
    summed over, the input axis is the one that the sum steps along first.

    Args:
        apply: `apply(params, batch)` is the model's forward pass.
        params: Any pytree of parameters, or an NNX or Equinox model. Shapes will do for arrays.
        batch: A pytree of arrays or shapes.

    Returns:
        For `axes=`: by dotted path, the `(input_axis, output_axis)` of each float leaf that has at
        least two axes. It is None for one that enters no product, such as an embedding. It is also
        None, with a warning, for one that has another role too, such as a tied embedding.

    >>> params = {"table": jnp.ones((9, 4)), "head": jnp.ones((2, 4))}
    >>> find_axes(lambda p, ids: p["table"][ids] @ p["head"].T, params, jnp.arange(3))
    {'head': (-1, -2), 'table': None}
    """
    roles = Roles(Program(apply, params), batch)
    roles.warn(set(roles.axes), stacklevel=3)
    return roles.axes


class Program:
    """`apply` as a function of the arrays in `params`. A tied weight goes by its first name."""

    def __init__(self, apply: Callable[[Any, Any], Any], params: PyTree) -> None:
        leaves = {path: x for path, x in leaves_by_path(params).items() if hasattr(x, "dtype")}
        self.names = {path: path for path in leaves}
        self.names |= {path: paths[0] for paths in ties(params) for path in paths}
        self.arrays = {path: leaves[path] for path in self.names.values()}
        self.weights = [
            path
            for path, x in self.arrays.items()
            if x.ndim >= 2 and x.size and jnp.issubdtype(x.dtype, jnp.floating)
        ]

        def call(arrays: list[jax.Array], batch: Any) -> Any:
            by_path = dict(zip(self.arrays, arrays, strict=True))
            copy = with_leaves(params, {path: by_path[first] for path, first in self.names.items()})
            return [
                x
                for x in jax.tree.leaves(apply(tied_like(copy, params), batch))
                if hasattr(x, "dtype")
            ]

        self._call = jax.jit(call)

    def steps(self, walk: Walk, batch: Any, followed: Any, *, runs: bool) -> Steps:
        """The walk through one call, which follows the weights at these paths."""
        program = self._call.trace([*self.arrays.values()], batch).jaxpr
        operands = [
            View.of(path, x.shape) if path in followed else jnp.asarray(x) if runs else None
            for path, x in self.arrays.items()
        ]
        operands += [jnp.asarray(x) if runs else None for x in jax.tree.leaves(batch)]
        return walk.through(program, operands, frozenset())


class Roles:
    """Of each weight: its `axes`, any `doubt` about them, and whether a part of it is `reused`."""

    def __init__(self, program: Program, batch: Any) -> None:
        found: defaultdict[str, set[Axes]] = defaultdict(set)
        others: defaultdict[str, set[str]] = defaultdict(set)
        counts: Counter[Any] = Counter()
        for use in program.steps(Walk(None), batch, {*program.weights}, runs=False):
            for path in use.paths if use.products is None else ():
                others[path].add(use.operation)
                if use.operation in ("dot_general", "conv_general_dilated"):
                    found[path].add(None)
            for product in use.products or ():
                found[product.path].add(_axes(product, program))
                counts[product.key] += 1 + use.may_repeat
        self.reused = {key[0] for key, count in counts.items() if count > 1}
        self.doubts = {}
        for path, axes in found.items():
            if None in axes:
                self.doubts[path] = "no one axis of it is summed against data"
            elif len({pair and pair[0] for pair in axes}) > 1:
                self.doubts[path] = "it is summed over different axes"
            elif others[path]:
                self.doubts[path] = f"it also enters {listing(sorted(others[path]))}"
        sound = {path: min(filter(None, found[path])) for path in found.keys() - self.doubts.keys()}
        self.axes: dict[str, Axes] = {
            path: sound.get(first)
            for path, first in program.names.items()
            if first in program.weights
        }

    def warn(self, paths: set[str], stacklevel: int) -> None:
        if doubts := [f"{path} ({why})" for path, why in self.doubts.items() if path in paths]:
            warnings.warn(
                f"Left dense, for want of one clear role: {listing(doubts, 20)}.",
                stacklevel=stacklevel,
            )


def _axes(product: Product, program: Program) -> Axes:
    return product.axes(program.arrays[product.path].shape)
