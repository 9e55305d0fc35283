"""Score paddlejax and torch against mpmath in float32, and print a Markdown table."""

import argparse
import collections
import json
import re
import subprocess

from scripts import environments
from scripts.fixtures import mpmath_grid, mpmath_members
from tests.support import store
from tests.support.accuracy import members, scoring, with_paddlejax


def torch_answers(cases):
    command = [environments.peer("torch"), "-m", "scripts.benchmarks.accuracy_in_torch"]
    result = subprocess.run(
        command,
        input=json.dumps(cases),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        cwd=environments.ROOT,
    )
    return json.loads(result.stdout)


def _row(case: dict) -> str:
    return "kl across families" if "other_family" in case else case["op"]


def score(cases, answers):
    """For each operation, how many values and gradients were given and how many were right."""
    tally = collections.Counter()
    for case, (value, gradient) in zip(cases, answers, strict=True):
        for part, answer, error in [
            ("value", value, scoring.value_error),
            ("gradient", gradient, scoring.gradient_error),
        ]:
            if answer is not None:
                for row in (_row(case), "all"):
                    tally[row, part, "given"] += 1
                    tally[row, part, "right"] += error(case, answer) <= 1
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="draw a fresh grid, in place of the tests' own")
    parser.add_argument("--only", default="", help="a regular expression for FAMILY-MEMBER")
    options = parser.parse_args()
    if options.seed is None:
        grids = (store.load(f"distribution_{name}")["cases"] for name in ("grid", "members"))
    else:
        grids = (
            mpmath_grid.cases(options.seed, only=options.only),
            mpmath_members.cases(options.seed),
        )
    families, others = (
        [case for case in grid if re.search(options.only, f"{case['family']}-{case['op']}")]
        for grid in grids
    )
    cases, ours = families + others, list(with_paddlejax.answers(families))
    ours += [
        answer for group in members.groups(others).values() for answer in members.answers(group)
    ]
    tallies = score(cases, ours), score(cases, torch_answers(cases))
    print("Right answers of those given.\n")
    print("| Member | Values: paddlejax | torch | Gradients: paddlejax | torch |")
    print("|---|---|---|---|---|")
    for row in [*dict.fromkeys(map(_row, cases)), "all"]:
        cells = (
            f"{t[row, part, 'right']} of {t[row, part, 'given']}"
            for part in ("value", "gradient")
            for t in tallies
        )
        print(f"| {row} | {' | '.join(cells)} |")
    print(
        "\nOur misses, with the errors of the value and the gradient in units of the tolerances:\n"
    )
    for case, (value, gradient) in zip(cases, ours, strict=True):
        errors = scoring.value_error(case, value), scoring.gradient_error(case, gradient)
        if max(errors) > 1:
            print(f"- {errors[0]:.2g}, {errors[1]:.2g}: {json.dumps(case)}")
