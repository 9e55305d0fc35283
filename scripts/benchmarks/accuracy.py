"""Score paddlejax and torch against mpmath in float32, and print a Markdown table."""

import argparse
import collections
import json
import re
import subprocess

from scripts import environments
from scripts.fixtures import mpmath_grid
from tests.support import store
from tests.support.accuracy import scoring, with_paddlejax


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


def score(cases, answers):
    """For each operation, how many values and gradients were given and how many were right."""
    tally = collections.Counter()
    for case, (value, gradient) in zip(cases, answers, strict=True):
        for part, answer, error in [
            ("value", value, scoring.value_error),
            ("gradient", gradient, scoring.gradient_error),
        ]:
            if answer is not None:
                for row in (case["op"], "all"):
                    tally[row, part, "given"] += 1
                    tally[row, part, "right"] += error(case, answer) <= 1
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="draw a fresh grid, in place of the tests' own")
    parser.add_argument("--only", default="", help="a regular expression for FAMILY-MEMBER")
    options = parser.parse_args()
    if options.seed is None:
        stored = store.load("distribution_grid")["cases"]
        cases = [c for c in stored if re.search(options.only, f"{c['family']}-{c['op']}")]
    else:
        cases = list(mpmath_grid.cases(options.seed, only=options.only))
    tallies = score(cases, with_paddlejax.answers(cases)), score(cases, torch_answers(cases))
    print("Right answers of those given.\n")
    print("| Member | Values: paddlejax | torch | Gradients: paddlejax | torch |")
    print("|---|---|---|---|---|")
    for row in [*dict.fromkeys(case["op"] for case in cases), "all"]:
        cells = (
            f"{t[row, part, 'right']} of {t[row, part, 'given']}"
            for part in ("value", "gradient")
            for t in tallies
        )
        print(f"| {row} | {' | '.join(cells)} |")
