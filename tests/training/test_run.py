"""A finished run's folder, from which files have been deleted."""

import contextlib

import pytest

from paddlejax.training.results.run import Run
from paddlejax.training.results.run_folder import RUN_FILES
from paddlejax.training.runtime.errors import UserError
from tests.training.runs import contents

FACTS = {"steps": 10, "asked": {}, "chosen": {}, "survey": {}}


def attempt(folder, content, overwrite=False, step=None):
    with contextlib.closing(Run(folder, overwrite)) as run:
        run.open()
        if run.plan(FACTS)["resumes"]:
            run.check_start(step)
        return run.finish(dict.fromkeys(RUN_FILES, content))


@pytest.fixture
def folder(tmp_path):
    assert attempt(tmp_path, b"first") == list(RUN_FILES)
    (tmp_path / "curves.png").unlink()
    return tmp_path


@pytest.mark.parametrize("step", [None, 7])
def test_a_result_is_not_made_again_from_another_model(folder, step):
    if step:
        (folder / f"checkpoints/{step}").mkdir(parents=True)
    before = contents(folder)
    with pytest.raises(UserError, match=r"curves\.png cannot be made again.*--overwrite"):
        attempt(folder, b"second", step=step)
    assert contents(folder) == before
    assert attempt(folder, b"second", overwrite=True) == list(RUN_FILES)


def test_only_what_was_written_is_listed(folder):
    (folder / "checkpoints/10").mkdir(parents=True)
    assert attempt(folder, b"second", step=10) == ["curves.png"]
    assert (folder / "metrics.json").read_bytes() == b"first"


def test_with_nothing_left_it_says_that_it_starts_afresh(folder, caplog):
    for name in RUN_FILES:
        (folder / name).unlink(missing_ok=True)
    assert attempt(folder, b"second") == list(RUN_FILES)
    assert "starts from step 0" in caplog.text
