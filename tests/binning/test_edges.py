import hist
import numpy as np
import pytest

import scorequant as sq
from oracles import all_cuts
from search_events import simulate


def profiled_information(labels, yields, slopes, variances, prior, interest):
    spread = np.bincount(labels, yields + variances)
    sums = np.stack([np.bincount(labels, column) for column in slopes.T], axis=1)
    covariance = np.linalg.inv(prior + (sums.T / spread) @ sums)
    return -np.linalg.slogdet(covariance[np.ix_(interest, interest)])[1]


@pytest.mark.parametrize("seed", range(30))
def test_edges_of_a_histogram_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    n_bins, interest, mc = 3 + seed % 2, [[0], [0, 1]][seed % 3 == 0], seed % 5 < 2
    yields, variances = rng.uniform(2, 50, 16), rng.uniform(0.1, 4, 16)
    scores = rng.normal(size=(16, 4)).cumsum(axis=0) / 4 + rng.normal(size=4)
    prior, axis = np.diag([0, 0, *rng.lognormal(2, 2, 2)]), np.sort(rng.normal(size=17))
    floor = yields.sum() * rng.choice([0, 0.15])
    found = sq.fit_edges(
        scores,
        axis,
        weights=yields,
        variances=variances,
        n_bins=n_bins,
        criterion=sq.ProfiledDOptimality(interest, prior, mc_uncertainty=mc),
        floors=sq.Floors(total=floor, effective_rows=0),
    )
    model = (yields, yields[:, None] * scores, mc * variances, prior, interest)
    allowed = (cut for cut in all_cuts(16, n_bins) if np.bincount(cut, yields).min() >= floor)
    best = max(profiled_information(labels, *model) for labels in allowed)
    assert found.train_report.objective == pytest.approx(best, abs=1e-9)
    assert np.isin(found.bin_edges, axis).all() and found.validation_report is None
    assert np.array_equal(found.predict(axis[:-1]), found.labels)
    assert found.train_report.yield_errors**2 == pytest.approx(np.bincount(found.labels, variances))


def test_edges_of_the_score_itself_are_the_optimal_intervals():
    scores = np.random.default_rng(0).normal(size=5000)
    found = sq.fit_edges(scores, np.tanh(scores), n_bins=7)
    assert np.array_equal(found.labels, sq.interval_partition(scores, n_bins=7).labels)
    assert np.array_equal(
        np.histogram(np.tanh(scores), found.bin_edges)[0], found.train_report.counts
    )


def test_edges_of_events_meet_the_floors_and_beat_even_ones():
    (sample, x, _), (fresh, fresh_x, _) = simulate(20_000, 0, 0.05), simulate(200_000, 1)
    criterion = sq.ProfiledDOptimality("mu", dict.fromkeys(range(1, 5), 1.0))
    found = sq.fit_edges(sample, x, n_bins=5, criterion=criterion, floors=sq.Floors(background=15))
    assert found.train_report.background_yields.min() >= 15
    even = np.digitize(fresh_x, np.quantile(x, [0.2, 0.4, 0.6, 0.8]))
    ours, theirs = (
        sq.information_report(fresh, labels, criterion=criterion).sigma[0]
        for labels in (found.predict(fresh_x), even)
    )
    assert ours < theirs
    assert found.validation_report.sigma[0] == pytest.approx(ours, rel=0.1)


def test_templates_are_cut_at_their_own_edges():
    sample, x, process = simulate(20_000)
    templates = {
        name: hist.Hist.new.Reg(60, -3, 4.5)
        .Weight()
        .fill(np.clip(x, -3, 4.4)[process == name], weight=sample.weights[process == name])
        for name in ("signal", "top", "jets")
    }
    scores = sq.scores.from_templates(templates, signal="signal", rates={"top": {"top": 0.2}})
    criterion = sq.ProfiledDOptimality(0, {1: 1.0}, mc_uncertainty=True)
    found = sq.fit_edges(scores, templates["top"], n_bins=4, criterion=criterion)
    starts = templates["top"].axes[0].edges.searchsorted(found.bin_edges[:-1])
    total = sum(templates.values())
    assert found.train_report.yields == pytest.approx(np.add.reduceat(total.values(), starts))
    assert found.train_report.yield_errors**2 == pytest.approx(
        np.add.reduceat(total.variances(), starts)
    )


def test_neighbouring_floats_and_ties_are_kept_apart_and_together():
    values = [1, 1, 1 + 2**-52, 1 + 2**-52]
    found = sq.fit_edges([-1, 1, 3, 4], values, n_bins=2)
    assert found.labels.tolist() == found.predict(values).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.arange(7), {}, "7 entries"),
        (np.arange(11)[::-1], {}, "rising edges"),
        (np.append(np.arange(9), np.nan), {}, "values has NaN.*row 9"),
        (np.arange(10), {"variances": np.ones(10)}, "for a histogram"),
        (np.arange(11), {"variances": -np.ones(10)}, "negative at row 0"),
        (np.arange(11), {"criterion": sq.DOptimality(mc_uncertainty=True)}, "pass variances"),
        (np.arange(10) // 5, {}, "n_bins=2"),
        (np.arange(11), {"floors": sq.Floors(total=4)}, "n_bins=2"),
    ],
)
def test_refusals_name_their_cause(values, options, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.fit_edges(np.arange(10.0), values, n_bins=3, **options)
