"""Time paddlejax beside Paddle, torch and optax, and print a Markdown table."""

import argparse
import os
from importlib.metadata import version

from scripts.benchmarks.harness import race

PEERS = ["paddlejax", "paddle", "torch"]
# Title, workload, arguments, libraries, and the relative tolerance of their agreement.
ROWS = [
    ("Training step, ResNet-20, 64 x 8 x 8", "training_step", (20, 64, 8), PEERS, 2e-3),
    ("Training step, ResNet-20, 64 x 32 x 32", "training_step", (20, 64, 32), PEERS, 2e-3),
    ("Training step, ResNet-18, 16 x 224 x 224", "training_step", (18, 16, 224), PEERS, 2e-3),
    ("Cross-entropy and gradient, 1024 x 32000", "cross_entropy", (1024, 32000), PEERS, 1e-5),
    ("2:4 mask, 4096 x 4096, runs down columns", "mask", (4096, -2), PEERS[::2], 1e-7),
    ("2:4 mask, 4096 x 4096, runs along rows", "mask", (4096, -1), PEERS[::2], 1e-7),
    (
        "Three transforms, ResNet-50's 25.6M",
        "transforms",
        ["resnet50"],
        ["paddlejax", "optax"],
        1e-6,
    ),
    (
        "Three transforms, 24 of 1024 x 1024",
        "transforms",
        [(24, 1024)],
        ["paddlejax", "optax"],
        1e-6,
    ),
    ("Three transforms, one 5000 x 5000", "transforms", [(1, 5000)], ["paddlejax", "optax"], 1e-6),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the rows whose title holds this")
    only = parser.parse_args().only.lower()
    print(
        f"jax {version('jax')}, {os.cpu_count()} cores. Medians in ms (a peer's time over ours).\n"
    )
    print("| Work | paddlejax | Peers |\n|---|---|---|")
    for title, *row in ROWS:
        if only in title.lower():
            results = race(*row)
            times = {name: 1000 * r["seconds"] / r.get("steps", 1) for name, r in results.items()}
            ours, temporary = times.pop("paddlejax"), results["paddlejax"].get("temporary_bytes")
            note = "" if temporary is None else f", {temporary / 1000:.0f} kB of temporaries"
            peers = ", ".join(f"{name} {ms:.1f} ({ms / ours:.2f}x)" for name, ms in times.items())
            print(f"| {title} | {ours:.1f}{note} | {peers} |", flush=True)
