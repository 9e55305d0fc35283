import time

import numpy as np

from paddlejax import inference
from scripts.benchmarks.workloads.programs import inputs


def predict(batch: int, name: str, height: int, width: int) -> inputs.Workload:
    """A plain call, from NumPy to NumPy, as the peers' are."""
    x, started = inputs.pictures(batch, height, width), time.perf_counter()
    model = inference.load(inputs.program(name))
    loaded = time.perf_counter()
    np.asarray(model(x))
    waits = {"load_seconds": loaded - started, "first_call_seconds": time.perf_counter() - loaded}
    return inputs.checked(lambda: np.asarray(model(x)), **waits)
