"""Time the distributions beside their peers and their textbook formulas, in Markdown tables."""

import argparse
import os
from importlib.metadata import version

from scripts.benchmarks import closed_forms
from scripts.benchmarks.harness import race

LIBRARIES = ["paddlejax", "torch", "paddle", "distrax", "jax"]
MILLION = [1_000_000]
# Draws agree in their moments, but for chance.
_CHANCE, _ROUNDING = 0.03, 1e-4
_ROUNDS = 3
# Title, workload, arguments, and the libraries that lack it.
ROWS = [
    ("Gamma, 1M draws", "draws", ("Gamma", MILLION, [], False), []),
    ("Gamma, 1M draws and gradient", "draws", ("Gamma", MILLION, [], True), ["paddle"]),
    ("Dirichlet, 100k draws of 10", "draws", ("Dirichlet", [100_000, 10], [], False), []),
    ("Poisson, 1M draws", "draws", ("Poisson", MILLION, [], False), ["distrax"]),
    ("Categorical, 10k draws from 10k", "draws", ("Categorical", [10_000], [10_000], False), []),
    ("Normal KL, 1M", "closed_form", ("Normal", "kl", MILLION), ["jax"]),
    ("Categorical KL, 1000 x 1000", "closed_form", ("Categorical", "kl", [1000, 1000]), ["jax"]),
    ("Gamma KL, 1M", "closed_form", ("Gamma", "kl", MILLION), ["jax"]),
    ("Dirichlet KL, 100k of 10", "closed_form", ("Dirichlet", "kl", [100_000, 10]), ["jax"]),
]


def report(only):
    print(f"| Work | {' | '.join(LIBRARIES)} |\n|---|{'---|' * len(LIBRARIES)}")
    for title, workload, arguments, lacking in ROWS:
        if only in title.lower():
            libraries = [name for name in LIBRARIES if name not in lacking]
            results = race(
                workload,
                arguments,
                libraries,
                _CHANCE if workload == "draws" else _ROUNDING,
                _ROUNDS,
            )
            times = {name: 1000 * result["seconds"] for name, result in results.items()}
            ours = times.pop("paddlejax")
            cells = [
                f"{times[n]:.1f} ({times[n] / ours:.2f}x)" if n in times else ""
                for n in LIBRARIES[1:]
            ]
            print(f"| {title} | {ours:.2f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the rows whose title holds this")
    only = parser.parse_args().only.lower()
    print(f"jax {version('jax')}, {os.cpu_count()} cores. In ms (a peer's time over ours).\n")
    report(only)
    print()
    closed_forms.report(only)
