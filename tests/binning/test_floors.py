import re

import numpy as np
import pytest

import scorequant as sq
from search_events import simulate

CRITERIA = [
    sq.DOptimality(dict.fromkeys(range(1, 5), 1.0)),
    sq.ProfiledDOptimality("mu", dict.fromkeys(range(1, 5), 1.0), mc_uncertainty=True),
    sq.ProfiledDOptimality(("mu", "rate"), dict.fromkeys(range(2, 5), 1.0), fixed_total=True),
]


def smallest(sample, labels):
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    parts = [weights] if sample.background is None else [weights, weights * sample.background]
    sums = np.array([np.bincount(labels, part) for part in parts])
    squares = np.array([np.bincount(labels, part**2) for part in parts])
    return {
        "rows": np.bincount(labels).min(),
        "total": sums[0].min(),
        "background": sums[-1].min(),
        "effective_rows": (sums * np.abs(sums) / squares).min(),
    }


@pytest.mark.parametrize("n_events", [3000, 120_000])
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("name", ["rows", "total", "background", "effective_rows"])
def test_floors_are_hard_limits(n_events, criterion, name):
    sample, _, _ = simulate(n_events, negative_share=0.1)
    floor = {
        "rows": n_events / 6,
        "total": 550,
        "background": 400,
        "effective_rows": n_events / 40,
    }[name]
    fit = sq.fit_quantizer(sample, n_bins=5, criterion=criterion, floors=sq.Floors(**{name: floor}))
    least = smallest(sample, fit.predict_scores(sample))
    assert fit.train_report.n_bins == 5 and least[name] >= floor * (1 - 1e-12)
    assert least["effective_rows"] >= 10 - 1e-9


@pytest.mark.parametrize("config", [None, sq.SoftVoronoiConfig()])
def test_floors_with_little_slack_still_give_good_cells(config):
    scores = np.random.default_rng(0).normal(size=(4000, 2))
    fit = sq.fit_quantizer(scores, n_bins=8, floors=sq.Floors(rows=480), config=config)
    assert np.bincount(fit.predict_scores(scores)).min() >= 480
    assert fit.train_report.retention > 0.77


@pytest.mark.parametrize("n_rows", [1000, 100_000])
@pytest.mark.parametrize("width", [1, 2])
def test_floors_with_no_slack_are_met(n_rows, width):
    scores = np.random.default_rng(0).exponential(size=(n_rows, width))
    fit = sq.fit_quantizer(scores, n_bins=5, floors=sq.Floors(rows=n_rows // 5))
    assert (np.bincount(fit.predict_scores(scores)) == n_rows // 5).all()


@pytest.mark.parametrize("n_events", [2000, 80_000])
@pytest.mark.parametrize("floors", [sq.Floors(total=1000), sq.Floors(background=800)])
def test_a_refusal_names_the_most_bins_that_work(n_events, floors):
    sample, _, _ = simulate(n_events)
    with pytest.raises(sq.ScoreQuantError, match="floors cannot be met") as refusal:
        sq.fit_quantizer(sample, n_bins=9, criterion=CRITERIA[1], floors=floors)
    most = int(re.search(r"use n_bins=(\d+)", str(refusal.value))[1])
    assert most == (3 if floors.total else 4)
    assert (
        sq.fit_quantizer(sample, n_bins=most, criterion=CRITERIA[1], floors=floors).n_bins == most
    )


def test_the_default_floor_can_be_lifted():
    scores = np.append(np.random.default_rng(0).normal(size=500), 60)
    assert sq.fit_quantizer(scores, n_bins=3).train_report.counts.min() == 10
    free = sq.fit_quantizer(scores, n_bins=3, floors=sq.Floors(effective_rows=0))
    assert np.array_equal(
        free.predict_scores(scores), sq.interval_partition(scores, n_bins=3).labels
    )


def test_the_default_floor_gives_way_to_a_rare_value():
    scores = np.repeat([-1.0, 3, 5], [800, 1, 1])
    assert sq.fit_quantizer(scores, n_bins=3).train_report.counts.tolist() == [800, 1, 1]


def test_no_default_bin_lacks_background():
    x = np.random.default_rng(0).normal(size=3000)
    sample = sq.ScoreSample(np.exp(x), background=x < 1)
    assert sq.fit_quantizer(sample, n_bins=6).train_report.background_yields.min() >= 10
    lifted = sq.fit_quantizer(sample, n_bins=6, floors=sq.Floors(background=0))
    assert lifted.train_report.background_yields.min() == 0


@pytest.mark.parametrize("value", [-1, np.nan, np.inf, "ten", True, [1]])
def test_a_floor_must_be_a_number(value):
    with pytest.raises(sq.ScoreQuantError, match="total"):
        sq.Floors(total=value)


def test_a_background_floor_needs_a_mask():
    with pytest.raises(sq.ScoreQuantError, match="background=mask"):
        sq.fit_quantizer(np.arange(50), n_bins=2, floors=sq.Floors(background=1))
