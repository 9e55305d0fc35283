"""Pruning a model so that its outputs on some data change as little as they can."""

import functools
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from paddlejax._core.checks import check_choice
from paddlejax._core.globs import Selector, check_selector, select
from paddlejax._core.paths import PyTree, with_leaves
from paddlejax._core.ties import tied_like
from paddlejax.asp._axes import as_globs, prunable_axes
from paddlejax.asp._calibration import Calibration
from paddlejax.asp._masks import check_pattern, create_mask
from paddlejax.asp._reconstruction import METHODS
from paddlejax.asp._traced.roles import Program, Roles

_QUIET_SECONDS = 10


def prune_with_data(
    apply: Callable[[Any, Any], Any],
    params: PyTree,
    batches: Iterable[Any],
    *,
    n: int = 2,
    m: int = 4,
    method: str = "admm",
    exclude: str | Iterable[str] = (),
    axes: Selector = None,
    is_real: Callable[[Any], Any] | None = None,
    progress: bool = True,
) -> tuple[PyTree, dict[str, jax.Array]]:
    """Prune every linear and convolution weight to n:m, keeping each layer's outputs on `batches`.

    The batches go through the traced program side by side. When they reach a weight `W0` with
    inputs `X`, it is pruned, and they go on through the pruned one. Each method aims to

        minimise ||X W - X0 W0||^2, with n kept in each run of m of each column of W

    `"admm"` takes for `X0` the inputs in the dense model, so that each layer also makes up for
    those before it. `"sparsegpt"` and `"wanda"` take `X`. Call this outside `jit`.

    Args:
        apply: `apply(params, batch)` is the forward pass, in eval mode.
        params: Any pytree of parameters, or an NNX or Equinox model. It is not changed.
        batches: A list of pytrees of arrays, like those that the model is for. Memory holds one
            layer's activations for all of them.
        n, m: As for `create_mask`.
        method: `"admm"`; `"sparsegpt"`, which is quicker; or `"wanda"`, which is quickest, and
            leaves the kept weights as they are.
        exclude: Globs of the leaves to keep dense.
        axes: As for `prune_model`, in place of what `find_axes` says of those leaves.
        is_real: `is_real(batch)` is nonzero at real tokens, `[batch, length]`. A layer whose inputs
            have those leading axes then leaves out the padding.
        progress: Have a run that takes over ten seconds say on standard error how far it is.

    Returns:
        A tree like `params`, and the boolean masks by dotted path, for `sparsify(masks=)`.

    >>> params = {"w": jnp.array([[4.0], [3.0], [2.0], [1.0]])}
    >>> x = jnp.diag(jnp.array([0.1, 0.1, 1.0, 1.0]))  # The small weights have the large inputs.
    >>> pruned, masks = prune_with_data(lambda p, x: x @ p["w"], params, [x], method="wanda")
    >>> pruned["w"].ravel().tolist()
    [0.0, 0.0, 2.0, 1.0]
    """
    check_pattern(n, m, "mask_1d")
    check_choice("method", method, METHODS)
    check_selector("axes", axes)
    if isinstance(batches, Iterator | Mapping) or hasattr(batches, "shape"):
        raise TypeError(
            "batches must be a list of batches, which can be read several times, not a"
            f" {type(batches).__name__}. Pass list(batches), or [batch] for one."
        )
    if not (batches := list(batches)):
        raise ValueError("batches is empty. To prune with no data, use prune_model.")
    program = Program(apply, params)
    roles, globs = Roles(program, batches[0]), as_globs(exclude)
    given = select("axes", axes, params)
    stated = roles.axes | given
    chosen = prunable_axes(params, m, globs, lambda path, _: stated.get(path))
    named = given.keys() | select("exclude", dict.fromkeys(globs, True), params).keys()
    roles.warn(roles.axes.keys() - named, stacklevel=3)
    input_axes = {program.names[path]: pair[0] for path, pair in chosen.items()}
    if not input_axes:
        raise ValueError(
            "There is nothing to prune: apply multiplies data by no weight that has m inputs and"
            " one role, or all such are excluded."
        )

    def solve(path: str, weight: jax.Array, sums: Any) -> jax.Array:
        fewest.append((float(sums.samples) / len(weight), path, int(sums.samples), len(weight)))
        return METHODS[method](weight, sums, n, m)

    fewest: list[tuple[float, str, int, int]] = []
    real = [None if is_real is None else jnp.asarray(is_real(batch)) != 0 for batch in batches]
    total = sum(program.arrays[path].size for path in input_axes)
    calibration = Calibration(program, input_axes, roles.reused, solve, m, method == "admm")
    solved = calibration.run(batches, real, _Progress(total).add if progress else lambda *_: None)
    if fewest and min(fewest)[0] < 1:
        warnings.warn(
            "{1} has only {2} samples for its {3} inputs. The result is sound, but more batches"
            " would make it better.".format(*min(fewest)),
            stacklevel=2,
        )

    # This keeps what was solved, and prunes by magnitude any part that no batch came to.
    masks, pruned = {}, {}
    for path, axis in input_axes.items():
        original = program.arrays[path]
        placed = isinstance(original, jax.Array) and original.committed
        weight = jax.device_put(solved.pop(path), original.sharding if placed else None)
        masks[path] = create_mask(weight, n=n, m=m, input_axis=axis)
        pruned[path] = jnp.where(masks[path], weight, 0)
    by_name = functools.partial(_by_name, {path: program.names[path] for path in chosen})
    return tied_like(with_leaves(params, by_name(pruned)), params), by_name(masks)


def _by_name(names: dict[str, str], arrays: dict[str, jax.Array]) -> dict[str, jax.Array]:
    return {path: arrays[first] for path, first in names.items()}


class _Progress:
    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0
        self._started = self._said = time.monotonic()

    def add(self, path: str, count: int) -> None:
        self._done, now = min(self._done + count, self._total), time.monotonic()
        if now - self._said >= _QUIET_SECONDS:
            share, seconds, self._said = self._done / self._total, now - self._started, now
            print(f"Pruned {share:.0%} in {seconds:.0f} s, up to {path!a}", file=sys.stderr)
