"""Limits on free axes, which a model notes while it is traced and its export then enforces."""

from typing import Any

import jax
import jax.extend.core
from jax.ad_checkpoint import checkpoint_name

_PREFIX = "paddlejax: length at most "


def at_most(x: jax.Array, limit: int) -> jax.Array:
    """`x`, with a note in the traced program if its length is free."""
    is_free = jax.export.is_symbolic_dim(x.shape[0])
    return checkpoint_name(x, f"{_PREFIX}{limit}") if is_free else x


def constraints(jaxpr: Any) -> set[str]:
    """The notes in a program, as `jax.export` takes them."""
    found = set()
    for equation in jaxpr.eqns:
        if (name := str(equation.params.get("name"))).startswith(_PREFIX):
            found.add(f"{equation.outvars[0].aval.shape[0]} <= {name.removeprefix(_PREFIX)}")
        found.update(*map(constraints, jax.extend.core.jaxprs_in_params(equation.params)))
    return found
