"""What rules keep on events that they have not seen, and whether they say so."""

import importlib.util
import sys

import numpy as np
import pytest

import scorequant as sq
from oracles import MIXING, objective

PROFILED = sq.ProfiledDOptimality(0)


def gaussian(n_rows, seed):
    return np.random.default_rng(seed).normal(size=(n_rows, 3)) @ MIXING


@pytest.fixture(scope="module")
def fresh():
    return gaussian(1_000_000, 999)


def kept(fit, events):
    labels = fit.predict_scores(events)
    return sq.information_report(events, labels, criterion=fit.criterion)


@pytest.mark.parametrize(
    ("n_rows", "n_bins", "least"),
    [(400, 4, 0.70), (4000, 4, 0.82), (4000, 8, 0.92), (10**5, 8, 0.95)],
)
def test_a_profiled_rule_holds_on_the_gaussian_law(fresh, n_rows, n_bins, least):
    fits = [
        sq.fit_quantizer(gaussian(n_rows, seed), n_bins=n_bins, criterion=PROFILED)
        for seed in range(5)
    ]
    true = np.array([kept(fit, fresh).retention for fit in fits])
    reported = np.array([fit.validation_report.retention for fit in fits])
    assert true.min() >= least
    assert np.abs(reported - true).mean() <= 0.04
    assert all(fit.validation_report.nuisances_resolved for fit in fits)


def test_the_best_partition_is_flagged_and_its_cuts_keep_nothing(fresh):
    scores = gaussian(4000, 0)
    partition = sq.optimize_partition(scores, n_bins=4, criterion=PROFILED)
    assert partition.retention > 0.85 and not partition.report.nuisances_resolved
    efficient = partition.report.efficient_map[0]
    edges = sq.interval_partition(scores @ efficient, n_bins=4).edges
    labels = np.digitize(fresh @ efficient, edges)
    assert sq.information_report(fresh, labels, criterion=PROFILED).retention < 0.05


@pytest.mark.parametrize("criterion", [sq.DOptimality(), PROFILED, sq.ProfiledDOptimality((0, 2))])
def test_a_soft_fit_is_hardened_and_holds(fresh, criterion):
    scores = gaussian(3000, 1)
    soft = sq.fit_quantizer(scores, n_bins=6, criterion=criterion, config=sq.SoftVoronoiConfig())
    default = sq.fit_quantizer(scores, n_bins=6, criterion=criterion)
    assert soft.method.startswith("soft") and 0 < abs(soft.hardening_gap) < 0.02
    labels = soft.predict_scores(scores)
    interest = getattr(criterion, "interest", None)
    assert soft.train_report.objective == pytest.approx(objective(scores, labels, interest))
    assert kept(soft, fresh[:200_000]).retention > kept(default, fresh[:200_000]).retention - 0.02


def test_the_hardening_gap_closes_as_the_temperature_falls():
    gaps = [
        sq.fit_quantizer(
            gaussian(2000, 0), n_bins=5, config=sq.SoftVoronoiConfig(temperature_end_ratio=ratio)
        ).hardening_gap
        for ratio in (1, 0.3, 0.03)
    ]
    assert gaps[0] > gaps[1] > abs(gaps[2])


@pytest.mark.parametrize("criterion", [sq.DOptimality(), PROFILED])
def test_intervals_cover_what_the_rule_keeps(criterion):
    def sample(n_rows, seed):
        weights = np.random.default_rng([seed, 1]).lognormal(sigma=0.5, size=n_rows)
        return sq.ScoreSample(gaussian(n_rows, seed), weights / (n_rows * np.exp(0.125)))

    population, covered = sample(100_000, 999), []
    for seed in range(40):
        fit = sq.fit_quantizer(sample(800, seed), n_bins=6, criterion=criterion)
        true, report = kept(fit, population), fit.validation_report
        low, high = np.vstack([report.retention_interval, report.sigma_interval]).T
        figures = np.append(true.retention, true.sigma)
        covered.append((low <= figures) & (figures <= high))
    assert np.mean(covered) >= 0.9


