"""An interpreter of traced programs that follows the weights, and stops at each use of one.

It reads a program, with None for every value and one visit to each loop and branch, or it runs it.
It goes into a call only if a weight does, so other parts still run as one compiled piece.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend import core

from paddlejax.asp._traced.products import Product, products_of
from paddlejax.asp._traced.views import Joined, View, rearranged, views_in

_CALLS = {
    **dict.fromkeys(("jit", "remat2", "checkpoint"), "jaxpr"),
    **dict.fromkeys(("closed_call", "custom_jvp_call", "custom_vjp_call"), "call_jaxpr"),
}


class Use(NamedTuple):
    """Weights in an equation, with the `products` that they are in, if that is what it is."""

    operation: str
    paths: set[str]
    products: list[Product] | None
    may_repeat: bool  # Whether a run may come here any number of times with these same weights.


Steps: TypeAlias = Generator[Use, None, list[Any]]


class Walk:
    """`values(view)` gives a view's array, or is None to read the program without running it."""

    def __init__(self, values: Callable[[View], jax.Array] | None) -> None:
        self._values = values

    def through(self, program: Any, operands: Sequence[Any], looped: frozenset[str]) -> Steps:
        """`looped` names the weights that are the same at each turn of some loop around this."""
        jaxpr = getattr(program, "jaxpr", program)
        constants = getattr(program, "consts", ())
        live = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *operands], strict=True))

        def read(variable: Any) -> Any:
            return variable.val if isinstance(variable, core.Literal) else live[variable]

        for equation, done in zip(jaxpr.eqns, _last_uses(jaxpr), strict=True):
            results = yield from self._step(equation, [*map(read, equation.invars)], looped)
            live.update(zip(equation.outvars, results, strict=True))
            for variable in done:
                del live[variable]
        return [*map(read, jaxpr.outvars)]

    def _step(self, equation: Any, operands: list[Any], looped: frozenset[str]) -> Steps:
        name, paths = equation.primitive.name, _paths(operands)
        if paths:
            if (results := rearranged(equation, operands)) is not None:
                return results
            if name in ("scan", "while", "cond"):
                return (yield from getattr(self, f"_{name}")(equation, operands, looped))
            if (inner := _called(equation)) is not None:
                return (yield from self.through(inner, operands, looped))
            yield Use(name, paths, products_of(equation, operands), bool(paths & looped))
        if self._values is None:
            return [None] * len(equation.outvars)
        primitive, arrays = equation.primitive, map(self._array, equation.invars, operands)
        with equation.ctx.manager:
            results = primitive.bind(*arrays, **primitive.get_bind_params(equation.params))
        return list(results) if primitive.multiple_results else [results]

    def _array(self, variable: Any, value: Any) -> Any:
        if not (self._values and views_in(value)):
            return value
        parts = [self._values(view).astype(variable.aval.dtype) for view in views_in(value)]
        return jnp.concatenate(parts, value.axis) if isinstance(value, Joined) else parts[0]

    def _scan(self, equation: Any, operands: list[Any], looped: frozenset[str]) -> Steps:
        params = equation.params
        fixed, carried = _scan_counts(equation)
        constants, carry = operands[:fixed], operands[fixed : fixed + carried]
        stacks = operands[fixed + carried :]
        if joined := _paths([x for x in stacks if isinstance(x, Joined)]):
            yield Use("concatenate", joined, None, True)
            variables = equation.invars[fixed + carried :]
            stacks = [self._whole(*x) for x in zip(variables, stacks, strict=True)]
        looped |= _paths([*constants, *carry])
        turns = range(params["length"] if self._values else 1)
        slices = []
        for i in reversed(turns) if params["reverse"] else turns:
            members = [x.member(i) if views_in(x) else None if x is None else x[i] for x in stacks]
            results = yield from self.through(
                params["jaxpr"], [*constants, *carry, *members], looped
            )
            carry = yield from self._carried(equation.outvars, carry, results[:carried])
            slices.append(
                (yield from self._left("scan", equation.outvars[carried:], results[carried:]))
            )
        if self._values is None:
            return [*carry, *slices[0]]
        ordered = slices[::-1] if params["reverse"] else slices
        empty = [
            jnp.zeros(y.aval.shape, y.aval.dtype) for y in equation.outvars[carried:] * (not turns)
        ]
        return [*carry, *map(jnp.stack, zip(*ordered, strict=True)), *empty]

    def _while(self, equation: Any, operands: list[Any], looped: frozenset[str]) -> Steps:
        params, looped = equation.params, looped | _paths(operands)
        tested, fixed = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        carry = operands[fixed:]
        while True:
            (again,) = yield from self.through(
                params["cond_jaxpr"], [*operands[:tested], *carry], looped
            )
            if self._values and not jnp.any(again):
                return carry
            body = [*operands[tested:fixed], *carry]
            results = yield from self.through(params["body_jaxpr"], body, looped)
            carry = yield from self._carried(equation.outvars, carry, results)
            if self._values is None:
                return carry

    def _cond(self, equation: Any, operands: list[Any], looped: frozenset[str]) -> Steps:
        branches, (index, *operands) = equation.params["branches"], operands
        if equation.params.get("branches_platforms"):  # The last form is the plain one.
            return (yield from self.through(branches[-1], operands, looped))
        results: list[Any] = []
        for branch in [branches[int(index)]] if self._values else branches:
            results = yield from self.through(branch, operands, looped | _paths(operands))
            results = yield from self._left("cond", equation.outvars, results)
        return results

    def _carried(self, variables: Any, before: list[Any], after: list[Any]) -> Steps:
        """A weight may pass through a loop's state only as it is."""
        changed = [old is not new for old, new in zip(before, after, strict=True)]
        pairs = (pair for *pair, differs in zip(before, after, changed, strict=True) if differs)
        if paths := _paths([x for pair in pairs for x in pair]):
            yield Use("a loop's state", paths, None, True)
        found = zip(variables, after, changed, strict=False)
        return [self._whole(variable, x) if differs else x for variable, x, differs in found]

    def _left(self, operation: str, variables: Any, results: list[Any]) -> Steps:
        """A weight is not followed out of a branch, or into a stack."""
        if paths := _paths(results):
            yield Use(operation, paths, None, True)
        return [self._whole(*pair) for pair in zip(variables, results, strict=True)]

    def _whole(self, variable: Any, value: Any) -> Any:
        return self._array(variable, value) if self._values else None


