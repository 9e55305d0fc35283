"""The rehearsal of a run on a GPU, and what a real run relies on."""

import functools
import json
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import kernels_pallas
from kernels_pallas import pack_2_4
from kernels_pallas._runtime import dispatch
from scripts.benchmarks import inputs
from scripts.benchmarks import rows as benchmark
from scripts.benchmarks.kernel_calls import count_kernel_calls
from scripts.benchmarks.workloads.fused import inputs as fused_inputs
from scripts.benchmarks.workloads.fused import with_jax, with_paddlejax
from scripts.checks.device import command, lanes, results, rows, schedule, tables
from scripts.checks.device.parts import (
    attention,
    derivatives,
    errors,
    kernels,
    numpy_resnet,
    resnet,
)
from tests.kernels_pallas.conftest import stand_in_for_cudnn
from tests.support import processes
from tests.support.helpers import COMPILATION_CACHE, ROOT

FULL_SIZE = rows.choose([], rows.Setup())
CASES = {f"{module.__name__}.check": module.case for module in (kernels, attention, derivatives)}
FAULTS = """
import os, time

def right(): return {"errors": {"sum": 0.5}}
def wrong(): return {"errors": {"sum": 7.0}}
def nan(): return {"errors": {"sum": float("nan")}}
def raises(): raise ValueError("no good")
def crash(): os.abort()
def hang(): time.sleep(600)
def absent(): import no_such_package
"""


def device(*arguments):
    return subprocess.run(
        [sys.executable, ROOT / "scripts" / "device.py", *map(str, arguments)],
        env=processes.environment(cache=COMPILATION_CACHE),
        capture_output=True,
        text=True,
    )


def test_the_rehearsal_passes_a_row_of_every_group(tmp_path, capsys):
    limits = "--seconds", 3000, "--row-seconds", 1000  # Other tests share the machine.
    run = device("--rehearse", "--out", tmp_path, "--jobs", 1, *limits)
    assert run.returncode == 0, run.stdout + run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["device.json"]
    content = results.load(tmp_path / "device.json")
    assert content["machine"]["versions"]["jax"] == jax.__version__
    ran = [row for row in FULL_SIZE if content["rows"].get(row.name, {}).get("status") == "passed"]
    assert {*map(rows.group, ran)} == {*map(rows.group, FULL_SIZE)}
    timing = content["rows"]["timings/causal_softmax/both/bfloat16"]
    assert timing["share_of_bandwidth"] > 0
    assert timing["libraries"]["plain JAX"]["status"] == "passed"
    assert timing["libraries"]["torch.compile"]["status"] in ("passed", "absent")

    assert command.main(["--table", str(tmp_path / "device.json")]) == 0
    table = capsys.readouterr().out
    assert table in run.stdout
    assert "A rehearsal on a CPU" in table
    assert "| kernels/causal_softmax | 1 passed |" in table


def test_without_a_gpu_a_run_says_so_and_fails(tmp_path):
    run = device("--out", tmp_path, "io/summary")
    assert run.returncode == 1
    assert "this jax has no gpu" in run.stdout
    assert results.load(tmp_path / "device.json")["rows"] == {"io/summary": {"status": "not run"}}


