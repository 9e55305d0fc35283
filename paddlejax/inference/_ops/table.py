"""The table of ops, and how one of them is applied.

An op is a function. Its positional parameters are the operands in PIR's order, and its keyword-only
ones are the attributes that bear on the result. It returns an array, a list for a list of tensors,
or a tuple of those for several results. The signature says how each operand is handed over:

- `int`, `float`, `Ints` or `Floats`: as Python numbers, so it must be known while tracing.
- `Bounds`: as a tuple of Python integers, or of traced scalars where they are not known.
- Anything else: as JAX arrays.
- A first parameter `xp` is NumPy when the operands are small and all known, and `jax.numpy`
  otherwise. This folds the arithmetic on shapes, with no pass of its own.
- A keyword `run_mode` is the `Mode`.
"""

import dataclasses
import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from paddlejax.inference._program import Op

Tensor: TypeAlias = Any
Ints: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]
Bounds: TypeAlias = tuple[int | jax.Array, ...]
_Function = TypeVar("_Function", bound=Callable[..., Any])

MOST_FOLDED = 4096
MOST_ELEMENTS = 2**31 - 1
MOST_PARTS = 1024
LONGEST_SIDE = 2**20


class DependsOnData(ValueError):
    """A size or an axis is not known while the program is traced."""


@dataclasses.dataclass(frozen=True)
class Mode:
    """What training changes. Dropout is off when there is no key."""

    batch_statistics: bool = False
    key: jax.Array | None = None

    def branch(self, number: Any) -> "Mode":
        """The same, with a key of its own for each `number`."""
        if self.key is None:
            return self
        return dataclasses.replace(self, key=jax.random.fold_in(self.key, number))


@dataclasses.dataclass(frozen=True)
class Entry:
    """One op. `choices` holds the values that we honour of some attributes."""

    function: Callable[..., Any]
    operands: tuple[inspect.Parameter, ...]
    attributes: Mapping[str, inspect.Parameter]
    choices: Mapping[str, Collection[Any]]
    results: int
    folds: bool
    takes_mode: bool
    elementwise: bool


TABLE: dict[str, Entry] = {}


def op(
    *names: str, results: int = 1, elementwise: bool = False, **choices: Collection[Any]
) -> Callable[[_Function], _Function]:
    """Put a function in the table. It gives the op's first `results` results."""

    def register(function: _Function) -> _Function:
        parameters = dict(inspect.signature(function).parameters)
        folds, takes_mode = (parameters.pop(name, None) is not None for name in ("xp", "run_mode"))
        attributes = {name: p for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
        operands = tuple(p for name, p in parameters.items() if name not in attributes)
        entry = Entry(
            function, operands, attributes, choices, results, folds, takes_mode, elementwise
        )
        TABLE.update(dict.fromkeys(names, entry))
        return function

    return register


def apply(op: Op, operands: Sequence[Any], mode: Mode) -> tuple[Any, ...]:
    """The op's results."""
    entry = TABLE[op.name]
    pairs = [
        (operand, _READERS.get(parameter.annotation) if operand is not None else None)
        for operand, parameter in zip(operands, entry.operands, strict=False)
    ]
    tensors = jax.tree.leaves([operand for operand, read in pairs if read is None])
    xp = library(*tensors) if entry.folds else jnp
    arguments = [
        read(operand) if read else operand if xp is np else jax.tree.map(to_jax, operand)
        for operand, read in pairs
    ]
    attributes = {name: op.attributes[name] for name in entry.attributes if name in op.attributes}
    if entry.takes_mode:
        attributes["run_mode"] = mode
    with np.errstate(all="ignore"):
        results = entry.function(*[xp][: entry.folds], *arguments, **attributes)
    return jax.tree.map(_checked, results if isinstance(results, tuple) else (results,))


def library(*arrays: Any, copies: Any = 1) -> Any:
    """NumPy if all are known and `copies` of their outer product are few, or else `jax.numpy`."""
    if not all(map(is_known, arrays)) or jax.export.is_symbolic_dim(copies):
        return jnp
    return np if copies * math.prod(max(a.size, 1) for a in arrays) <= MOST_FOLDED else jnp


def check_limit(what: str, limit: int, *sizes: Any) -> None:
    """For the sizes that tracing itself takes time or memory for."""
    if any(not jax.export.is_symbolic_dim(size) and size > limit for size in sizes):
        raise ValueError(f"{what} may be at most {limit:,}.")


def is_known(x: Any) -> bool:
    """Whether it is folded. Sizes that `jax.export` leaves free are, in arrays of objects."""
    return isinstance(x, np.ndarray | np.generic)


def to_jax(x: Any) -> jax.Array:
    if not is_known(x):
        return x
    if x.dtype == object:
        return jnp.stack([jnp.asarray(size) for size in x.flat]).reshape(x.shape)
    dtype = jax.dtypes.canonicalize_dtype(x.dtype)
    if x.dtype.kind == "i" and x.dtype != dtype:  # Programs use int64's ends for "no bound".
        x = np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return jnp.asarray(x, dtype)


def as_type(x: Tensor, dtype: Any) -> Tensor:
    """`x` in a program's dtype, which JAX may narrow to 32 bits. None keeps its own."""
    if dtype is None or (x.dtype == object and np.dtype(dtype).kind == "i"):
        return x
    if is_known(x) and x.dtype != object:
        return x.astype(dtype)
    return to_jax(x).astype(jax.dtypes.canonicalize_dtype(dtype))


def _checked(result: Any) -> Any:
    if not isinstance(result, jax.Array):
        result = np.asarray(result)
        if result.dtype == object and not any(map(jax.export.is_symbolic_dim, result.flat)):
            return np.array(result.tolist())
    elif math.prod(n for n in result.shape if isinstance(n, int)) > MOST_ELEMENTS:
        raise ValueError(f"A result of shape {result.shape} has over {MOST_ELEMENTS:,} elements.")
    return result


def _numbers(operand: Any) -> list[Any]:
    parts = jax.tree.leaves(operand)
    if not all(map(is_known, parts)):
        raise DependsOnData("A size, an axis or a rate depends on the data, which JAX forbids.")
    return [number for part in parts for number in part.ravel().tolist()]


def _ints(operand: Any) -> Ints:
    return tuple(int(n) if isinstance(n, float | bool) else n for n in _numbers(operand))


def _one(numbers: Sequence[Any]) -> Any:
    if len(numbers) != 1:
        raise ValueError(f"An operand holds {len(numbers)} numbers in place of one.")
    return numbers[0]


def _bounds(operand: Any) -> Bounds:
    parts = jax.tree.leaves(operand)
    return tuple(n for part in parts for n in (_ints(part) if is_known(part) else part.ravel()))


_READERS: dict[Any, Callable[[Any], Any]] = {
    int: lambda operand: _one(_ints(operand)),
    float: lambda operand: _one(_numbers(operand)),
    Ints: _ints,
    Ints | None: _ints,
    Floats | None: lambda operand: tuple(_numbers(operand)),
    Bounds: _bounds,
}
