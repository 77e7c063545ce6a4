import pytest

import fuzz

# Seeds that once cycled, overflowed or lost every digit.
REGRESSIONS = [21, 168, 229, 361, 1415, 1496, 1604, 1810, 2985, 100856]


# So many of the 210 inputs have an answer. Far more or fewer means that a check has changed.
ANSWERED = {
    fuzz.partition: 72,
    fuzz.intervals: 133,
    fuzz.bound: 106,
    fuzz.report: 126,
    fuzz.fitted_rule: 54,
    fuzz.rule_file: 39,
}


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_hostile_input_is_answered_or_refused(target):
    answered = [fuzz.attempt(target, seed) for seed in [*range(200), *REGRESSIONS]].count(None)
    assert answered == pytest.approx(ANSWERED[target], rel=0.15)


@pytest.mark.parametrize("target", [one for one in fuzz.TARGETS if one is not fuzz.rule_file])
def test_a_sound_table_is_never_refused(target):
    for seed in range(20):
        assert fuzz.attempt(target, seed, fuzz.sound_table, bins=(7, 9)) is None
