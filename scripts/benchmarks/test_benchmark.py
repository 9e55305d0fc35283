"""That the benchmark times only what agrees, and hides no missing peer."""

import http.server
import os
import threading

import pytest

from scripts import environments
from scripts.benchmarks import harness, hub, report, rows, speed


class Scripted:
    platform = "gpu"

    def __init__(self, seconds, check=1.0):
        self.answers = {"prepare": {"check": check}, "time": {"seconds": [seconds]}}
        self.answers["finish"] = {"steps": 1}

    def ask(self, command, *_):
        if self.answers["time"]["seconds"] == [None]:
            raise harness.Unavailable("no wheel")
        return dict(self.answers[command])


ROW = rows.Row("Work", "any.thing", (1,), ("slow", "fast", "absent"), bytes=1e9)
WORKERS = {"paddlejax": Scripted(0.5), "slow": Scripted(3), "fast": Scripted(1)}


def test_a_row_names_the_fastest_peer_and_the_missing_one(tmp_path):
    row = speed.measure(ROW, WORKERS | {"absent": Scripted(None)}, 1, with_growth=True)
    row |= report.standing(row, {"bytes": 8e9})
    assert report.line(row) == (
        "| Work | 500 | 2.00 | fast 1000, slow 3000, absent missing (no wheel) | 25% copy | 0.0 |"
        "  | 1.0 |"
    )
    report.chart({"rows": [row], "machine": {"device": "cpu", "cores": 1}}, tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("check", [1.01, float("nan")])
def test_a_peer_that_disagrees_fails_its_row(check):
    with pytest.raises(AssertionError, match="absent"):
        speed.measure(ROW, WORKERS | {"absent": Scripted(1, check)}, 1, with_growth=False)


def test_a_program_that_is_not_there_is_skipped_aloud(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(speed.programs, "FOLDER", tmp_path)
    row = rows.Row("Reading", "programs.predict", (1, "reader", 48, 320), ())
    assert not speed.has_its_files(row)
    assert "SKIPPED: Reading" in capsys.readouterr().err
    (tmp_path / "reader").mkdir()
    (tmp_path / "reader" / "model.pdmodel").touch()
    assert speed.has_its_files(row)
    assert speed.has_its_files(ROW)


def test_a_large_output_does_not_hide_a_small_one():
    assert harness.agrees([[11.0001], [3e-5]], [[11.0], [3e-5]], 1e-4)
    assert not harness.agrees([[11.0], [0.0]], [[11.0], [3e-5]], 1e-4)


def test_a_peer_that_cannot_be_installed_is_tried_once(monkeypatch):
    attempts = []

    def fail(name):
        attempts.append(name)
        raise SystemExit

    monkeypatch.setitem(environments.PEERS, "no_such_peer", [])
    monkeypatch.setattr(environments, "peer", fail)
    for worker in 2 * [
        harness.Worker("no_such_peer", "cpu"),
        harness.Worker("no_such_peer", "cpu"),
    ]:
        with pytest.raises(harness.Unavailable, match="pip could not install it"):
            worker.ask("time")
    assert attempts == ["no_such_peer"]


def test_models_are_downloaded_only_while_the_hub_answers(monkeypatch, capsys):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        monkeypatch.setattr(
            os, "environ", {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        )
        threading.Thread(target=server.handle_request, daemon=True).start()
        hub.stay_offline_if_unreachable()
        assert "HF_HUB_OFFLINE" not in os.environ
        hub.stay_offline_if_unreachable(seconds=0.2)  # Nothing serves a second request.
    assert os.environ["HF_HUB_OFFLINE"] == "1"
    assert "out of reach" in capsys.readouterr().err


def test_real_workers_agree_and_report_what_they_lack():
    workers = {name: harness.Worker(name, "cpu") for name in ("paddlejax", "plain JAX")}
    results = harness.race(workers, rows.softmax((2, 2, 8, 8), "padding", True), 1)
    assert all(result["compile_seconds"] > result["seconds"] > 0 for result in results.values())
    results = harness.race(workers, rows.Row("Mask", "transforms.mask", (8, 8, -1), (), 0), 1)
    assert "ModuleNotFoundError" in results["plain JAX"]["missing"]
    for worker in workers.values():
        worker.close()
