"""The JSON file of a run, which is whole at every moment."""

import json
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1


class Results:
    """Holds every chosen row from the start, as "not run", and is rewritten at each change."""

    def __init__(self, path: Path, names: Iterable[str], rehearsal: bool) -> None:
        self._path, self._lock = path, threading.Lock()
        self.content: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "rehearsal": rehearsal,
            "machine": {},
            "rows": {name: {"status": "not run"} for name in names},
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        self._write()

    def describe(self, machine: dict[str, Any]) -> None:
        self.content["machine"] = machine
        self._write()

    def record(self, name: str, result: dict[str, Any]) -> None:
        with self._lock:
            self.content["rows"][name] = result
            self._write()
            print(f"{result['status']:8} {result['elapsed']:5.1f} s  {name}", flush=True)

    def statuses(self) -> Counter[str]:
        return Counter(row["status"] for row in self.content["rows"].values())

    def _write(self) -> None:
        # Strict JSON has no NaN or infinity, so they become null.
        content = json.loads(json.dumps(self.content), parse_constant=lambda _: None)
        partial = self._path.with_suffix(".partial")
        partial.write_text(json.dumps(content, indent=1) + "\n")
        partial.replace(self._path)


def load(path: Path) -> dict[str, Any]:
    content = json.loads(path.read_text())
    if not isinstance(content, dict) or content.get("format_version") != FORMAT_VERSION:
        raise ValueError(f"{path} is not a run's results in format version {FORMAT_VERSION}.")
    return content
