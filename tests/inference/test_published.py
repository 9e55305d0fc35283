"""Other people's programs against Paddle's answers. They are not in the repository."""

import shutil

import jax
import numpy as np
import pytest

from paddlejax import inference
from paddlejax.inference import _analysis, _files
from tests.support.helpers import ROOT
from tests.support.recorded_programs import assert_close

SHARED = ROOT.parent / "shared" / "paddle-programs"
pytestmark = pytest.mark.skipif(not SHARED.exists(), reason=f"needs ../shared/{SHARED.name}")


@pytest.mark.parametrize(
    "folder", sorted(file.parent for file in SHARED.glob("*/*/ref.npz")), ids=lambda f: f.name
)
def test_a_program_gives_its_reference(folder):
    model, reference = inference.load(folder), np.load(folder / "ref.npz")
    keys = [f"in_{name}" for name in model.input_names]
    inputs = [reference[key if key in reference else f"in{i}"] for i, key in enumerate(keys)]
    outputs = jax.tree.leaves(model(*inputs))
    assert len(inputs) + len(outputs) == len(reference)
    for i, output in enumerate(outputs):
        assert_close(output, reference[f"out{i}"], 1e-4, f"output {i}")


def test_nothing_is_refused_in_the_programs_that_have_no_weights(tmp_path):
    shutil.unpack_archive(SHARED / "programs-only.tar.xz", tmp_path, filter="data")
    files = sorted(tmp_path.glob("*/*/model.*"))
    assert len(files) == 9
    assert [_analysis.refusals(_files.read_program(file)) for file in files] == [[]] * 9


def test_only_what_paddle_trains_is_a_parameter():
    model = inference.load(SHARED / "exported" / "buffers")
    buffers = {name for name, _ in model.named_buffers()}
    assert {"eager_tmp_0", "eager_tmp_1", "batch_norm1d_0.w_1"} <= buffers
    assert "linear_0.w_0" in dict(model.named_parameters())
