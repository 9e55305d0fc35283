"""Carrying a run's optimizer state from Paddle's `.pdopt`, and back."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import optax
from flax import nnx

from paddlejax import asp
from paddlejax._core import fitting
from paddlejax._core.attributes import AttributedState, split_attributes
from paddlejax._core.checks import check_count, is_integer, listing
from paddlejax._core.paths import PyTree, leaves_by_path
from paddlejax._core.state import find_states
from paddlejax.io._paddle.conventions import NAME_TABLE
from paddlejax.io._state import pdopt_reader
from paddlejax.io._state.pdopt_entries import (
    MASK,
    MASTERS,
    OPTIMIZERS,
    PLATEAU_FIELDS,
    SCHEDULER,
    carried_states,
    entries_of,
    tracked_leaves,
)
from paddlejax.optimizer import MasterWeightsState, SGDState, lr

Scheduler: TypeAlias = optax.Schedule | lr.ReduceOnPlateau | None


def set_optimizer_state(
    optimizer: Any,
    pdopt: Mapping[str, Any],
    name_table: Mapping[str, Any],
    *,
    step: int | None = None,
    strict: bool = True,
    scheduler: Scheduler = None,
) -> Any:
    """Carry on from one of Paddle's optimizers, with its schedule, master weights and ASP masks.

    Args:
        optimizer: An `nnx.Optimizer`, which is changed in place, or an optax state, which is not.
            It holds one of our optimizers or an `optax.sgd`, in any chain or wrapper.
        pdopt: The loaded `.pdopt`.
        name_table: From the model's keys to Paddle's internal names. The result of
            `load("model.pdparams", keep_name_table=True)` will do.
        step: Where schedules carry on. Default: where Paddle's scheduler stood.
        strict: Raise if anything is missing, left over or misshapen, listing it all and changing
            nothing. If False, load what fits: Paddle keeps nothing for a frozen parameter.
        scheduler: The optimizer's schedule, whose `steps_per_epoch` and `last_epoch` turn Paddle's
            epoch into a step. Without it, an epoch is a step.

    Returns:
        The new optax state. Paddle's masks replace those that `sparsify` would make.

    >>> from paddlejax import optimizer
    >>> state = optimizer.momentum(0.1).init({"bias": np.zeros(3, "float32")})
    >>> pdopt = {"linear_0.b_0_velocity_0": np.array([1, 2, 3], "float32")}
    >>> set_optimizer_state(state, pdopt, {"bias": "linear_0.b_0"}).velocity["bias"].tolist()
    [1.0, 2.0, 3.0]
    """
    if not isinstance(pdopt, Mapping):
        raise TypeError(f"pdopt must be what io.load returns, got a {type(pdopt).__name__}.")
    _check_scheduler(scheduler)
    in_place = isinstance(optimizer, nnx.Optimizer)
    state = nnx.as_pure(optimizer.opt_state) if in_place else optimizer
    if step is None:
        step = _step(pdopt.get(SCHEDULER, {}).get("last_epoch"), scheduler)
    if step is not None:
        check_count("step", step, 0)
    state, problems = pdopt_reader.filled(state, pdopt, _names(name_table, state), step)
    if scheduler is not None and step is None:
        problems.append(f"missing: {SCHEDULER} (pass step= to say where the schedule carries on)")
    if strict and problems:
        raise fitting.report("optimizer", problems)
    if not in_place:
        return state
    nnx.update(optimizer.opt_state, nnx.state(state))
    if step is not None:
        optimizer.step[...] = fitting.like(step, optimizer.step[...])
    return optimizer.opt_state


def optimizer_state_dict(
    optimizer: Any, name_table: Mapping[str, Any], *, scheduler: Scheduler = None
) -> dict[str, Any]:
    """The inverse of `set_optimizer_state`: what to `save` as a `.pdopt`.

    Args:
        optimizer: An `nnx.Optimizer` or an optax state, with one of our optimizers or `optax.sgd`.
        name_table: From the model's keys to Paddle's internal names, as for `set_optimizer_state`.
        scheduler: The optimizer's schedule, whose present state is then added, as Paddle demands if
            it has a scheduler. That of a `ReduceOnPlateau` is added in any case.

    Returns:
        NumPy copies of the accumulators, master weights and masks, under Paddle's names.

    >>> from paddlejax import optimizer
    >>> state = optimizer.momentum(0.1).init({"bias": np.zeros(3, "float32")})
    >>> optimizer_state_dict(state, {"bias": "linear_0.b_0"})
    {'linear_0.b_0_velocity_0': array([0., 0., 0.], dtype=float32)}
    """
    _check_scheduler(scheduler)
    state = nnx.as_pure(optimizer.opt_state) if isinstance(optimizer, nnx.Optimizer) else optimizer
    names, parts = _names(name_table, state), list(carried_states(state))
    tracked = {path: leaf for part in parts for path, leaf in tracked_leaves(part).items()}
    masks = asp.get_masks(state) if find_states(state, asp.SparsifyState) else None
    masters = {
        path: master
        for found in find_states(state, MasterWeightsState)
        for path, master in leaves_by_path(found.master).items()
    }
    if find_states(state, SGDState):  # It has no slots to tell its parameters by.
        tracked |= masters | (masks or {})
    if unnamed := [path for path in tracked if path not in names]:
        raise ValueError(f"The name table lacks {listing(unnamed)}.")

    pdopt: dict[str, Any] = {
        f"{names[path]}{'_fp32_master_0' * (path in masters)}_{entry}_0": value
        for part in parts
        for path, entry, value in entries_of(part)
    }
    if masks is not None:
        # Paddle also demands a mask for each weight that it was told to leave dense.
        dense = {path: np.ones(x.shape) for path, x in tracked.items() if x.ndim in (2, 4)}
        for path, mask in (dense | masks).items():
            if path in names:
                pdopt[names[path] + MASK] = np.array(mask, np.float32)
    if kept := {names[path]: np.array(x) for path, x in masters.items() if path in tracked}:
        pdopt[MASTERS] = kept
    if saved := _scheduler_state(state, scheduler):
        pdopt[SCHEDULER] = saved
    return pdopt


def _check_scheduler(scheduler: Any) -> None:
    if not (scheduler is None or callable(scheduler) or isinstance(scheduler, lr.ReduceOnPlateau)):
        raise TypeError(f"scheduler must be the optimizer's schedule, got {scheduler!r}.")


def _step(epoch: Any, scheduler: Scheduler) -> int | None:
    """The first step of Paddle's epoch."""
    if epoch is None:
        return None
    first = scheduler.last_epoch if isinstance(scheduler, lr.LRScheduler) else 0
    if not (is_integer(epoch) and epoch >= first):
        raise ValueError(
            f"The scheduler's last_epoch in pdopt is {epoch!r}, which is no count of steps from"
            f" epoch {first}. Pass step= instead."
        )
    return (epoch - first) * getattr(scheduler, "steps_per_epoch", 1)