def test_cross_validation_sees_through_a_fit_to_noise():
    scores, fresh = np.split(np.random.default_rng(0).normal(size=(100_400, 6)), [400])
    fit = sq.fit_quantizer(scores, n_bins=16)
    true = kept(fit, fresh).retention
    assert fit.train_report.retention > true + 0.04
    assert fit.validation_report.retention == pytest.approx(true, abs=0.025)


def test_heavy_tails_win_no_bin_that_new_events_leave_empty():
    scores, fresh = np.split(np.random.default_rng(0).standard_t(2.2, (6000, 3)), 2)
    assert sq.optimize_partition(scores, n_bins=12).report.counts.min() < 3
    fit = sq.fit_quantizer(scores, n_bins=12)
    assert fit.train_report.counts.min() >= 10
    assert np.bincount(fit.predict_scores(fresh), minlength=12).min() > 0


TABLES = {"atlas_htautau": 10, "cms_zmumu": 8, "magic_gamma": 8, "nlo_drellyan": 10}
TABLES |= {"rand_visits": 16, "flights_delay": 12}


@pytest.mark.parametrize(("name", "n_bins"), TABLES.items())
def test_on_real_tables_the_profiled_rule_beats_the_d_rule(shared, name, n_bins):
    table = np.load(shared / "data" / "scores" / f"{name}.npz")
    scores, criterion = table["scores"], sq.ProfiledDOptimality(table["interest"])
    weights = table["weights"] if "weights" in table else np.ones(len(scores))
    train, test = (sq.ScoreSample(scores[half::2], weights[half::2]) for half in (0, 1))
    fit = sq.fit_quantizer(train, n_bins=n_bins, criterion=criterion, validation=test)
    labels = sq.fit_quantizer(train, n_bins=n_bins).predict_scores(test)
    rival = sq.information_report(test, labels, criterion=criterion).retention
    # The rows of magic_gamma lie on a line, so both rules are its intervals.
    assert fit.retention > rival - 1e-3 * (name == "magic_gamma")
    assert fit.validation_report.retention > (0.75 if name == "rand_visits" else 0.92)
    assert (fit.train_report.yields / fit.train_report.yield_errors).min() ** 2 > 10 - 1e-9


@pytest.fixture(scope="module")
def toy(shared):
    """The toy, and a population of four samples: the noise of one is 1% of sigma."""
    spec = importlib.util.spec_from_file_location("search_toy", shared / "search_toy.py")
    sys.modules["search_toy"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    parts = [vars(module.simulate(500_000, seed)) for seed in range(999, 1003)]
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    weights = joined["weights"] / len(parts)
    # The toy's scores are exact, so they give the slopes with less noise than its derivatives.
    exact = {"weights": weights, "derivatives": weights[:, None] * joined["scores"]}
    return module, module.Events(**joined | exact)


def as_sample(events):
    return sq.ScoreSample(
        events.scores, events.weights, derivatives=events.derivatives, background=events.process > 0
    )


def fit_search(toy, n_events, n_bins, seed, mc_uncertainty):
    """The sample, the fit, and the sigma that the fit gets on the true model."""
    module, fresh = toy
    events = module.simulate(n_events, seed)
    sample = as_sample(events)
    criterion = sq.ProfiledDOptimality(0, module.PRIOR, mc_uncertainty=mc_uncertainty)
    fit = sq.fit_quantizer(sample, n_bins=n_bins, criterion=criterion)
    variance = mc_uncertainty * np.bincount(fit.predict_scores(sample), events.weights**2)
    return events, fit, module.sigma_mu(fresh, fit.predict_scores(fresh.scores), variance)


@pytest.mark.parametrize(("n_bins", "most"), [(4, 0.487), (6, 0.442), (10, 0.431)])
def test_a_search_comes_near_its_unbinned_limit(toy, n_bins, most):
    fits = [fit_search(toy, 20_000, n_bins, seed, False) for seed in range(6)]
    assert np.mean([sigma for _, _, sigma in fits]) <= most
    for _, fit, _ in fits:
        report = fit.train_report
        assert (report.background_yields / report.background_errors).min() > np.sqrt(10) - 1e-9


def test_a_small_simulation_reports_the_sigma_that_it_gets(toy):
    (module, fresh), figures = toy, []
    for seed in range(10):
        events, fit, true = fit_search(toy, 2000, 6, seed, True)
        comparison = sq.compare_binnings(
            as_sample(events),
            fit.predict_scores(events.scores),
            classifier=events.classifier,
            criterion=fit.criterion,
        )
        edges = comparison.edges["transformation D"]
        variance = np.bincount(np.digitize(events.classifier, edges), events.weights**2)
        usual = module.sigma_mu(fresh, np.digitize(fresh.classifier, edges), variance)
        figures.append((true, usual, abs(fit.validation_report.sigma[0] / true - 1)))
    true, usual, error = np.mean(figures, axis=0)
    assert true < usual and error < 0.1


def test_own_derivatives_expose_and_repair_misleading_scores():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(24_000, 2))
    truth = np.column_stack([x[:, 0], 0.3 * x[:, 1] + 1])
    scores = np.column_stack([x[:, 0] + x[:, 1], truth[:, 1]])
    train, fresh = (
        sq.ScoreSample(scores[rows], derivatives=truth[rows])
        for rows in np.split(np.arange(24_000), [4000])
    )
    criterion = sq.ProfiledDOptimality(0, {1: 0.05})
    fit = sq.fit_quantizer(train, n_bins=5, criterion=criterion)
    naive = sq.fit_quantizer(train.scores, n_bins=5, criterion=criterion)
    assert kept(fit, fresh).sigma[0] < 0.8 * kept(naive, fresh).sigma[0]
    assert fit.validation_report.sigma[0] == pytest.approx(kept(fit, fresh).sigma[0] * 5**0.5, 0.05)


