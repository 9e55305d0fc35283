"""Filling an optax state from a `.pdopt`, and noting all that does not fit."""

import re
import statistics
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import numpy as np
import optax

from paddlejax._core import fitting
from paddlejax._core.paths import PyTree, leaves_by_path, with_leaves
from paddlejax.asp import SparsifyState
from paddlejax.io._paddle.conventions import NAME_TABLE
from paddlejax.io._state.pdopt_entries import (
    ENTRIES,
    MASK,
    MASTERS,
    OPTIMIZERS,
    PLATEAU_FIELDS,
    SCHEDULER,
    UNDERFLOW,
    Entries,
    carried_states,
    tracked_leaves,
)
from paddlejax.optimizer import LookaheadState, MasterWeightsState
from paddlejax.optimizer.lr import PlateauState

# optax does not export it. Making a real one would start JAX, which could then join no job.
_InjectedSchedule = type(jax.eval_shape(optax.schedules.WrappedSchedule(abs).init))
SCHEDULE_STATES = optax.ScaleByScheduleState, _InjectedSchedule
# A sparsify whose count is past its start_step never prunes again.
_PAST_ANY_START = 2**30 + 1


def filled(
    state: PyTree, pdopt: Mapping[str, Any], names: Mapping[str, str], step: int | None
) -> tuple[PyTree, list[str]]:
    """`state` with all of `pdopt` that fits it, and a line for each thing that does not."""
    tables = [ENTRIES[type(part)] for part in carried_states(state)]
    wanted = {entry for table in tables for entry in (*table.slots, *table.numbers())}
    transfer = _Transfer(pdopt, names, step, wanted)
    return transfer.into(state), transfer.problems()


