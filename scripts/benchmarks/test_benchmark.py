"""That the benchmark times only what agrees, and hides no missing peer."""

import pytest

from scripts.benchmarks import harness, report, rows, speed


class Scripted:
    def __init__(self, seconds, check=1.0):
        self.answers = {"prepare": {"check": check}, "time": {"seconds": [seconds]}, "finish": {}}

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


def test_real_workers_agree_and_report_what_they_lack():
    workers = {name: harness.Worker(name, "cpu") for name in ("paddlejax", "plain JAX")}
    results = harness.race(workers, "fused.softmax", (2, 2, 8, 8, "padding", True), 1e-4, 1)
    assert all(result["compile_seconds"] > result["seconds"] > 0 for result in results.values())
    results = harness.race(workers, "transforms.mask", (8, 8, -1), 0, 1)
    assert "ModuleNotFoundError" in results["plain JAX"]["missing"]
    for worker in workers.values():
        worker.close()