def _paths(values: Sequence[Any]) -> set[str]:
    return {view.path for value in values for view in views_in(value)}


def _scan_counts(equation: Any) -> tuple[int, int]:
    """Of its constants and of its carried values. What is scanned has an axis more than inside."""
    body = equation.params["jaxpr"]
    sides = (equation.invars, body.in_avals), (equation.outvars, body.out_avals)
    whole, carried = (
        sum(x.aval.ndim == inside.ndim for x, inside in zip(*side, strict=True)) for side in sides
    )
    return whole - carried, carried


def _called(equation: Any) -> Any:
    """The program that an equation calls with its operands as they are: for a kernel, its twin."""
    if "twin" in equation.params:
        return equation.params["twin"]
    return equation.params.get(_CALLS.get(equation.primitive.name))


def _last_uses(jaxpr: Any) -> list[list[Any]]:
    """For each equation, the variables that nothing after it reads."""
    last = {
        variable: i
        for i, equation in enumerate(jaxpr.eqns)
        for variable in (*equation.invars, *equation.outvars)
        if not isinstance(variable, core.Literal)
    }
    kept = {variable for variable in jaxpr.outvars if not isinstance(variable, core.Literal)}
    done: list[list[Any]] = [[] for _ in jaxpr.eqns]
    for variable, i in last.items():
        if variable not in kept:
            done[i].append(variable)
    return done
