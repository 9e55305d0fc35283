"""Someone else's float32 function, evaluated in double-word arithmetic.

The function is traced, and each operation of the trace gets the rounding errors of its operands.
Those in `twofold.RULES` also find their own. Any other passes the errors on through its derivative,
which is exact for one that moves or selects entries, and otherwise no worse than float32. Langlois
(2001), "Automatic linear correction of rounding errors".
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core

from paddlejax.distribution._special.exact import finite_or_zero
from paddlejax.distribution._special.twofold import RULES, Twofold, settled

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2"}


def compensated(function: Callable[[], Any]) -> tuple[Any, Any]:
    """The pytree `function()`, correctly rounded as far as can be, and the errors that are left.

    The first has the derivatives of the plain function, and the second has none.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    structure = jax.tree.structure(shapes)

    def plain(*constants: Any) -> list[Array]:
        return jax.core.eval_jaxpr(traced.jaxpr, constants)

    @jax.custom_jvp
    def precise(*constants: Any) -> tuple[list[Array], list[Array]]:
        results = [settled(x) for x in _evaluate(traced.jaxpr, constants, [])]
        # Or XLA would repeat the whole computation in each loop that reads a result.
        results = jax.lax.optimization_barrier(results)
        return [x.high for x in results], [x.low for x in results]

    @precise.defjvp
    def _(constants: Sequence[Any], changes: Sequence[Any]) -> Any:
        highs, lows = precise(*constants)
        slopes = jax.jvp(plain, constants, changes)[1]
        return (highs, lows), (slopes, [jnp.zeros_like(low) for low in lows])

    highs, lows = precise(*traced.consts)
    lows = jax.lax.stop_gradient(lows)
    return jax.tree.unflatten(structure, highs), jax.tree.unflatten(structure, lows)


def _evaluate(jaxpr: core.Jaxpr, constants: Sequence[Any], inputs: list[Twofold]) -> list[Twofold]:
    known = dict(zip(jaxpr.constvars, map(Twofold, constants), strict=True))
    known.update(zip(jaxpr.invars, inputs, strict=True))

    def read(atom: Any) -> Twofold:
        return Twofold(atom.val) if isinstance(atom, core.Literal) else known[atom]

    for equation in _needed(jaxpr):
        with equation.ctx.manager:
            results = _apply(equation, [read(atom) for atom in equation.invars])
        known.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _needed(jaxpr: core.Jaxpr) -> list[core.JaxprEqn]:
    """The equations that the results depend on. Nested derivatives leave many others."""
    live, kept = set(map(id, jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if not live.isdisjoint(map(id, equation.outvars)):
            live.update(map(id, equation.invars))
            kept.append(equation)
    return kept[::-1]


def _is_single(aval: Any) -> bool:
    return aval.dtype == jnp.float32


def _apply(equation: core.JaxprEqn, inputs: list[Twofold]) -> list[Twofold]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in _CALLS:
        body = params["jaxpr" if "jaxpr" in params else "call_jaxpr"]
        return _evaluate(getattr(body, "jaxpr", body), getattr(body, "consts", ()), inputs)
    if primitive.name == "stop_gradient":
        return inputs

    def plain(changed: dict[int, Array]) -> list[Array]:
        operands = (changed.get(index, x.high) for index, x in enumerate(inputs))
        results = primitive.bind(*operands, **primitive.get_bind_params(params))
        return results if primitive.multiple_results else [results]

    if primitive.name in RULES and all(_is_single(v.aval) for v in equation.invars):
        options = {name: params[name] for name in ("y", "axes") if name in params}
        return [RULES[primitive.name](*inputs, **options)]
    lows = {index: x.low for index, x in enumerate(inputs) if x.low is not None}
    if not lows:
        return [Twofold(x) for x in plain({})]
    results, errors = jax.jvp(plain, ({index: inputs[index].high for index in lows},), (lows,))
    return [
        Twofold(x, finite_or_zero(error) if x.dtype == jnp.float32 else None)
        for x, error in zip(results, errors, strict=True)
    ]
