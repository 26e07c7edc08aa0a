"""Tiny cells, huge counts and huge weights, beside answers with 120 digits.

The text is the number of problems, and the seed is that of the first.
"""

from typing import NamedTuple

import numpy as np

import kinteg_pgm as kp
from tests.benchmarks.harness import SEED, TEXT, row
from tests.precise import extreme_problem, precise_compromise
from tests.reference import cards_of, full_table, margin

PROBLEMS = 200
# Twice what a fit promises: of any state, and of a filled cell's own size.
ABSOLUTE = 2e-6
RELATIVE = 2e-4


class Errors(NamedTuple):
    absolute: float
    relative: float


def errors_of(seed):
    """None if the fit raises."""
    factors, weights = extreme_problem(seed)
    try:
        model = kp.min_relative_entropy(
            kp.KnowledgeBase(factors, weights), zeros="relax"
        )
    except kp.ConvergenceError:
        return None
    found = full_table(model)
    expected = precise_compromise(factors, weights, keep_zeros=False)
    relative = 0.0
    for factor in factors:
        ours, theirs = (
            margin(joint, cards_of(factors), factor.variables)[factor.values > 0]
            for joint in (found, expected)
        )
        relative = max(relative, np.abs(ours / theirs - 1).max())
    return Errors(np.abs(found - expected).max(), relative)


def outcome(name, seeds, worst=""):
    row(name, len(seeds), ", ".join(map(str, seeds)), worst)


def main():
    seeds = range(SEED, SEED + int(TEXT or PROBLEMS))
    answers = {seed: found for seed in seeds if (found := errors_of(seed))}
    row(f"Of {len(seeds)} problems", "Number", "Seeds", "Worst of all answers")
    row(*["---"] * 4)
    outcome("ConvergenceError", [seed for seed in seeds if seed not in answers])
    for name, field, limit in [
        (f"A state is off by over {ABSOLUTE:g}", "absolute", ABSOLUTE),
        (f"A filled cell is off by over {RELATIVE:g} of itself", "relative", RELATIVE),
    ]:
        errors = {seed: getattr(found, field) for seed, found in answers.items()}
        over = [seed for seed, error in errors.items() if not error <= limit]
        outcome(name, over, f"{max(errors.values(), default=0):.1e}")


if __name__ == "__main__":
    main()
