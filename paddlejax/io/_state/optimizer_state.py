"""Carrying a run's optimizer state from Paddle's `.pdopt`, and back."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx

from paddlejax import asp
from paddlejax._core.checks import check_count, is_integer, listing
from paddlejax._core.paths import PyTree, leaves_by_path, with_leaves
from paddlejax._core.state import find_states
from paddlejax.asp import SparsifyState
from paddlejax.io._paddle.conventions import NAME_TABLE
from paddlejax.io._state import fitting
from paddlejax.optimizer import MasterWeightsState, MomentumState

_MASTERS, _SCHEDULER, _MASK = "master_weights", "LR_Scheduler", ".asp_mask"
_VELOCITY = re.compile(r"(.+?)(_fp32_master_\d+)?_velocity_\d+")
_VELOCITY_FIELDS = {MomentumState: "velocity", optax.TraceState: "trace"}
# optax does not export it. Making a real one would start JAX, which could then join no job.
_InjectedSchedule = type(jax.eval_shape(optax.schedules.WrappedSchedule(abs).init))
# A sparsify whose count is past its start_step never prunes again.
_PAST_ANY_START = 2**30 + 1


def set_optimizer_state(
    optimizer: Any,
    pdopt: Mapping[str, Any],
    name_table: Mapping[str, Any],
    *,
    step: int | None = None,
    strict: bool = True,
) -> Any:
    """Carry on from Paddle's `Momentum`, with its velocities, master weights and ASP masks.

    Args:
        optimizer: An `nnx.Optimizer`, which is changed in place, or an optax state, which is not.
            It holds a `momentum` or an `optax.sgd`, in any chain or wrapper.
        pdopt: The loaded `.pdopt`.
        name_table: From the model's keys to Paddle's internal names. The result of
            `load("model.pdparams", keep_name_table=True)` will do.
        step: Where schedules carry on. Default: the number of steps that Paddle's scheduler took.
        strict: Raise if anything is missing, left over or misshapen, listing it all and changing
            nothing. If False, load what fits: Paddle keeps no velocity for a frozen parameter.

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
    in_place = isinstance(optimizer, nnx.Optimizer)
    state = nnx.as_pure(optimizer.opt_state) if in_place else optimizer
    if step is None:
        step = pdopt.get(_SCHEDULER, {}).get("last_epoch")
        if step is not None and not (is_integer(step) and step >= 0):
            raise ValueError(
                f"The scheduler's last_epoch in pdopt is {step!r}, which is no count of steps."
                " Pass step= instead."
            )
    if step is not None:
        check_count("step", step, 0)
    transfer = _Transfer(pdopt, _names(name_table, state), step)
    state = transfer.into(state)
    if strict and (problems := transfer.problems()):
        raise fitting.report("optimizer", problems)
    if not in_place:
        return state
    nnx.update(optimizer.opt_state, nnx.state(state))
    if step is not None:
        optimizer.step[...] = fitting.like(step, optimizer.step[...])
    return optimizer.opt_state


