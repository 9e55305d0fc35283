"""Checkpoints that released versions wrote. They must always resume, so never write them again."""

import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from paddlejax import io
from paddlejax.training.settings import Settings
from paddlejax.training.train import train
from tests.training.one_block import one_block

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_resumes_and_is_followed_by_newer_ones(tmp_path, version):
    directory = shutil.copytree(HERE / f"checkpoints-v{version}", tmp_path / "copy")
    blank = {"w": np.zeros((2, 3), jnp.bfloat16), "key": jax.random.key(0), "at": [0, ""]}
    state, step = io.Checkpoints(directory).resume(blank)
    assert (step, state["w"].tolist(), state["at"]) == (12, [[0, 1, 2], [3, 4, 5]], [3, "é"])
    assert state["key"] == jax.random.key(5)
    with io.Checkpoints(directory, keep=1) as checkpoints:
        checkpoints.save(12, state)
        checkpoints.save(13, state)
        assert checkpoints.resume(blank)[0]["w"].tobytes() == state["w"].tobytes()
    assert not (directory / "12").exists()


def test_run_folder_version_1_resumes(tmp_path):
    """The sample is two epochs on the digits with a model of one block, stopped part-way."""

    def stop_there(step, steps, is_complete):
        raise InterruptedError(f"{step} of {steps}, complete: {is_complete}")

    out = shutil.copytree(HERE / "run-v1", tmp_path / "copy")
    options = {"layout": None, "image_size": None, "overwrite": False, "on_resume": stop_there}
    with one_block(), pytest.raises(InterruptedError, match="30 of 46, complete: False"):
        train(None, out, Settings(epochs=2), **options)
