"""Reading, checking and broadcasting what callers pass in."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from paddlejax._core.checks import is_integer, working_dtype

Numbers = ArrayLike | Sequence[Any]
Shape = tuple[int, ...]
SampleShape = int | Sequence[int]
# How far the sum of a probability vector, or of a unit vector's squares, may be from 1.
ROUNDING_ALLOWED = 1e-4


class Constraint(NamedTuple):
    """A test that works on NumPy and JAX arrays alike, and its wording."""

    holds: Callable[[Any], Any]
    wording: str

    def check(self, owner: str, name: str, values: Any) -> None:
        """Raise if known values fail the test. Traced ones are left to give NaN."""
        if isinstance(values, jax.core.Tracer):
            return
        # A large array is tested where it lies. For a small one, dispatch would cost the most.
        if values.size <= 4096 and getattr(values, "is_fully_addressable", True):
            values = np.asarray(values)
        with jax.ensure_compile_time_eval(), np.errstate(all="ignore"):
            passes = self.holds(values)
            if not passes.all():
                culprit = np.array2string(np.asarray(values[~passes][0]), threshold=12)
                raise ValueError(
                    f"{owner}: {name} must be {self.wording}, got {culprit} (as {values.dtype})."
                )


def _is_normal(x: Any) -> Any:
    """Whether `x` is finite and positive, and not so small that XLA would read it as 0."""
    return (x >= np.finfo(x.dtype).tiny) & (x < math.inf)


REAL = Constraint(lambda x: abs(x) < math.inf, "finite")
NUMBER = Constraint(lambda x: x == x, "a number")
NONZERO = Constraint(lambda x: _is_normal(abs(x)), "finite and not 0")
POSITIVE = Constraint(_is_normal, "positive and finite")
NONNEGATIVE = Constraint(lambda x: (x >= 0) & (x < math.inf), "finite and at least 0")
PROBABILITY = Constraint(lambda x: (x >= 0) & (x <= 1), "between 0 and 1")
COUNT = Constraint(lambda x: NONNEGATIVE.holds(x) & (x == x.round()), "a whole number, at least 0")
WEIGHTS = Constraint(
    lambda x: (x >= 0).all(-1) & _is_normal(x.sum(-1)), "finite and at least 0, and not all 0"
)


def as_numbers(name: str, value: Numbers) -> Any:
    """An array or a Python float, whose values stay known under `jit` if they were before."""
    if isinstance(value, numbers.Real) and not isinstance(value, np.generic):
        return float(value)
    array: Any = value
    if not isinstance(value, jax.Array):
        traced = isinstance(value, list | tuple) and _holds_jax_arrays(value)
        try:
            array = jnp.asarray(value) if traced else np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} must be a regular array: {error}") from None
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise TypeError(f"{name} must hold real numbers, got {type(value).__name__} {value!r:.80}.")
    if isinstance(array, np.ndarray) and array.dtype.kind in "iu":
        return float(array) if not array.ndim else _without_overflow(array)
    return array


def _holds_jax_arrays(nested: Sequence[Any]) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(nested))


def _without_overflow(integers: np.ndarray) -> np.ndarray:
    """JAX would wrap 64-bit integers around to fit 32 bits."""
    return integers.astype(float) if integers.size and abs(integers).max() >= 2**31 else integers


def as_floats(owner: str, **given: Numbers) -> list[Any]:
    """The arguments in their common dtype, float32 at least. Those on the host stay there."""
    values = [as_numbers(f"{owner}: {name}", value) for name, value in given.items()]
    dtype = working_dtype(jnp.result_type(*values, float))
    with np.errstate(over="ignore"), jax.ensure_compile_time_eval():
        return [
            jnp.asarray(value, dtype) if isinstance(value, jax.Array) else np.asarray(value, dtype)
            for value in values
        ]


def common_shape(owner: str, **shapes: Shape) -> Shape:
    try:
        return jnp.broadcast_shapes(*shapes.values())
    except (ValueError, TypeError):
        described = " and ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"{owner}: the shapes of {described} do not broadcast.") from None


def parameters(owner: str, constraints: dict[str, Constraint], **given: Numbers) -> list[Array]:
    """The arguments as float arrays of one dtype and shape, each held to its constraint."""
    values = dict(zip(given, as_floats(owner, **given), strict=True))
    for name, value in values.items():
        constraints[name].check(owner, name, value)
    shape = common_shape(owner, **{name: value.shape for name, value in values.items()})
    return [jnp.broadcast_to(value, shape) for value in values.values()]


def only_one(owner: str, **options: Numbers | None) -> tuple[str, Numbers]:
    """The name and value of the one option that was given."""
    given = [(name, value) for name, value in options.items() if value is not None]
    if len(given) != 1:
        raise ValueError(f"{owner} takes exactly one of {', '.join(options)}; got {len(given)}.")
    return given[0]


def check_rank(owner: str, name: str, shape: Shape, rank: int) -> None:
    if len(shape) < rank or any(size == 0 for size in shape[len(shape) - rank :]):
        axes = "a last axis that is" if rank == 1 else f"{rank} last axes that are"
        raise ValueError(f"{owner}: {name} needs {axes} not empty, got shape {shape}.")


def as_shape(name: str, shape: SampleShape) -> Shape:
    sizes: Any = shape if isinstance(shape, Sequence | np.ndarray) else (shape,)
    if not all(jax.export.is_symbolic_dim(n) or (is_integer(n) and n >= 0) for n in sizes):
        raise ValueError(f"{name} must be a tuple of integers, none negative; got {shape!r}.")
    return tuple(int(n) if is_integer(n) else n for n in sizes)


def check_key(key: Any) -> None:
    dtype = getattr(key, "dtype", None)
    if dtype is None or not (jnp.issubdtype(dtype, jax.dtypes.prng_key) or dtype == np.uint32):
        raise TypeError(
            f"The first argument must be a random key, got {key!r:.80}. "
            "Write sample(jax.random.key(0), shape)."
        )


def sum_last(x: Array, rank: int) -> Array:
    return x.sum(tuple(range(-rank, 0))) if rank else x
