"""An operation whose forward and backward pass are each one call of a back end's kernels."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero

from kernels_pallas._dtypes import widened
from kernels_pallas._runtime import sharding
from kernels_pallas._runtime.dispatch import BackEnd
from kernels_pallas._runtime.primitive import Kernel

_CPU = BackEnd("cpu", named=False, interpret=False)


class Fused:
    """Call it as `operation(*operands, **options)`, where `dispatch` says so.

    Operands and results are pytrees of arrays, and options are hashable. For the CPU, floats are
    widened, so results are float32. `grad` runs the two kernels. Every other derivative and export
    are those of `plain`.

    Args:
        name: What a printed program calls it.
        plain: `plain(*operands, **options)` gives the results in XLA.
        forward: `forward(*operands, keep=, **options)` gives the results and, if `keep`, the arrays
            that `backward` needs beyond the operands and the results. Otherwise they go unused.
        backward: `backward(operands, results, kept, cotangents, **options)` gives the operands'
            cotangents, shaped like them. Any that is None but wanted is taken from `plain`.
        kept: `kept(*operands, **options)` gives zeros shaped like what `forward` keeps.
        back_end: Whose kernels they are.
        batch: As for `Kernel`. By default `vmap` is that of `plain`.
    """

    def __init__(
        self,
        name: str,
        plain: Callable[..., Any],
        *,
        forward: Callable[..., Any],
        backward: Callable[..., Any],
        kept: Callable[..., Any] = lambda *_, **__: None,
        back_end: BackEnd = _CPU,
        batch: Callable[..., Any] | None = None,
    ) -> None:
        # The backward pass reads what the forward one kept, so both give way in the same programs.
        self._back_end = back_end._replace(alone=True)
        self._plain, self._kept = plain, kept
        self._forward, self._backward = forward, backward
        self._compiled = jax.jit(self._call, static_argnums=1)  # Like layers are traced once.
        kernel = functools.partial(Kernel, batch=batch)
        self._passes = {
            "forward": kernel(name, self._plain_forward, tuned=self._tuned_forward),
            "tangent": kernel(f"{name}_tangent", self._plain_tangent, transpose=self._transpose),
            "backward": kernel(
                f"{name}_gradient", self._plain_backward, tuned=self._tuned_backward
            ),
        }

    def __call__(self, *operands: Any, **options: Any) -> Any:
        return self._compiled(operands, tuple(options.items()))

    def _call(self, operands: Any, settings: tuple[tuple[str, Any], ...]) -> Any:
        operands = widened(operands) if self._back_end.name == "cpu" else operands
        options = dict(settings)
        leaves, tree = jax.tree.flatten(sharding.varying_like(operands, operands))
        forward = functools.partial(self._passes["forward"], back_end=self._back_end, **options)

        @jax.custom_jvp
        def operation(*leaves: jax.Array) -> Any:
            return forward(*jax.tree.unflatten(tree, leaves), keep=False)[0]

        @functools.partial(operation.defjvp, symbolic_zeros=True)
        def _(leaves: Any, tangents: Any) -> Any:
            moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero)}
            operands = jax.tree.unflatten(tree, leaves)
            results, kept = forward(*operands, keep=True)
            known = operands, *jax.lax.stop_gradient((results, kept))
            tangent = self._passes["tangent"]
            return results, tangent(*known, moving, back_end=None, moving=tuple(moving), **options)

        return operation(*leaves)

    # A twin reads the operands alone, so it is right whatever the other passes were lowered as.

    def _plain_forward(self, *operands: Any, keep: bool, **options: Any) -> Any:
        kept = self._kept(*operands, **options) if keep else None
        return self._plain(*operands, **options), sharding.varying_like(operands, kept)

    def _of_moving(self, operands: Any, moving: tuple[int, ...], options: Any) -> Any:
        """`plain` as a function of the leaves at these positions, and those leaves."""
        leaves, tree = jax.tree.flatten(operands)

        def plain(changed: dict[int, jax.Array]) -> Any:
            merged = (changed.get(i, leaf) for i, leaf in enumerate(leaves))
            return self._plain(*jax.tree.unflatten(tree, merged), **options)

        return plain, {i: leaves[i] for i in moving}

    def _plain_tangent(self, *arrays: Any, moving: tuple[int, ...], **options: Any) -> Any:
        operands, _, _, tangents = arrays
        plain, at = self._of_moving(operands, moving, options)
        return jax.jvp(plain, (at,), (tangents,))[1]

    def _plain_backward(self, *arrays: Any, moving: tuple[int, ...], **options: Any) -> Any:
        operands, _, _, cotangents = arrays
        return jax.vjp(*self._of_moving(operands, moving, options))[1](cotangents)[0]

    def _transpose(self, cotangents: Any, *known: Any, back_end: None, **options: Any) -> Any:
        return self._passes["backward"](*known, cotangents, back_end=self._back_end, **options)

    def _tuned_forward(self, *operands: Any, back_end: BackEnd, keep: bool, **options: Any) -> Any:
        results, kept = self._forward(*operands, keep=keep, **options)
        return results, kept if keep else None

    def _tuned_backward(
        self, *arrays: Any, back_end: BackEnd, moving: tuple[int, ...], **options: Any
    ) -> Any:
        tree: Any = jax.tree.structure(arrays[0])
        leaves = tree.flatten_up_to(self._backward(*arrays, **options))
        found = {i: leaves[i] for i in moving}
        if missing := tuple(i for i in moving if leaves[i] is None):
            found |= self._plain_backward(*arrays, moving=missing, **options)
        return found


def one_at_a_time(call: Callable[..., Any], size: int, batched: Any, *operands: Any) -> Any:
    """A rule for `vmap` that suits a kernel whose every call is large."""
    members = jax.tree.map(lambda x, has: x if has else None, operands, batched)

    def of_member(member: Any) -> Any:
        return call(*jax.tree.map(lambda x, own: x if own is None else own, operands, member))

    return jax.lax.map(of_member, members)
