"""Variations with two sides, and as events of their own."""

import numpy as np
import pytest
from scipy import stats

import scorequant as sq
from feature_problems import Problem, gaussian
from scorequant.scores import VariedEvents

PROBLEM = Problem([gaussian(300, [1.5], 0.5), gaussian(30_000, [0.0])])
EDGES = np.array([-np.inf, -1, 0, 0.7, 1.3, 2, np.inf])


def varied(pair, x, weights, process, **options):
    return sq.scores.from_variations(
        x, weights, process=process, signal=0, variations={"v": pair}, **options
    )


def background_yields(x, weights, process):
    return np.histogram(x[process == 1, 0], EDGES, weights=weights[process == 1])[0]


def true_slopes(shift):
    return 30_000 * np.diff(stats.norm.cdf(EDGES - shift) - stats.norm.cdf(EDGES + shift)) / 2


def test_weights_keep_both_sides_and_none_mirrors():
    x, weights, process = nominal = PROBLEM.draw(400, 0)
    sample = varied((1.2 * weights, 1.1 * weights), *nominal)
    np.testing.assert_array_equal(sample.variations["v"], [1.2 * weights, 1.1 * weights])
    np.testing.assert_allclose(sample.derivatives[:, 1], 0.05 * weights)
    np.testing.assert_allclose(
        varied((1.2 * weights, None), *nominal).variations["v"][1], 0.8 * weights
    )
    unmoved = varied((VariedEvents(x, 1.2 * weights, process), 1.1 * weights), *nominal)
    np.testing.assert_array_equal(unmoved.variations["v"], sample.variations["v"])


@pytest.mark.parametrize("paired", [True, False])
def test_a_shift_is_nearer_the_truth_than_its_own_histograms(paired):
    shift, misses, sizes = 0.03 if paired else 0.15, [], []
    for seed in range(8):
        x, weights, process = nominal = PROBLEM.draw(10_000, seed)
        up, down = (
            (x if paired else PROBLEM.draw(10_000, [seed, side + 1])[0]) + side * shift
            for side in (1, -1)
        )
        extra = () if paired else (weights, process)
        sample = varied((VariedEvents(up, *extra), VariedEvents(down, *extra)), *nominal)
        found = background_yields(x, sample.derivatives[:, 1], process)
        raw = np.subtract(*(background_yields(side, weights, process) for side in (up, down))) / 2
        truth = true_slopes(shift)
        misses.append([np.sum((slopes - truth) ** 2) for slopes in (found, raw)])
        sizes.append(found @ truth / (truth @ truth))
    smoothed, raw = np.mean(misses, axis=0)
    assert smoothed < 0.7 * raw
    assert abs(np.mean(sizes) - 1) < 3 * np.std(sizes, ddof=1) / 8**0.5


def test_another_sample_of_the_same_model_changes_only_the_yield():
    shaped = 0
    for seed in range(10):
        _, weights, process = nominal = PROBLEM.draw(4000, seed)
        other = np.random.default_rng([seed, 1]).normal(size=700)
        events = VariedEvents(other, np.full(700, 33_000 / 700), np.ones(700, int))
        ratios = varied((events, None), *nominal).variations["v"][0] / weights
        assert (ratios[process == 0] == 1).all()
        assert ratios[process == 1].mean() == pytest.approx(1.1)
        shaped += np.ptp(ratios[process == 1]) > 1e-9
    # Noise passes 1 time in 100, so twice in ten would happen 4 times in 1000.
    assert shaped < 2


def test_event_numbers_pair_a_shift_that_was_selected_again():
    x, weights, process = PROBLEM.draw(10_000, 0)
    numbers, kept, moved = np.arange(10_000), x[:, 0] > -1, x[:, 0] + 0.02 > -1
    order = np.random.default_rng(0).permutation(np.flatnonzero(moved))
    events = VariedEvents(x[order] + 0.02, weights[order], process[order], numbers[order])
    sample = varied((events, None), x[kept], weights[kept], process[kept], groups=numbers[kept])
    found = background_yields(x[kept], sample.derivatives[:, 1], process[kept])
    truth = true_slopes(0.02)[1:]
    assert np.linalg.norm(found[1:] - truth) < 0.35 * np.linalg.norm(truth)


X, WEIGHTS, PROCESS = PROBLEM.draw(4000, 0)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (VariedEvents(X + 6 * (PROCESS[:, None] == 0) - 10), "'0' moves to where it has few"),
        (VariedEvents(X[1:]), "3,999 rows for 4,000"),
        (VariedEvents(X, process=PROCESS), "without weights"),
        (VariedEvents(X, WEIGHTS, PROCESS + 1), "names process '2'"),
        (VariedEvents(np.hstack([X, X])), "2 columns"),
        (VariedEvents(X, WEIGHTS, PROCESS, groups=np.arange(4000)), "not for the nominal"),
    ],
)
def test_bad_events_are_refused(events, message):
    with pytest.raises(sq.ScoreQuantError, match=rf"in variations\['v'\].*{message}"):
        varied((events, None), X, WEIGHTS, PROCESS)
