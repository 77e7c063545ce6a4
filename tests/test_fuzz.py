import pytest

import fuzz

# Seeds that once cycled, overflowed or lost every digit.
REGRESSIONS = [21, 168, 229, 361, 1415, 1496, 1604, 1810, 2985, 100856]


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_hostile_input_is_answered_or_refused(target):
    answered = [fuzz.attempt(target, seed) for seed in [*range(200), *REGRESSIONS]]
    assert any(answered) and not all(answered)