def _scheduler_state(state: PyTree, scheduler: Any) -> dict[str, Any] | None:
    if scheduler is None or isinstance(scheduler, lr.ReduceOnPlateau):
        plateaus = find_states(state, lr.PlateauState, scheduler and "ReduceOnPlateau")
        if not plateaus:
            return None
        saved = {field: getattr(plateaus[0], field).item() for field in PLATEAU_FIELDS}
        return saved | ({"best": None} if math.isinf(saved["best"]) else {})
    parts = find_states(state, (*OPTIMIZERS, *pdopt_reader.SCHEDULE_STATES))
    counts = [int(part.count) for part in parts if "count" in part._fields]
    if not counts:
        raise ValueError("This optimizer counts no steps, so it has no schedule. Omit scheduler=.")
    if isinstance(scheduler, lr.LRScheduler):
        return scheduler.state_dict(counts[0])
    return {"last_epoch": counts[0], "last_lr": float(scheduler(counts[0]))}


def _names(name_table: Any, state: PyTree) -> Mapping[str, str]:
    """The table's names. Where it has none of Paddle's, that of a `ParamAttr` stands in."""
    if not find_states(state, tuple(OPTIMIZERS)):
        raise ValueError(
            "This optimizer holds no momentum, adam or other rule from paddlejax.optimizer, and of"
            " optax's own only the momentum of sgd is carried."
        )
    names = name_table.get(NAME_TABLE, name_table) if isinstance(name_table, Mapping) else None
    if names is None or not all(isinstance(name, str) for name in names.values()):
        raise TypeError(
            "name_table must map the model's keys to Paddle's internal names. Load the .pdparams"
            " with keep_name_table=True, and pass the result."
        )
    return dict(names) | {
        path: own.paddle_name
        for found in find_states(state, AttributedState)
        for path, own in split_attributes(found)[1].items()
        if own.paddle_name and names.get(path, path) == path
    }
