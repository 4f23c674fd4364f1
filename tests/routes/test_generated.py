"""A slice of the generated models. `oracle.py` runs any number of them."""

import pytest
from oracle import NEEDS_SCIP, quietly

BATCH = 50
# Beyond the slice: models that each show a different way to a false verdict.
HARD_SEEDS = [
    2283, 3230, 3469, 4077, 4580, 101029, 101068, 101468, 105233, 203367, 203536, 215978, 302591,
    305448, 308115, 309109,
]  # fmt: skip


def false_verdicts(seeds):
    found = ((seed, fault) for seed in seeds for fault in quietly(seed))
    return [(seed, fault) for seed, fault in found if not fault.startswith(("unsure", NEEDS_SCIP))]


@pytest.mark.parametrize("first", range(0, 8 * BATCH, BATCH))
def test_no_false_verdict_and_no_crash(first):
    assert false_verdicts(range(first, first + BATCH)) == []


def test_hard_models():
    assert false_verdicts(HARD_SEEDS) == []
