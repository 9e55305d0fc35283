from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scripts.benchmarks.inputs import fingerprint, normal

Workload = tuple[Callable[[], Any], dict[str, Any]]


def arrays(batch: int, time: int, classes: int, width: int) -> tuple[np.ndarray, ...]:
    """Time-major scores, labels, and the lengths of both. Rows are from half full to full."""
    labels = np.random.RandomState(0).randint(1, classes, (batch, width), np.int32)
    lengths = (np.linspace(most, most // 2, batch).astype(np.int64) for most in (time, width))
    return normal(time, batch, classes), labels, *lengths


def checked(
    run: Callable[[], Sequence[Any]], to_numpy: Callable[..., Any] = np.asarray
) -> Workload:
    """Logarithms, so that the loss and the gradient count alike."""
    return run, {"check": [np.log(fingerprint(to_numpy(output))) for output in run()]}
