"""Time every workload beside its peers, on JAX's default device. Writes JSON and a chart."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from scripts import environments
from scripts.benchmarks import hub, report, rows
from scripts.benchmarks.harness import Unavailable, Worker, race
from scripts.benchmarks.workloads.programs import inputs as programs

FORMAT_VERSION = 1
OURS = "paddlejax"
_DESCRIBE = """
import jax, json
print(json.dumps([jax.__version__, jax.default_backend(), jax.devices()[0].device_kind]))
"""


def measure(row, workers, turns, with_growth):
    """One row of the JSON."""
    contenders = {name: workers[name] for name in (OURS, *row.peers)}
    libraries = race(contenders, row, turns)
    result = {"title": row.title, "flops": row.flops, "bytes": row.bytes, "libraries": libraries}
    result["workload"] = row.workload
    if with_growth:
        resized = round(row.arguments[0] * row.growth), *row.arguments[1:]
        other = race({OURS: workers[OURS]}, row._replace(arguments=resized), 1)[OURS]
        ratio = other["seconds"] / libraries[OURS]["seconds"]
        result["growth"] = ratio if row.growth > 1 else 1 / ratio
    return result


def has_its_files(row: rows.Row) -> bool:
    """Says so if it has not."""
    if row.workload != "programs.predict" or (path := programs.program(row.arguments[1])).exists():
        return True
    print(
        f"SKIPPED: {row.title}, which needs {path}. {programs.VARIABLE} names another folder.",
        file=sys.stderr,
    )
    return False


def run(chosen, options, jax, platform, device):
    if any(row.workload in hub.WORKLOADS for row in chosen):
        hub.stay_offline_if_unreachable()
    names = {OURS, *(peer for row in chosen for peer in row.peers)}
    workers = {name: Worker(name, platform) for name in names}
    try:
        copy, matmul = (_adjusted(row, options, platform) for row in rows.limits(platform))
        copy_seconds, matmul_seconds = (
            measure(row, workers, options.turns, False)["libraries"][OURS]["seconds"]
            for row in (copy, matmul)
        )
        results = {
            "format_version": FORMAT_VERSION,
            "machine": {"jax": jax, "device": device, "cores": os.cpu_count()},
            "limits": {"bytes": copy.bytes / copy_seconds, "flops": matmul.flops / matmul_seconds},
            "precision": matmul.settings.precision,
            "rows": [],
            "failed": [],
        }
        print(report.heading(results), flush=True)
        for row in filter(has_its_files, chosen):
            try:
                result = measure(row, workers, options.turns, not options.no_growth)
            except (AssertionError, Unavailable) as error:
                results["failed"].append(row.title)
                print(f"{row.title} failed: {error}", file=sys.stderr)
                continue
            results["rows"].append(result | report.standing(result, results["limits"]))
            print(report.line(results["rows"][-1]), flush=True)
            (options.out / "speed.json").write_text(json.dumps(results, indent=1) + "\n")
    finally:
        for worker in workers.values():
            worker.close()
    return results


def _adjusted(row, options, platform):
    row = row._replace(settings=row.settings._replace(implementation=options.implementation))
    if platform != "cpu":
        row = rows.at_precision(row, "tf32" if options.tf32 else "float32")
    if options.bfloat16 and row.workload.startswith("fused."):
        row = rows.in_bfloat16(row)
    return row._replace(peers=tuple(peer for peer in row.peers if peer not in options.without))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only", nargs="*", help="run the rows whose title or topic holds one of these"
    )
    parser.add_argument("--out", type=Path, default=environments.ROOT / "runs" / "benchmark")
    parser.add_argument("--turns", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--no-growth", action="store_true", help="skip the second size")
    parser.add_argument("--without", action="append", default=[], metavar="PEER")
    parser.add_argument("--bfloat16", action="store_true", help="for the fused operations")
    parser.add_argument("--implementation", help="their back end, in place of the default")
    parser.add_argument(
        "--tf32", action="store_true", help="on a GPU, let every library multiply in TF32"
    )
    options = parser.parse_args()
    # This process stays off the device, which on a TPU serves one at a time.
    jax, platform, device = json.loads(subprocess.check_output([sys.executable, "-c", _DESCRIBE]))
    if options.tf32 and platform != "gpu":
        parser.error("--tf32 needs a GPU")
    chosen = [
        _adjusted(row, options, platform)
        for row in rows.for_platform(platform)
        if any(
            text.lower() in f"{row.title} {row.workload}".lower() for text in options.only or [""]
        )
    ]
    if not chosen:
        parser.error("no row matches")
    options.out.mkdir(parents=True, exist_ok=True)
    results = run(chosen, options, jax, platform, device)
    report.chart(results, options.out / "speed.png")
    print(f"\nWrote speed.json and speed.png to {options.out}")
    sys.exit(f"Failed: {'; '.join(results['failed'])}" if results["failed"] else 0)