def optimizer_state_dict(optimizer: Any, name_table: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `set_optimizer_state`: what to `save` as a `.pdopt`, less its scheduler.

    Args:
        optimizer: An `nnx.Optimizer` or an optax state, which holds a `momentum` or an `optax.sgd`.
        name_table: From the model's keys to Paddle's internal names, as for `set_optimizer_state`.

    Returns:
        NumPy copies of the velocities, master weights and masks, under Paddle's names.

    >>> from paddlejax import optimizer
    >>> state = optimizer.momentum(0.1).init({"bias": np.zeros(3, "float32")})
    >>> optimizer_state_dict(state, {"bias": "linear_0.b_0"})
    {'linear_0.b_0_velocity_0': array([0., 0., 0.], dtype=float32)}
    """
    state = nnx.as_pure(optimizer.opt_state) if isinstance(optimizer, nnx.Optimizer) else optimizer
    names, velocities = _names(name_table, state), _velocities(state)
    if unnamed := [path for path in velocities if path not in names]:
        raise ValueError(f"The name table lacks {listing(unnamed)}.")
    masters = {
        names[path]: np.array(master)
        for found in find_states(state, MasterWeightsState)
        for path, master in leaves_by_path(found.master).items()
        if path in velocities
    }
    pdopt: dict[str, Any] = {
        f"{names[path]}{'_fp32_master_0' * (names[path] in masters)}_velocity_0": np.array(velocity)
        for path, velocity in velocities.items()
    }
    if find_states(state, SparsifyState):
        masks = asp.get_masks(state)
        for path, velocity in velocities.items():
            # Paddle also demands a mask for each weight that it was told to leave dense.
            if path in masks or velocity.ndim in (2, 4):
                mask = np.broadcast_to(masks.get(path, True), velocity.shape)
                pdopt[names[path] + _MASK] = mask.astype(np.float32)
    return pdopt | ({_MASTERS: masters} if masters else {})


def _velocities(state: PyTree) -> dict[str, Any]:
    return {
        path: velocity
        for kind, field in _VELOCITY_FIELDS.items()
        for found in find_states(state, kind)
        for path, velocity in leaves_by_path(getattr(found, field)).items()
    }


def _names(name_table: Any, state: PyTree) -> Mapping[str, str]:
    if not _velocities(state):
        raise ValueError("This optimizer holds no momentum, and only Momentum's state is carried.")
    names = name_table.get(NAME_TABLE, name_table) if isinstance(name_table, Mapping) else None
    if names is None or not all(isinstance(name, str) for name in names.values()):
        raise TypeError(
            "name_table must map the model's keys to Paddle's internal names. Load the .pdparams"
            " with keep_name_table=True, and pass the result."
        )
    return names


class _Transfer:
    """One pass over an optax state, which notes all that does not fit."""

    def __init__(self, pdopt: Mapping[str, Any], names: Mapping[str, str], step: int | None):
        self._names, self._step = names, step
        self._misfits: list[str] = []
        self._used: set[tuple[str, str]] = set()
        self._others: list[str] = []
        self._entries = {
            ("master weight", name): master
            for name, master in pdopt.get(_MASTERS, {}).items()
            if name != NAME_TABLE
        }
        known = set(names.values())
        for key, value in pdopt.items():
            if velocity := _VELOCITY.fullmatch(key):
                self._entries["velocity", velocity[1]] = value
            elif key.endswith(_MASK):
                # Paddle saves the masks of every model in the process; ones until it prunes.
                if (name := key.removesuffix(_MASK)) in known and not np.all(value):
                    self._entries["mask", name] = np.asarray(value) != 0
            elif key not in (_MASTERS, _SCHEDULER, NAME_TABLE):
                self._others.append(key)

    def problems(self) -> list[str]:
        hints = {
            "velocity": "is the .pdparams from the same run?",
            "master weight": "use multi_precision=True and 16-bit parameters",
            "mask": "add an asp.sparsify that prunes this weight",
        }
        if all(key == name for key, name in self._names.items()):
            hints["velocity"] = (
                "this name table has none of Paddle's names. Save the .pdparams with the table that"
                " optimizer_state_dict got, as in io.save(loaded | io.state_dict(model), path)"
            )
        unused = [entry for entry in self._entries if entry not in self._used]
        return [
            *self._misfits,
            *(f"unexpected: the {what} of {name} ({hints[what]})" for what, name in unused),
            *(f"unexpected: {key} (not part of Momentum's state)" for key in self._others),
        ]

    def into(self, state: PyTree) -> PyTree:
        rules: dict[type, Callable[[Any], Any]] = {
            MomentumState: lambda s: self._counted(s._replace(velocity=self._velocity(s.velocity))),
            optax.TraceState: lambda s: s._replace(trace=self._velocity(s.trace)),
            optax.ScaleByScheduleState: self._counted,
            _InjectedSchedule: self._counted,
            MasterWeightsState: self._masters,
            SparsifyState: self._masks,
        }
        return jax.tree.map(
            lambda node: rules[type(node)](node) if type(node) in rules else node,
            state,
            is_leaf=lambda node: type(node) in rules,
        )

    def _counted(self, state: Any) -> Any:
        if self._step is None:
            return state
        return state._replace(count=fitting.like(self._step, state.count))

    def _velocity(self, tree: PyTree) -> PyTree:
        for path in leaves_by_path(tree):
            if path not in self._names:
                self._misfits.append(f"missing: {path} in the name table")
            elif ("velocity", self._names[path]) not in self._entries:
                self._misfits.append(f"missing: the velocity of {path} ({self._names[path]})")
        return self._filled("velocity", tree)

    def _masters(self, state: MasterWeightsState) -> MasterWeightsState:
        # Without Paddle's, master_weights takes the parameters for its masters at the next step.
        masters = self._filled("master weight", state.master)
        return MasterWeightsState(masters, self.into(state.inner_state))

    def _masks(self, state: SparsifyState) -> SparsifyState:
        if not any(what == "mask" for what, _ in self._entries):
            return state
        dense = jax.tree.map(lambda mask: mask | True, state.masks_by_axes)
        return SparsifyState(
            fitting.like(_PAST_ANY_START, state.count),
            {axes: self._filled("mask", masks) for axes, masks in dense.items()},
        )

    def _filled(self, what: str, tree: PyTree) -> PyTree:
        found = {}
        for path, leaf in leaves_by_path(tree).items():
            entry = what, self._names.get(path, "")
            if entry not in self._entries:
                continue
            self._used.add(entry)
            if why := fitting.misfit(self._entries[entry], leaf):
                self._misfits.append(f"the {what} of {path}: {why}")
            else:
                found[path] = fitting.like(self._entries[entry], leaf)
        return with_leaves(tree, found)
