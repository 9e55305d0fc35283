"""Real runs, killed and started again."""

import json
import shutil
import signal

import numpy as np
import pytest
import safetensors.numpy

from paddlejax.io._checkpoints import files as checkpoint_files
from tests.cli.commands import refusal, run
from tests.support import processes
from tests.support.helpers import COMPILATION_CACHE
from tests.training import runs
from tests.training.one_block import one_block

STEPS = 120
OPTIONS = ["--epochs", 24, "--batch-size", 9, "--augment", "crop", "--checkpoint-every", 7]
ALONE = {"cache": COMPILATION_CACHE}
# `train` must switch the cache off in a job, which would hang on it. So each process compiles.
IN_A_JOB = {**ALONE, **processes.UNOPTIMIZED}


@pytest.fixture(scope="module", autouse=True)
def _small_model():
    with one_block():
        yield


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return runs.make_folder(tmp_path_factory.mktemp("data"), 52)


def command(data, out, *more):
    return [*runs.ONE_BLOCK, "paddlejax", "train", data, "--out", out, *OPTIONS, *more]


def finish(data, out, *more):
    """Train to the end in this process. Returns what was printed to each stream."""
    status, stdout, stderr = run(
        "train", data, "--out", out, *OPTIONS, "--checkpoint-every", STEPS, *more
    )
    assert status == 0, stderr
    return stdout, stderr


@pytest.fixture(scope="module")
def left_alone(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("left-alone")
    finish(data, out)
    return out


@pytest.fixture(scope="module")
def killed(data, left_alone, tmp_path_factory):
    """A run that was killed as it saved."""
    out = tmp_path_factory.mktemp("killed")
    runs.kill_once(command(data, out), out, mid_save=True, delay=0, **ALONE)
    return out


@pytest.fixture
def out(killed, tmp_path):
    return shutil.copytree(killed, tmp_path / "run")


def assert_starts_afresh(data, out, *more):
    """With another seed, which unlike other settings leaves the step's program as it is."""
    assert "Resumed" not in finish(data, out, "--seed", 1, "--checkpoint-every", 100, *more)[0]
    metrics = runs.outcome(out)[0]
    assert (metrics["settings"]["seed"], len(metrics["history"])) == (1, 24)
    assert sorted(checkpoint_files.steps_in(out / "checkpoints")) == [100, STEPS]


def assert_close(out, reference):
    (metrics, model, *_), (expected, expected_model, *_) = map(runs.outcome, (out, reference))
    assert metrics["accuracy"] == expected["accuracy"]
    for epoch, expected_epoch in zip(metrics["history"], expected["history"], strict=True):
        assert epoch == pytest.approx(expected_epoch, abs=1e-2)
    weights = safetensors.numpy.load(model)
    for key, weight in safetensors.numpy.load(expected_model).items():
        np.testing.assert_allclose(weights[key], weight, atol=1e-2, err_msg=key)


def test_kills_a_sigterm_and_damage_change_no_bit(data, left_alone, out):
    runs.kill_once(command(data, out), out, mid_save=False, delay=0.02, **ALONE)

    before = runs.newest_step(out)
    with processes.started(command(data, out), [{}], **ALONE) as job:
        runs.wait_until(lambda: runs.newest_step(out) > before, job)
        job[0].send_signal(signal.SIGSTOP)
        assert "Another run is using" in refusal("train", data, "--out", out, "--overwrite")
        job[0].terminate()
        job[0].send_signal(signal.SIGCONT)
        [stopped] = processes.results(job)
    step = runs.newest_step(out)
    assert stopped.returncode == 143
    assert f"SIGTERM stopped the run at step {step}, which is saved" in stopped.stderr

    files = (path for path in (out / f"checkpoints/{step}").rglob("*") if path.is_file())
    max(files, key=lambda path: path.stat().st_size).write_bytes(b"")
    stdout, stderr = finish(data, out)
    assert f"checkpoint {step} is damaged" in stderr
    assert before < runs.resumed_step(stdout) < step
    assert runs.outcome(out) == runs.outcome(left_alone)


def test_a_run_goes_on_in_two_processes_that_stop_together(data, left_alone, out):
    before = runs.newest_step(out)
    arguments = command(data, out, "--shard")
    with processes.started(arguments, processes.job_variables(2), **IN_A_JOB) as job:
        runs.wait_until(lambda: runs.newest_step(out) > before, job)
        job[1].terminate()
        first, second = processes.results(job)
    assert (first.returncode, second.returncode) == (143, 143), (first.stderr, second.stderr)
    assert f"at step {runs.newest_step(out)}, which is saved" in first.stderr
    assert (first.stdout, second.stdout) == (f"Resumed at step {before} of {STEPS}.\n", "")
    assert "%|" not in second.stderr

    # Nine images a step do not split evenly, and neither do an epoch's 42.
    saved = checkpoint_files.verified(out / "checkpoints", runs.newest_step(out))
    history = json.loads(saved["leaves"]["progress"]["value"])["history"]
    assert len(history) > before // 5
    for epoch, alone in zip(history[:4], runs.outcome(left_alone)[0]["history"], strict=False):
        assert epoch == pytest.approx(alone, abs=1e-4)


def test_a_job_that_loses_either_worker_ends_as_one_left_alone(data, tmp_path):
    whole, out = tmp_path / "whole", tmp_path / "run"
    processes.run_job(command(data, whole), 2, **IN_A_JOB)
    for victim in (1, 0):
        results = runs.kill_once(
            command(data, out), out, mid_save=True, delay=0, size=2, victim=victim, **IN_A_JOB
        )
        assert results[1 - victim].returncode
        assert victim == 0 or "A process of the job was lost" in results[0].stderr
    moved = shutil.copytree(out, tmp_path / "moved")
    processes.run_job(command(data, out), 2, **IN_A_JOB)
    assert runs.outcome(out) == runs.outcome(whole)

    assert runs.resumed_step(finish(data, moved)[0]) > 0
    assert_close(moved, whole)


def test_processes_that_were_started_differently_all_refuse(data, tmp_path):
    first, second = processes.job_variables(2)
    with (
        processes.started(command(data, tmp_path / "run"), [first]) as one,
        processes.started(command(data, tmp_path / "run", "--seed", 1), [second]) as other,
    ):
        for result in processes.results(one + other):
            assert result.returncode == 2
            assert "Processes 0 and 1 differ in --seed." in result.stderr
    assert not (tmp_path / "run").exists()


def test_a_full_disk_stops_the_run_and_loses_nothing(data, left_alone, out):
    limit = "import resource, runpy, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (30000,) * 2)"
    code = f"{limit}; runpy.run_module('tests.training.one_block', run_name='__main__')"
    before = runs.newest_step(out)
    reads_only = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 10**6}  # Entries would be cut off.
    with processes.started(["-c", code, *command(data, out)[2:]], [reads_only], **ALONE) as job:
        [result] = processes.results(job)
    assert (result.returncode, runs.newest_step(out)) == (2, before)
    assert "File too large. The earlier checkpoints are intact." in result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    finish(data, out)
    assert runs.outcome(out) == runs.outcome(left_alone)


