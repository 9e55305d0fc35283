"""Which entry of a `.pdopt` is which field of an optimizer's state."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import optax

from paddlejax import optimizer
from paddlejax._core.paths import PyTree, leaves_by_path
from paddlejax._core.state import find_states

MASTERS, SCHEDULER, MASK = "master_weights", "LR_Scheduler", ".asp_mask"
PLATEAU_FIELDS = "cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"

# Below this a power in float32 is about to underflow, and no longer tells its exponent.
UNDERFLOW = 1e-30
_NADAM_BASE = 0.96
_LONG_AGO = 2.0**24


class Steps(NamedTuple):
    """The entry that tells the field `steps`. `read` gives None where it no longer can."""

    entry: str
    write: Callable[[Any], float]
    read: Callable[[Mapping[str, float]], float | None]


class Entries(NamedTuple):
    """Paddle keeps each entry for each parameter, under the key `{name}_{entry}_0`.

    Attributes:
        slots: `{entry: field}` for trees like the parameters.
        scalars: `{entry: field}` for numbers that we keep once for all parameters.
        steps: For a rule that counts its own steps.
        is_broadcast: Whether Paddle repeats those in the parameter's shape, and not in `[1]`.
        idle: The slots that Paddle keeps even when their option is off.
    """

    slots: Mapping[str, str]
    scalars: Mapping[str, str] = {}
    steps: Steps | None = None
    is_broadcast: bool = False
    idle: tuple[str, ...] = ()

    def numbers(self) -> list[str]:
        return [*self.scalars, *([self.steps.entry] if self.steps else [])]


def _nadam_steps(entries: Mapping[str, float]) -> float | None:
    power = entries["momentum_decay_pow"]
    return round(math.log(power, _NADAM_BASE)) if power > UNDERFLOW else None


def _radam_steps(entries: Mapping[str, float]) -> float:
    power = entries["beta2_pow"]  # Once that has vanished, so has every effect of the count.
    return round(entries["rho"] * (1 - power) / power) if power > UNDERFLOW else _LONG_AGO


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


OPTIMIZERS: dict[type, Entries] = {
    optimizer.SGDState: Entries({}),
    optimizer.MomentumState: Entries(_same("velocity")),
    optax.TraceState: Entries({"velocity": "trace"}),
    optimizer.AdamState: Entries(
        _same("moment1", "moment2", "moment2_max"),
        {"beta1_pow_acc": "beta1_pow", "beta2_pow_acc": "beta2_pow"},
    ),
    optimizer.AdamaxState: Entries(_same("moment", "inf_norm"), {"beta1_pow_acc": "beta1_pow"}),
    optimizer.AdagradState: Entries(_same("moment")),
    optimizer.AdadeltaState: Entries(
        {"_avg_squared_grad": "avg_squared_grad", "_avg_squared_update": "avg_squared_update"}
    ),
    optimizer.RMSPropState: Entries(
        _same("mean_square", "mean_grad", "momentum"), idle=("mean_grad", "momentum")
    ),
    optimizer.NAdamState: Entries(
        _same("moment1", "moment2"),
        _same("beta2_pow", "mu_product"),
        Steps("momentum_decay_pow", lambda state: _NADAM_BASE ** float(state.steps), _nadam_steps),
        is_broadcast=True,
    ),
    optimizer.RAdamState: Entries(
        _same("moment1", "moment2"),
        _same("beta1_pow", "beta2_pow", "rho"),
        Steps("rho", lambda state: float(state.rho), _radam_steps),
        is_broadcast=True,
    ),
}
ENTRIES: dict[type, Entries] = OPTIMIZERS | {optimizer.LookaheadState: Entries(_same("slow"))}


def carried_states(opt_state: PyTree) -> Iterator[Any]:
    """Each part of an optax state that has entries."""
    for kind in ENTRIES:
        yield from find_states(opt_state, kind)


def tracked_leaves(state: Any) -> dict[str, Any]:
    """One slot of each parameter that such a part has slots for."""
    fields = ENTRIES[type(state)].slots.values()
    return leaves_by_path(next((getattr(state, field) for field in fields), None))


def entries_of(state: Any) -> Iterator[tuple[str, str, np.ndarray]]:
    """`(path, entry, a NumPy copy of its value)` for all that Paddle keeps of such a part."""
    entries, tracked = ENTRIES[type(state)], tracked_leaves(state)
    for entry, field in entries.slots.items():
        slots = leaves_by_path(getattr(state, field))
        for path, like in tracked.items():
            if path in slots:
                yield path, entry, np.array(slots[path])
            elif entry in entries.idle:
                yield path, entry, np.zeros(like.shape, like.dtype)
    numbers = {entry: float(getattr(state, field)) for entry, field in entries.scalars.items()}
    if entries.steps:
        numbers[entries.steps.entry] = entries.steps.write(state)
    for entry, number in numbers.items():
        for path, like in tracked.items():
            yield (
                path,
                entry,
                np.full(like.shape if entries.is_broadcast else 1, number, like.dtype),
            )