@pytest.mark.parametrize("interest", [0, (0, 1)])
def test_dozens_of_constrained_and_collinear_nuisances_need_few_bins(interest):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 4))
    features = np.column_stack([x, x**2 - 1])
    nuisances = 0.02 * features @ rng.normal(size=(8, 36))
    scores = np.column_stack([np.exp(0.5 * x[:, :2]), nuisances, np.full((len(x), 2), 0.03)])
    criterion = sq.ProfiledDOptimality(interest, dict.fromkeys(range(2, 40), 1.0))
    train, fresh = (
        sq.ScoreSample(part, np.full(len(part), 500 / len(part)))
        for part in np.split(scores, [6000])
    )
    fit = sq.fit_quantizer(train, n_bins=6, criterion=criterion)
    true = kept(fit, fresh)
    assert true.retention > 0.6 and fit.validation_report.nuisances_resolved
    assert fit.validation_report.sigma == pytest.approx(true.sigma, rel=0.05)


def test_all_rows_of_a_large_table_set_the_regression_on_many_nuisances():
    scores = np.random.default_rng(0).standard_normal((400_000, 41), np.float32)
    scores[:, 1:] = 0.05 * (scores[:, 1:] + 0.3 * scores[:, :1])
    train, fresh = (sq.ScoreSample(half, np.full(len(half), 0.05)) for half in np.split(scores, 2))
    criterion = sq.ProfiledDOptimality(0, dict.fromkeys(range(1, 41), 1.0))
    fit = sq.fit_quantizer(train, n_bins=10, criterion=criterion)
    # The draw alone is too noisy to get past 0.95.
    assert kept(fit, fresh).retention > 0.96
    assert fit.validation_report.retention == pytest.approx(0.97, abs=0.01)


def test_a_large_table_corrects_scores_that_are_off_by_a_factor():
    truth = np.random.default_rng(0).normal(size=(40_000, 2)) @ [[1, 0.8], [0, 0.6]] + [0, 1]
    sample = sq.ScoreSample(truth * [0.3, 1], derivatives=truth)
    fit = sq.fit_quantizer(sample, n_bins=16, criterion=PROFILED)
    right = sq.fit_quantizer(truth, n_bins=16, criterion=PROFILED)
    assert fit.validation_report.sigma == pytest.approx(right.validation_report.sigma, rel=0.02)
