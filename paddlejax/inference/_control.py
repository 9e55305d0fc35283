"""`while` and `if`.

A loop is counted if its condition can be followed to the end in NumPy. It then becomes a
`lax.scan`, or is unrolled if its shapes change from step to step, and has every derivative. Any
other becomes a `lax.while_loop`, which has no reverse-mode derivative.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp

from paddlejax.inference._analysis import needed, reads
from paddlejax.inference._ops.table import DependsOnData, is_known, to_jax
from paddlejax.inference._program import Block, Op, walk

MOST_STEPS = 10_000
MOST_UNROLLED_OPS = 20_000


class _Interpreter(Protocol):
    @property
    def repeats(self) -> int: ...

    def run_block(self, block: Block, arguments: Sequence[Any], outer: Any) -> list[Any]: ...

    def inside(self, step: Any, repeats: int = 1) -> "_Interpreter": ...


def _if(interpreter: _Interpreter, op: Op, operands: list[Any], outer: Any) -> list[Any]:
    def branch(block: Block) -> Callable[[], Any]:
        return lambda: jax.tree.map(to_jax, interpreter.run_block(block, (), outer))

    condition = _truth(operands[0])
    if is_known(condition):
        return interpreter.run_block(op.regions[0 if condition else 1], (), outer)
    try:
        return jax.lax.cond(condition, *map(branch, op.regions))
    except TypeError as error:
        raise DependsOnData(f"An `if` on the data must give one shape: {error}") from error


def _while(interpreter: _Interpreter, op: Op, operands: list[Any], outer: Any) -> list[Any]:
    (body,), (condition, *carries) = op.regions, operands
    counted = _count(interpreter, body, condition, carries, outer)
    steps, counters = counted or (1, {})
    if not steps:
        return carries
    # What the body hands on as it came may stay folded.
    changing = [i for i, old in enumerate(body.arguments) if body.results[1 + i] is not old]

    def with_state(state: list[Any]) -> list[Any]:
        changed = dict(zip(changing, state, strict=True))
        return [changed.get(i, carry) for i, carry in enumerate(carries)]

    def run_body(number: Any, state: list[Any]) -> tuple[Any, list[Any]]:
        going, *new = interpreter.inside(number, steps).run_block(body, with_state(state), outer)
        return jax.tree.map(to_jax, (_truth(going), [new[i] for i in changing]))

    def step(loop: Any) -> Any:
        _, number, state = loop
        going, new = run_body(number, state)
        return going, number + 1, _like(new, state)

    def start() -> Any:
        """Paddle starts a variable that is local to the loop from a placeholder of any shape."""
        state = jax.tree.map(to_jax, [carries[i] for i in changing])
        read = {*body.results, *(value for op in body.ops for value in reads(op))}
        if unread := [n for n, i in enumerate(changing) if body.arguments[i] not in read]:
            _, later = jax.eval_shape(run_body, 0, state)
            for n in unread:
                if jax.tree.map(_type, later[n]) != jax.tree.map(_type, state[n]):
                    state[n] = jax.tree.map(jnp.zeros_like, later[n])
        return to_jax(_truth(condition)), 0, state

    if counted is None:
        return with_state(jax.lax.while_loop(lambda loop: loop[0], step, start())[2])
    try:
        end, _ = jax.lax.scan(lambda loop, _: (step(loop), None), start(), length=steps)
    except DependsOnData as error:
        if steps * sum(1 for _ in walk(body.ops)) > MOST_UNROLLED_OPS:
            raise ValueError(
                f"A loop of {steps} steps would unroll to over {MOST_UNROLLED_OPS:,} ops. {error}"
            ) from error
        for number in range(steps):
            carries = interpreter.inside(number, steps).run_block(body, carries, outer)[1:]
        return carries
    return [counters.get(i, carry) for i, carry in enumerate(with_state(end[2]))]


def _truth(condition: Any) -> Any:
    if getattr(condition, "size", None) != 1:
        raise ValueError("The condition of a `while` or an `if` must be one boolean.")
    return condition.reshape(()).astype(bool)


def _type(x: Any) -> tuple[Any, Any]:
    return x.shape, x.dtype


def _like(new: Any, old: Any) -> Any:
    """`new` in the types of `old`, whose shapes it must have."""
    if jax.tree.map(jnp.shape, new) != jax.tree.map(jnp.shape, old):
        raise DependsOnData("A loop's values change shape, so its steps must be known.")
    return jax.tree.map(lambda x, was: x.astype(was.dtype), new, old)


def _count(
    interpreter: _Interpreter, body: Block, condition: Any, carries: list[Any], outer: Any
) -> tuple[int, dict[int, Any]] | None:
    """The number of steps, and the last values of the carries that decide it, by position."""
    positions, clock = _clock(body)
    counters = [carries[i] for i in positions]
    for steps in range(MOST_STEPS // interpreter.repeats + 1):
        if not is_known(condition):
            return None
        if not _truth(condition):
            return steps, dict(zip(positions, counters, strict=True))
        if not all(map(is_known, counters)):
            return None
        condition, *counters = interpreter.run_block(clock, counters, outer)
    raise ValueError(f"A counted loop, with those around it, has over {MOST_STEPS:,} steps.")


def _clock(body: Block) -> tuple[list[int], Block]:
    """The carries that the condition depends on, in any later step, and the body for them alone."""
    positions: list[int] = []
    while True:
        results = (body.results[0], *(body.results[1 + i] for i in positions))
        ops = needed(body.ops, results)
        read = {*results, *(value for op in ops for value in reads(op))}
        found = [i for i, argument in enumerate(body.arguments) if argument in read]
        if found == positions:
            return positions, Block(tuple(body.arguments[i] for i in positions), ops, results)
        positions = found


OPS = {"while": _while, "if": _if}
