"""Starting, killing and comparing real runs of `paddlejax train`."""

import json
import re
import time

import numpy as np
from PIL import Image

from paddlejax.io._internal import checkpoint_steps
from tests.support import processes

ONE_BLOCK = ["-m", "tests.training.one_block"]
PLAIN = ["--sparsity", "none", "--augment", "none"]  # The least to compile.


def make_folder(root, count, side=8, classes=3):
    """Noisy images, whose class shows faintly in their colour."""
    random = np.random.default_rng(0)
    for i in range(count):
        (folder := root / str(i % classes)).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 200, (side, side, 3), np.uint8)
        pixels[..., i % classes % 3] += 20
        Image.fromarray(pixels).save(folder / f"{i:06}.png")
    return root


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def outcome(out):
    """All that two runs alike must share: the model's and the plot's bytes, and the metrics."""
    metrics = json.loads((out / "metrics.json").read_text())
    del metrics["seconds"]
    names = ("model.safetensors", "model.pdparams", "curves.png")
    return metrics, *((out / name).read_bytes() for name in names)


def newest_step(out):
    return max(checkpoint_steps(out / "checkpoints"), default=0)


def resumed_step(stdout):
    return int(match[1]) if (match := re.search(r"Resumed at step (\d+)", stdout)) else 0


def wait_until(condition, job, timeout=900):
    deadline = time.monotonic() + timeout
    while not condition():
        assert all(process.poll() is None for process in job), processes.results(job)
        assert time.monotonic() < deadline
        time.sleep(0.001)


def is_saving(out):
    return (out / "checkpoints/.unfinished").exists()


def kill_once(command, out, *, mid_save, delay, size=1, victim=0, **options):
    """SIGKILL a process `delay` seconds after a new checkpoint, or after the next one has begun.

    Returns every process's result, once the others have given up by themselves.
    """
    before = newest_step(out)
    with processes.started(command, processes.job_variables(size), **options) as job:
        wait_until(lambda: newest_step(out) > before, job)
        if mid_save:
            wait_until(lambda: is_saving(out), job)
        time.sleep(delay)
        job[victim].kill()
        results = processes.results(job)
    assert results[victim].returncode == -9, results
    assert resumed_step(results[0].stdout) == before
    return results
