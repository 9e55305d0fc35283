"""Score tails and pairs of families against mpmath in float32, beside torch, as a table."""

import argparse

from scripts.benchmarks.accuracy import print_table, score, torch_answers
from scripts.fixtures import mpmath_members
from tests.support import store
from tests.support.accuracy import members

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="draw a fresh grid, in place of the tests' own")
    seed = parser.parse_args().seed
    fresh = seed is not None
    cases = (
        list(mpmath_members.cases(seed)) if fresh else store.load("distribution_members")["cases"]
    )
    ours = [answer for group in members.groups(cases).values() for answer in members.answers(group)]
    print_table(cases, (score(cases, ours), score(cases, torch_answers(cases))))
