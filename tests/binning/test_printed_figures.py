"""The figures that a fit prints are true, on samples as simulations really are."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scorequant as sq
from laws import LAWS, trial
from oracles import MIXING

PROFILED = sq.ProfiledDOptimality(0)
EVENTS = np.random.default_rng(9).normal(size=(300, 3)) @ MIXING
# The chance that a true claim fails its test.
RISK = 1e-3


@pytest.mark.parametrize("call", ["fit_quantizer", "fit_edges"])
@pytest.mark.parametrize("name", LAWS)
def test_intervals_cover_and_sigma_is_unbiased(name, call):
    n_seeds = 12 if name == "rare search" else 24
    printed, low, high, true = np.transpose([trial(LAWS[name], call, s) for s in range(n_seeds)])
    covered = ((low <= true) & (true <= high)).sum(axis=1)
    assert covered.min() >= stats.binom.ppf(RISK, n_seeds, 0.9)
    errors = np.log(printed[1] / true[1])
    assert abs(errors.mean()) < 0.03 + stats.t.isf(RISK, n_seeds - 1) * stats.sem(errors)
    assert np.median(high[1] / low[1]) < 2 and printed[0].max() <= 1
    assert true[0].min() > 0.7 * np.median(true[0])


def width(fit):
    low, high = fit.validation_report.sigma_interval[0]
    return np.log(high / low)


def copied(how):
    rng = np.random.default_rng(1)
    return {
        "tiled": np.tile(np.arange(300), 10),
        "shuffled": rng.permutation(np.repeat(np.arange(300), 10)),
        "resampled": rng.integers(300, size=3000),
        "uneven": np.repeat(np.arange(300), rng.integers(1, 20, 300)),
        "past the draw": np.tile(np.arange(300), 400),
    }[how]


@pytest.mark.parametrize("how", ["tiled", "shuffled", "resampled", "uneven", "past the draw"])
def test_copies_are_worth_what_their_weights_are(how):
    rows = copied(how)
    fit = sq.fit_quantizer(EVENTS[rows], n_bins=6, criterion=PROFILED)
    merged = sq.fit_quantizer(EVENTS, weights=np.bincount(rows), n_bins=6, criterion=PROFILED)
    assert fit.copies and "ScoreSample(groups=)" in repr(fit) and not merged.copies
    assert 2 / 3 < width(fit) / width(merged) < 3 / 2
    assert fit.retention == pytest.approx(merged.retention, abs=0.06)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: (rng.poisson(2, (3000, 3)) - 2.0) @ MIXING,
        lambda rng: rng.integers(-2, 3, (2000, 3)) @ MIXING,
        lambda rng: np.round(rng.normal(size=(3000, 3)) @ MIXING * 2),
        lambda rng: rng.normal(size=(20, 3))[rng.integers(20, size=3000)],
        lambda rng: rng.normal(size=(100, 3))[rng.choice(100, 3000, p=rng.dirichlet([1] * 100))],
        lambda rng: rng.normal(size=(3000, 3)) * (rng.random((3000, 1)) < 0.4),
    ],
)
def test_independent_events_may_share_values(draw):
    scores = draw(np.random.default_rng(0))
    declared = sq.ScoreSample(scores, groups=np.arange(len(scores)))
    fit, known = (
        sq.fit_quantizer(data, n_bins=6, criterion=PROFILED) for data in (scores, declared)
    )
    assert not fit.copies and width(fit) == pytest.approx(width(known), rel=0.3)


@pytest.mark.parametrize(
    "form", [np.asarray, lambda g: g + 0.5, lambda g: pd.Series(g).astype(str)]
)
def test_groups_count_once(form):
    groups = np.repeat(np.arange(300), 10)
    varied = EVENTS[groups] + np.random.default_rng(0).normal(0, 0.01, (3000, 3))
    sample = sq.ScoreSample(varied, groups=form(groups))
    fit, alone = (sq.fit_quantizer(one, n_bins=6, criterion=PROFILED) for one in (sample, EVENTS))
    assert 2 / 3 < width(fit) / width(alone) < 3 / 2 and not fit.copies

    labels = fit.predict_scores(varied)
    lazy = sq.ScoreSample(da.from_array(varied, (701, 3)), groups=form(groups))
    grouped, chunked, rows = (
        sq.information_report(data, labels, criterion=PROFILED) for data in (sample, lazy, varied)
    )
    assert chunked.sigma_interval == pytest.approx(grouped.sigma_interval)
    reaches = [np.log(one.sigma_interval[0, 1] / one.sigma[0]) for one in (grouped, rows)]
    assert reaches[0] / reaches[1] == pytest.approx(10**0.5, rel=0.2)


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1, 2], "each of 3 rows"), ([1, np.nan, 2], "row 1"), (["a", "b", None], "null at row 2")],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(sq.ScoreQuantError, match=f"groups.*{message}"):
        sq.ScoreSample([1.0, 2, 3], groups=groups)


def test_the_top_bin_holds_its_real_background():
    law, shares = LAWS["rare search"], []
    (population, new_values), criterion = law.population(), law.criterion("fit_edges")
    background = population.weights * (1 - population.scores[:, 0])
    for seed in range(12):
        sample, values = law.draw(np.random.default_rng(seed), law.n_rows)
        cut = sq.fit_edges(sample, values, n_bins=8, criterion=criterion)
        shares.append(
            cut.train_report.background_yields[-1] / background[new_values >= cut.edges[-1]].sum()
        )
    # The yield that holds four heavy rows has a gamma distribution.
    assert min(shares) > 4 / stats.gamma.isf(RISK / len(shares), 4)
    assert abs(np.mean(shares) - 1) < stats.t.isf(RISK / 2, len(shares) - 1) * stats.sem(shares)


def test_samples_sliced_by_momentum_keep_their_light_tail():
    rng = np.random.default_rng(0)
    slices = [low - np.log1p(-rng.random(2000) * -np.expm1(-4)) for low in (0, 4, 8, 12)]
    x, weights = np.concatenate(slices), np.repeat(50 * np.exp([0, -4, -8, -12.0]), 2000)
    scores = 1 / (1 + np.exp(12 - x))
    default, lifted = (
        sq.fit_quantizer(scores, weights=weights, n_bins=5, floors=floors)
        for floors in (None, sq.Floors(effective_rows=0))
    )
    assert default.train_report.yields[-1] < weights.max() / 50
    assert default.train_report.retention > 0.995 * lifted.train_report.retention


def test_bare_validation_rows_get_the_yield_of_the_data():
    scores, other = np.split(np.random.default_rng(0).normal(size=(12_000, 2)), [8000])
    options = {"n_bins": 6, "criterion": sq.ProfiledDOptimality(0, {1: 0.1})}
    for validation in (other, da.from_array(other, (1500, 2))):
        fit = sq.fit_quantizer(
            scores, weights=np.full(8000, 0.01), validation=validation, **options
        )
        assert fit.validation_report.yields.sum() == pytest.approx(80)
        assert fit.sigma == pytest.approx(fit.train_report.sigma, rel=0.05)
    with pytest.raises(sq.ScoreQuantError, match=r"validation=ScoreSample\(scores, weights\)"):
        sq.fit_quantizer(scores, weights=np.exp(scores[:, 1]), validation=other, **options)


def test_a_retention_above_one_is_luck_or_poor_scores():
    law, lucky = LAWS["own derivatives"], 0
    for seed in range(20):
        sample, x = law.draw(np.random.default_rng(seed), 3000)
        report = sq.information_report(sample, np.digitize(x, [-1, 0, 1, 2, 3]), criterion=PROFILED)
        lucky += report.sigma[0] < report.sigma_unbinned[0]
        assert report.retention_interval[0] < report.retention <= 1 and not report.poor_scores
        assert report.sigma_interval[0, 1] > report.sigma_unbinned[0]
    assert lucky
    x = np.random.default_rng(0).normal(size=3000)
    fit = sq.fit_quantizer(sq.ScoreSample(0.5 * x, derivatives=x), n_bins=6)
    assert fit.retention == 1 and "scores are poor" in repr(fit)
    assert fit.sigma[0] == pytest.approx((0.942 * 3000) ** -0.5, rel=0.04)


def test_a_scan_advises_more_bins_only_where_they_can_help():
    x = np.random.default_rng(0).normal(size=2000)
    options = {"n_bins": range(2, 7), "target": 0.98}
    assert "Try more bins" in repr(sq.scan_bins(x, **options))
    assert sq.fit_quantizer(x, n_bins=16).retention > 0.98
    noisy = {"weights": np.full(2000, 0.1), "criterion": sq.DOptimality(mc_uncertainty=True)}
    advice = repr(sq.scan_bins(x, **options, **noisy))
    assert "simulate more events" in advice and "more bins" not in advice
    assert sq.fit_quantizer(x, n_bins=60, **noisy).retention < 0.98
    assert "allow no more" in repr(sq.scan_bins(x, floors=sq.Floors(rows=450), **options))


def test_a_seed_is_an_argument_of_every_random_call():
    scores = np.random.default_rng(0).normal(size=(600, 4))
    for call in (sq.fit_quantizer, sq.optimize_partition):
        plain, seeded = (call(scores, n_bins=12, seed=seed).to_json() for seed in (None, 5))
        assert seeded != plain
        assert seeded == call(scores, n_bins=12, config=sq.DExchangeConfig(seed=5)).to_json()
        with pytest.raises(sq.ScoreQuantError, match="seed is given twice"):
            call(scores, n_bins=12, seed=1, config=sq.DExchangeConfig(seed=5))


def test_a_fit_heeds_max_scans():
    scores = np.random.default_rng(0).normal(size=(8000, 3)) @ MIXING
    brief, full = (
        sq.fit_quantizer(scores, n_bins=8, criterion=PROFILED, config=config).candidates[2]
        for config in (sq.DExchangeConfig(max_scans=1), None)
    )
    assert brief.train_retention != full.train_retention


def test_edges_of_a_large_table_come_from_all_its_rows():
    scores = np.random.default_rng(0).lognormal(size=200_000)
    found = sq.fit_edges(scores, np.log(scores), n_bins=9)
    best = sq.information_report(scores, sq.interval_partition(scores, n_bins=9).labels)
    assert np.array_equal(np.bincount(found.labels), found.train_report.counts)
    assert found.train_report.retention == pytest.approx(best.retention, abs=3e-3)
    assert found.sigma == found.validation_report.sigma
    assert found.retention == found.validation_report.retention
