"""What JAX needs to know about any kernel: how to batch and shard it, and not to derive it."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import jax
from jax.extend import core
from jax.interpreters import ad, mlir

from kernels_pallas._runtime import interpreter, sharding

_ONE_DERIVATIVE = (
    "The kernels have one derivative, in reverse mode."
    " For jvp or higher derivatives pass implementation='xla'."
)


def call(kernel: Callable[..., Any], x: jax.Array, *others: Any, interpret: bool) -> Any:
    """Run a kernel over the rows of `x`.

    All arguments and results have the rank of `x`, at least 2, and broadcast against it.
    """
    kernel = functools.partial(kernel, interpret=interpret)

    def on_shard(*arguments: Any) -> Any:
        arguments = sharding.varying_like(arguments, arguments)
        results = interpreter.call(kernel, *arguments) if interpret else kernel(*arguments)
        return sharding.varying_like(arguments, results)  # A GPU kernel's results forget it.

    @jax.custom_batching.custom_vmap
    def over_rows(x: jax.Array, *others: Any) -> Any:
        return sharding.map_over_shards(on_shard, _underivable.bind(x), *others)

    @over_rows.def_vmap
    def as_more_rows(size: int, batched: Any, *arguments: Any) -> tuple[Any, Any]:
        x, *others = jax.tree.map(
            lambda array, has_batch: array if has_batch else array[None], arguments, tuple(batched)
        )
        results = over_rows(x if batched[0] else jax.lax.broadcast(x[0], (size,)), *others)
        return results, jax.tree.map(lambda _: True, results)

    return over_rows(x, *others)


def _refuse_derivative(primals: Any, tangents: Any) -> NoReturn:
    raise NotImplementedError(_ONE_DERIVATIVE)


# The identity, with no derivative. A `custom_jvp` would do, but JAX drops those inside loops.
_underivable = core.Primitive("kernel_operand")
_underivable.def_impl(lambda x: x)
_underivable.def_abstract_eval(lambda x: x)
mlir.register_lowering(_underivable, lambda context, x: [x])
ad.primitive_jvps[_underivable] = _refuse_derivative


@contextlib.contextmanager
def explaining_forward_mode() -> Iterator[None]:
    """Add the remedy to JAX's refusal of `jvp` or `jacfwd` through a `custom_vjp`."""
    try:
        yield
    except (TypeError, NotImplementedError) as error:
        if "forward-mode" in str(error) or "custom_lin" in str(error):
            raise NotImplementedError(_ONE_DERIVATIVE) from error
        raise
