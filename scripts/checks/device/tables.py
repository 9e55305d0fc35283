"""A run's results as Markdown, for the manual."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from scripts.checks.device.lanes import OURS, PEERS
from scripts.checks.device.rows import BANDWIDTH

Rows = dict[str, dict[str, Any]]
_MOST_FAULTS = 20


def markdown(content: dict[str, Any]) -> str:
    rows = content["rows"]
    timings = {name: row for name, row in rows.items() if name.startswith("timings/")}
    checks = {name: row for name, row in rows.items() if name not in timings}
    timings.pop(BANDWIDTH, None)
    sections = (
        _heading(content),
        _table(("Checks", "Rows", "Largest error over its tolerance"), [*_checks(checks)]),
        _table(
            ("Work", "Operands", "ms", *PEERS, "Ratio", "Of the bandwidth"),
            [_timing(name, row) for name, row in timings.items()],
        ),
        _faults(rows),
    )
    return "\n\n".join(filter(None, sections))


def _heading(content: dict[str, Any]) -> str:
    machine, copy = content["machine"], content["rows"].get(BANDWIDTH, {})
    if "device" not in machine:
        return f"No device was found: {machine.get('detail', 'the run ended first')}."
    versions = ", ".join(f"{name} {v}" for name, v in machine["versions"].items() if v)
    text = f"{machine['device']}, with {versions}."
    if copy.get("status") == "passed":
        text += (
            f" A copy moves {copy['bytes'] / copy['libraries'][OURS]['seconds'] / 1e9:.0f} GB/s."
        )
    rehearsal = " **A rehearsal on a CPU: its times say nothing about any card.**"
    return text + rehearsal * content["rehearsal"]


def _table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in (headings, *lines))
    return "\n".join([head, "|---" * len(headings) + "|", *body]) if body else ""


def _checks(rows: Rows) -> Iterator[tuple[str, ...]]:
    groups = defaultdict(list)
    for name, row in rows.items():
        groups["/".join(name.split("/")[:2])].append(row)
    for name, members in groups.items():
        statuses = Counter(row["status"] for row in members)
        errors = [error for row in members for error in row.get("errors", {}).values()]
        largest = "not finite" if None in errors else f"{max(errors):.2g}" if errors else ""
        yield name, ", ".join(f"{count} {status}" for status, count in statuses.items()), largest


def _timing(name: str, row: dict[str, Any]) -> tuple[str, ...]:
    if "libraries" not in row:
        return name, "", row["status"], *[""] * (len(PEERS) + 2)
    libraries, settings = row["libraries"], row["settings"]
    times = {key: lib["seconds"] for key, lib in libraries.items() if lib["status"] == "passed"}
    cells = [
        f"{1000 * times[key]:.4g}" if key in times else libraries.get(key, {}).get("status", "")
        for key in (OURS, *PEERS)
    ]
    ours = times.pop(OURS, None)
    ratio = f"{min(times.values()) / ours:.2f}" if ours and times else ""
    share = f"{row['share_of_bandwidth']:.0%}" if ours and row["share_of_bandwidth"] else ""
    share += f" ({row['flops'] / ours / 1e12:.0f} TFLOP/s)" if ours and row["flops"] else ""
    back_end = "kernel" if libraries[OURS].get("kernel_calls") else "XLA"
    title = f"{row['title'].removesuffix(', bfloat16')}, by {back_end}"
    return title, settings["precision" if row["flops"] else "dtype"], *cells, ratio, share


def _faults(rows: Rows) -> str:
    lines = [
        f"- `{name}` {row['status']}: {row['detail'][:200]}"
        for name, row in rows.items()
        if "detail" in row
    ]
    more = len(lines) - _MOST_FAULTS
    return "\n".join(lines[:_MOST_FAULTS] + [f"- and {more} more"] * (more > 0))