def test_lost_results_are_made_again_and_overwrite_starts_afresh(data, left_alone, tmp_path):
    out = shutil.copytree(left_alone, tmp_path / "run")
    (out / "model.safetensors").unlink()
    kept = (out / "metrics.json").read_bytes()
    stdout, _ = finish(data, out)
    assert runs.resumed_step(stdout) == STEPS
    assert "Wrote model.safetensors to" in stdout
    assert (runs.outcome(out), (out / "metrics.json").read_bytes()) == (
        runs.outcome(left_alone),
        kept,
    )

    assert_starts_afresh(data, out, "--overwrite")


def test_other_settings_data_or_weights_are_refused_by_name(data, left_alone, out):
    def refused(data, *more):
        return refusal("train", data, "--out", out, *OPTIONS, *more)

    before = runs.contents(out / "checkpoints")
    assert "settings: --seed was 0 and is now 1. " in refused(data, "--seed", 1)
    assert "settings: --image-size was 8 x 8 and is now 6 x 6. " in refused(data, "--image-size", 6)
    assert "settings: --init was none and is now a file. " in refused(data, "--init", left_alone)
    other = shutil.copytree(data, out.parent / "other")
    shutil.copy(other / "0/000003.png", other / "0/000000.png")
    assert "settings: DATA has other content. " in refused(other)
    assert "is now 1; DATA has other content. " in refused(other, "--seed", 1)
    assert runs.contents(out / "checkpoints") == before


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (json.dumps({"format_version": 2}), "Upgrade paddlejax"),
        ("{", "run.json is damaged"),
        (None, "no run.json says of which run"),
    ],
)
def test_a_folder_without_a_record_that_fits_is_left_alone(data, out, record, message):
    (out / "run.json").write_text(record) if record else (out / "run.json").unlink()
    before = runs.contents(out)
    assert message in refusal("train", data, "--out", out, *OPTIONS)
    assert runs.contents(out) == before


def test_the_weights_to_start_from_are_known_by_content(data, left_alone, tmp_path):
    first = shutil.copy(left_alone / "model.pdparams", tmp_path / "first.pdparams")
    train = ["train", data, "--out", tmp_path / "run", "--epochs", 1, *runs.PLAIN, "--init"]
    assert run(*train, first)[0] == 0
    assert "The run is finished" in run(*train, left_alone / "model.pdparams")[1]
    shutil.copy(tmp_path / "run/model.pdparams", first)
    assert "settings: --init has other content. " in refusal(*train, first)


def test_a_run_that_diverged_late_gives_way_to_other_settings(data, out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("paddlejax.training.results.run._FEW_STEPS", 0)
        patch.setattr("paddlejax.training.loop._DIVERGED_LOSS", 0)
        before = runs.newest_step(out)
        status, _, err = run("train", data, "--out", out, *OPTIONS)
    assert (status, "diverged" in err, runs.newest_step(out)) == (2, True, before)
    assert_starts_afresh(data, out)