def test_rows_are_chosen_by_name():
    def names(*wanted):
        return [row.name for row in rows.choose(wanted, rows.Setup())]

    assert len(set(names())) == len(FULL_SIZE)
    assert names("io/", "trainer") == ["resnet/trainer", "io/export_model", "io/summary"]
    assert names("forward/float32")[0] == rows.BANDWIDTH
    with pytest.raises(ValueError, match="kernals"):
        names("io/", "kernals")


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    """Runs checks by their name in `FAULTS`. Returns the file's rows, and the rows left over."""
    (tmp_path / "faults.py").write_text(FAULTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    def run(checks, seconds, row_seconds):
        record = results.Results(tmp_path / "device.json", [row.name for row in checks], True)
        deadline = time.monotonic() + seconds
        left = schedule.run(checks, [lanes.Checker("cpu")], record.record, deadline, row_seconds)
        text = (tmp_path / "device.json").read_text()
        return json.loads(text, parse_constant=pytest.fail), left

    return run


def test_each_kind_of_fault_is_recorded_and_the_rest_goes_on(faulty):
    expected = {
        "wrong": ("failed", "sum is 7 tolerances off"),
        "nan": ("failed", "sum is nan tolerances off"),
        "raises": ("failed", "ValueError: no good"),
        "absent": ("absent", "needs no_such_package"),
        "hang": ("hung", "it gave no answer in time"),
        "crash": ("crashed", "its process died with status -6"),
        "right": ("passed", None),
    }
    checks = [rows.Check(name, f"faults.{name}") for name in expected]
    checks.append(rows.Check("no kernel", "faults.right", kernel_calls=2))
    expected["no kernel"] = "failed", "it calls 0 kernels, not 2"
    content, left = faulty(checks, 600, 8)
    found = content["rows"]
    assert {name: (row["status"], row.get("detail")) for name, row in found.items()} == expected
    assert left == []
    for name in ("raises", "hang", "crash"):
        assert f"in {name}" in found[name]["log"]
    assert "| nan | 1 failed | not finite |" in tables.markdown(content)


def test_the_deadline_ends_a_run(faulty):
    checks, started = [rows.Check(f, f"faults.{f}") for f in ("hang", "right")], time.monotonic()
    content, left = faulty(checks, 1, 600)
    assert time.monotonic() - started < 1 + 8
    assert [row["status"] for row in content["rows"].values()] == ["not run", "not run"]
    assert set(left) == set(checks)


def test_a_peer_that_disagrees_or_hangs_costs_only_its_own_time(monkeypatch):
    asked = []

    def ask(worker, request, *_):
        asked.append(worker._library)
        if worker._library == "torch.compile":
            raise lanes.harness.Unavailable("late", "hung")
        check = 2.0 if worker._library == "torch" else 1.0
        answers = {"prepare": {"check": check, "kernel_calls": 2}, "time": {"seconds": [0.5]}}
        return answers.get(request, {"steps": 1})

    monkeypatch.setattr(lanes.harness.Worker, "ask", ask)
    timer, timing = lanes.Timer("gpu"), rows.choose(["timings/causal"], rows.Setup())[1]
    first, second = (timer.run(timing, time.monotonic() + 60) for _ in range(2))
    assert first["status"] == second["status"] == "failed"
    assert asked.count("torch.compile") == 1
    table = tables.markdown({"machine": {}, "rows": {timing.name: first}})
    assert "| 500 | 500 | failed | hung | 1.00 |" in table


@pytest.mark.parametrize(
    "name", ["/boolean/", "/padding/", "/unmasked/", "1035x1032", "y/smoothed/1027", "/default/"]
)
def test_a_kernel_check_passes_right_answers_and_fails_slightly_wrong_ones(name, monkeypatch):
    row = rows.choose([name], rows.Setup(rehearsal=True, kernel="xla"))[1]
    function = getattr(kernels_pallas, row.arguments[0])
    assert row.arguments[3] == "float32"
    assert max(kernels.check(*row.arguments)["errors"].values()) <= 1
    monkeypatch.setattr(kernels_pallas, row.arguments[0], lambda *a, **k: 1.001 * function(*a, **k))
    assert min(kernels.check(*row.arguments)["errors"].values()) > 1


def test_the_resnets_tolerances_admit_tf32_and_not_a_wrong_gradient():
    def truncated(x):
        return (x.astype(np.float32).view(np.int32) & -(2**13)).view(np.float32).astype(float)

    arguments = resnet.seeded(resnet.abstract_model()[1]), *inputs.batch(16, 32)
    exact, (logits, gradients) = (numpy_resnet.step(*arguments, f) for f in (np.asarray, truncated))
    assert max(resnet.compare((logits, gradients), exact, errors.TF32).values()) < 0.7
    assert min(resnet.compare((logits, gradients), exact, errors.FLOAT32).values()) > 1
    gradients["layer2.0.conv1.weight"] = gradients["layer2.0.conv1.weight"].swapaxes(2, 3)
    assert resnet.compare((logits, gradients), exact, errors.TF32)["worst gradient"] > 1


@pytest.fixture
def calls_on_h100(monkeypatch):
    if jax.__version_info__ < (0, 11, 2):
        pytest.skip("Mosaic GPU needs jax 0.11.2")
    card = SimpleNamespace(device_kind="NVIDIA H100", compute_capability="9.0")
    monkeypatch.setattr(dispatch, "default_device", lambda: card)
    stand_in_for_cudnn(monkeypatch)
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    return lambda traced: count_kernel_calls(traced.lower(lowering_platforms=("cuda",)))


def trace_workload(work, monkeypatch):
    """Our program for a row of the benchmark, with no large array made."""

    def shape_of(x):
        dtypes = {"float32": work.settings.dtype, "int64": "int32"}
        return jax.ShapeDtypeStruct(x.shape, dtypes.get(x.dtype.name, x.dtype))

    def trace(function, arrays):
        return with_jax.program(function).trace(*jax.tree.map(shape_of, arrays))

    monkeypatch.setattr(fused_inputs, "normal", lambda *shape, seed=0: np.empty(shape, "f4"))
    monkeypatch.setattr(fused_inputs, "_weight", fused_inputs.normal)
    monkeypatch.setattr(fused_inputs, "_two_in_four", lambda weight: weight)
    monkeypatch.setattr(kernels_pallas, "pack_2_4", functools.partial(jax.eval_shape, pack_2_4))
    monkeypatch.setattr(with_paddlejax, "timed", trace)
    monkeypatch.setattr(inputs, "settings", work.settings)
    return getattr(with_paddlejax, work.workload.removeprefix("fused."))(*work.arguments)


@pytest.mark.parametrize("row", [r for r in FULL_SIZE if r.kernel_calls], ids=lambda row: row.name)
def test_at_full_size_a_row_reaches_its_kernels(row, calls_on_h100, monkeypatch):
    if isinstance(row, rows.Timing):
        traced = trace_workload(row.work, monkeypatch)
    else:
        traced = CASES[row.function](*row.arguments).trace()
    assert calls_on_h100(traced) >= row.kernel_calls


def test_on_a_gpu_the_benchmarks_softmax_and_loss_rows_reach_a_kernel(calls_on_h100, monkeypatch):
    workloads = "fused.softmax", "fused.cross_entropy"
    works = [work for work in benchmark.for_platform("gpu") if work.workload in workloads]
    assert len(works) == 9
    for work in works:  # At the smaller of its two sizes.
        smaller = round(work.arguments[0] * work.growth), *work.arguments[1:]
        traced = trace_workload(work._replace(arguments=smaller), monkeypatch)
        assert calls_on_h100(traced) == 1 + ("gradient" in work.title), work.title
    assert calls_on_h100(trace_workload(benchmark.cross_entropy((8, 1000)), monkeypatch)) == 0