class _Transfer:
    """One pass over an optax state."""

    def __init__(
        self,
        pdopt: Mapping[str, Any],
        names: Mapping[str, str],
        step: int | None,
        wanted: Collection[str],
    ):
        self._names, self._step, self._scheduler = names, step, pdopt.get(SCHEDULER, {})
        self._misfits: list[str] = []
        self._used: set[tuple[str, str]] = set()
        self._others: list[str] = []
        self._entries = {
            ("master weight", name): master
            for name, master in pdopt.get(MASTERS, {}).items()
            if name != NAME_TABLE
        }
        known = set(names.values())
        pattern = re.compile(rf"(.+?)(?:_fp32_master_\d+)?_({'|'.join(wanted)})_\d+")
        for key, value in pdopt.items():
            if wanted and (match := pattern.fullmatch(key)):
                self._entries[match[2], match[1]] = value
            elif key.endswith(MASK):
                # Paddle saves the masks of every model in the process; ones until it prunes.
                if (name := key.removesuffix(MASK)) in known and not np.all(value):
                    self._entries["mask", name] = np.asarray(value) != 0
            elif key not in (MASTERS, SCHEDULER, NAME_TABLE):
                self._others.append(key)

    def problems(self) -> list[str]:
        hints = {
            "moment2_max": "use amsgrad=True",
            "master weight": "use multi_precision=True and 16-bit parameters",
            "mask": "add an asp.sparsify that prunes this weight",
        }
        usual = "is the .pdparams from the same run, and are the same parameters frozen?"
        if all(key == name for key, name in self._names.items()):
            usual = (
                "this name table has none of Paddle's names. Save the .pdparams with the table that"
                " optimizer_state_dict got, as in io.save(loaded | io.state_dict(model), path)"
            )
        unused = [entry for entry in self._entries if entry not in self._used]
        return [
            *dict.fromkeys(self._misfits),
            *(
                f"unexpected: the {what} of {name} ({hints.get(what, usual)})"
                for what, name in unused
            ),
            *(f"unexpected: {key} (not part of this optimizer's state)" for key in self._others),
        ]

    def into(self, state: PyTree) -> PyTree:
        rules: dict[type, Callable[[Any], Any]] = {
            **dict.fromkeys(OPTIMIZERS, self._optimizer),
            **dict.fromkeys(SCHEDULE_STATES, self._counted),
            PlateauState: self._plateau,
            LookaheadState: self._lookahead,
            MasterWeightsState: self._masters,
            SparsifyState: self._masks,
        }
        return jax.tree.map(
            lambda node: rules[type(node)](node) if type(node) in rules else node,
            state,
            is_leaf=lambda node: type(node) in rules,
        )

    def _counted(self, state: Any) -> Any:
        if self._step is None or "count" not in state._fields:
            return state
        return state._replace(count=fitting.like(self._step, state.count))

    def _optimizer(self, state: Any) -> Any:
        entries, paths = OPTIMIZERS[type(state)], tracked_leaves(state)
        fields = {}
        for entry, field in entries.slots.items():
            if (tree := getattr(state, field)) is not None:
                self._present(entry, paths)
                fields[field] = self._filled(entry, tree)
            elif entry in entries.idle:
                self._used |= {(entry, self._names.get(path, "")) for path in paths}
        for field, number in self._scalars(entries, paths).items():
            fields[field] = fitting.like(number, getattr(state, field))
        return self._counted(state._replace(**fields))

    def _scalars(self, entries: Entries, paths: Collection[str]) -> dict[str, float]:
        found = {entry: self._shared(entry, paths) for entry in entries.numbers()}
        numbers = {entry: number for entry, number in found.items() if number is not None}
        fields = {field: numbers[e] for e, field in entries.scalars.items() if e in numbers}
        if entries.steps and len(numbers) == len(found):
            steps = entries.steps.read(numbers)
            if (steps := self._step if steps is None else steps) is None:
                self._misfits.append(f"{entries.steps.entry} has underflowed: pass step=")
            else:
                fields["steps"] = steps
        return fields

    def _shared(self, entry: str, paths: Collection[str]) -> float | None:
        """The one number that Paddle keeps a copy of for each parameter."""
        numbers = {}
        for path in self._present(entry, paths):
            self._used.add(key := (entry, self._names[path]))
            value = np.asarray(self._entries[key])
            if why := fitting.misfit(value, np.broadcast_to(0.0, value.shape)):
                self._misfits.append(f"the {entry} of {path}: {why}")
            elif not np.all(np.isfinite(value) & (value >= 0)):
                self._misfits.append(f"the {entry} of {path}: negative or not finite")
            elif value.size:
                numbers[path] = float(value.flat[0])
        if not numbers:
            return None
        usual = statistics.median_low(numbers.values())
        self._misfits += [
            f"the {entry} of {path}: {number:g}, but others have {usual:g}. Parameters with other"
            " betas, or that joined the run later, need a group of their own in optax.partition"
            for path, number in numbers.items()
            if abs(number - usual) > 1e-5 * usual + UNDERFLOW
        ]
        return usual

    def _present(self, entry: str, paths: Collection[str]) -> list[str]:
        """Those of `paths` that have this entry. The others are noted."""
        present = []
        for path in paths:
            if path not in self._names:
                self._misfits.append(f"missing: {path} in the name table")
            elif (entry, self._names[path]) not in self._entries:
                self._misfits.append(f"missing: the {entry} of {path} ({self._names[path]})")
            else:
                present.append(path)
        return present

    def _plateau(self, state: PlateauState) -> PlateauState:
        if lacking := [field for field in PLATEAU_FIELDS if field not in self._scheduler]:
            self._misfits.append(f"missing: ReduceOnPlateau's {', '.join(lacking)} in {SCHEDULER}")
            return state
        saved = {field: self._scheduler[field] for field in PLATEAU_FIELDS} | {"steps_in_epoch": 0}
        if saved["best"] is None:  # Paddle had seen no value.
            del saved["best"]
        return state._replace(**{f: fitting.like(x, getattr(state, f)) for f, x in saved.items()})

    def _lookahead(self, state: LookaheadState) -> LookaheadState:
        state = state._replace(inner_state=self.into(state.inner_state))
        if not any(what == "slow" for what, _ in self._entries):
            return state
        # With no step to count from, the next update starts the slow weights again, as in Paddle.
        self._present("slow", tracked_leaves(state))
        return self._counted(state._replace(slow=self._filled("slow", state.slow)))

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
