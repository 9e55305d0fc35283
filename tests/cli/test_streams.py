"""A reader that goes away changes neither the work nor the exit status."""

import os
import signal
import subprocess
import sys

import pytest
from tqdm import tqdm

from paddlejax.cli import _main, main
from paddlejax.training.runtime.errors import Stopped, UserError
from tests.cli.commands import refusal
from tests.support import processes
from tests.training import runs


def broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


@pytest.mark.parametrize("is_absent", [False, True])
@pytest.mark.parametrize(
    ("error", "status"),
    [(None, 0), (Stopped("", 143), 143), (UserError(), 2), (KeyboardInterrupt(), 130)],
)
def test_train_goes_on_without_its_streams(monkeypatch, is_absent, error, status):
    steps = []

    def train(arguments):
        print("Resumed", flush=True)
        steps.extend(tqdm(range(3)))
        print("Left in the buffer")
        if error:
            raise error

    with broken_pipe() as out, broken_pipe() as err, monkeypatch.context() as patch:
        patch.setattr(_main, "_train", train)
        patch.setattr(sys, "stdout", None if is_absent else out)
        patch.setattr(sys, "stderr", None if is_absent else err)
        assert main(["train", "--out", "run"]) == status
    assert steps == [0, 1, 2]


def test_a_broken_pipe_is_a_success_only_where_printing_is_the_job(monkeypatch):
    def write(arguments):
        with broken_pipe() as pipe:
            pipe.write("x")

    monkeypatch.setattr(_main, "_train", write)
    assert "Broken pipe" in refusal("train", "--out", "run")
    with broken_pipe() as out, monkeypatch.context() as patch:
        patch.setattr(_main, "_predict", print)
        patch.setattr(sys, "stdout", out)
        assert main(["predict", "run"]) == 0


def test_a_signal_that_also_ends_tee_saves_the_run(tmp_path):
    data, out = runs.make_folder(tmp_path / "data", 30), tmp_path / "run"
    options = ["--out", out, "--epochs", "100000", "--checkpoint-every", "10000000", *runs.PLAIN]
    with subprocess.Popen(
        [sys.executable, *runs.ONE_BLOCK, "paddlejax", "train", data, *options],
        env=processes.environment(**processes.UNOPTIMIZED),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            assert any("dense" in line for line in process.stdout)
            process.stdout.close()
            process.send_signal(signal.SIGTERM)
            assert process.wait(120) == 143
        finally:
            process.kill()
    assert runs.newest_step(out) > 0
