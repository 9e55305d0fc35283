"""What a run has measured so far, and saving it together with the state."""

import dataclasses
import json
import logging
import time
import warnings
from dataclasses import dataclass, field
from typing import Any, TypeVar

from paddlejax import io
from paddlejax.training.results.run import Run
from paddlejax.training.runtime import team
from paddlejax.training.runtime.errors import UserError

State = TypeVar("State")

_log = logging.getLogger(__name__)

_KEPT_CHECKPOINTS = 2


@dataclass
class Progress:
    """`step` is also the position in the data, whose order the seed decides.

    The history has the mean loss and held-out accuracy of each epoch.
    """

    step: int = 0
    seconds: float = 0.0
    epoch_loss: float = 0.0
    dense_accuracy: float | None = None
    history: list[dict[str, float]] = field(default_factory=list)


class Keeper:
    """The checkpoints of a run that this attempt took up at `started`."""

    def __init__(self, run: Run, started: float) -> None:
        self._run, self._started = run, started
        self.checkpoints = io.Checkpoints(run.checkpoints, keep=_KEPT_CHECKPOINTS)
        self.saved_step: int | None = None

    @property
    def seconds(self) -> float:
        """In this attempt, and in earlier ones up to the checkpoint."""
        return time.monotonic() - self._started

    def resume(self, like: State) -> tuple[State, Progress]:
        blank: dict[str, Any] = {"state": like, "progress": ""}
        try:
            with warnings.catch_warnings(record=True) as notes:
                warnings.simplefilter("always", UserWarning)
                found, self.saved_step = self.checkpoints.resume(blank)
        except ValueError as error:
            raise UserError(str(error)) from error
        for note in notes:
            if note.category is UserWarning:
                _log.warning("Warning: %s", note.message)
        progress = Progress(**json.loads(found["progress"]))
        self._started -= progress.seconds
        return found["state"], progress

    def save(self, state: object, progress: Progress) -> None:
        if progress.step == self.saved_step:
            return
        team.on_first(self._run.begin)
        text = json.dumps(dataclasses.asdict(progress) | {"seconds": self.seconds})
        self.checkpoints.save(progress.step, {"state": state, "progress": text})
        self.saved_step = progress.step
