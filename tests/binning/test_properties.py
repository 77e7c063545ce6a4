"""Theorems and invariances, on seeded random tables."""

import numpy as np
import pytest

import scorequant as sq
from oracles import best_single_move, objective, random_table


def arguments(weights, interest, **options):
    if interest is None:
        return {"weights": weights, "criterion": sq.DOptimality(**options)}
    return {"weights": weights, "criterion": sq.ProfiledDOptimality(interest, **options)}


@pytest.mark.parametrize("seed", range(60))
def test_a_fit_is_stable_monotone_and_below_its_ceiling(seed):
    scores, n_bins, options = random_table(seed)
    fit = sq.optimize_partition(scores, n_bins=n_bins, **arguments(**options))
    assert fit.exchange_stable is True
    assert fit.objective == pytest.approx(objective(scores, fit.labels, **options), abs=1e-8)
    assert best_single_move(scores, fit.labels, **options) < 1e-8
    assert np.all(np.diff(fit.objective_history) > 0)
    assert fit.objective == fit.objective_history[-1]
    assert fit.retention <= 1
    assert (fit.ceiling is not None) == (len(fit.report.interest) == 1)
    assert fit.ceiling is None or fit.ceiling >= fit.objective
    first_rows = np.unique(fit.labels, return_index=True)[1]
    assert len(first_rows) == n_bins and np.all(np.diff(first_rows) > 0)
    if options["interest"] is None:
        assert fit.geometry.violating_moves == 0
        assert np.array_equal(fit.compile_quantizer().predict_scores(scores), fit.labels)


@pytest.mark.parametrize("seed", range(20))
def test_any_start_rises_to_stability(seed):
    scores, n_bins, options = random_table(seed)
    start = np.random.default_rng(seed).integers(n_bins if seed % 4 else 1, size=len(scores))
    fit = sq.optimize_partition(scores, n_bins=n_bins, initial_labels=start, **arguments(**options))
    assert fit.exchange_stable and fit.report.counts.all()
    assert best_single_move(scores, fit.labels, **options) < 1e-8
    if seed % 4:
        assert fit.objective_history[0] >= objective(scores, start, **options) - 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_large_fits_are_stable_in_exact_arithmetic(seed):
    scores, n_bins, options = random_table(seed, rows=(9_000, 30_000))
    fit = sq.optimize_partition(scores, n_bins=n_bins, **arguments(**options))
    assert sq.certify_geometry(scores, fit.labels, **arguments(**options)).exchange_stable


@pytest.mark.parametrize("seed", range(30))
def test_refinement_never_loses_and_binning_never_adds(seed):
    scores, n_bins, options = random_table(seed)
    rng = np.random.default_rng(seed)
    coarse = rng.integers(n_bins + 1, size=len(scores))
    chain = [coarse, 2 * coarse + rng.integers(2, size=len(scores)), np.arange(len(scores))]
    kept = [sq.information_report(scores, each, **arguments(**options)).retention for each in chain]
    assert kept[0] <= kept[1] + 1e-12 and kept[1] <= kept[2] + 1e-12
    assert kept[2] == pytest.approx(1)


def restatements(seed):
    """The same problem in other words: scores, options, and the original row of each row."""
    scores, n_bins, options = random_table(seed, rows=(200, 600))
    rng, (n_rows, width) = np.random.default_rng(seed), scores.shape
    counts = rng.integers(1, 4, n_rows)
    options["weights"], rows = counts.astype(float), np.arange(n_rows)
    prior = np.zeros((width, width)) if options["prior"] is None else options["prior"]
    mixing = np.eye(width) + 0.3 * rng.normal(size=(width, width))
    if options["interest"]:
        nuisance = np.setdiff1d(range(width), options["interest"])
        mixing[np.ix_(options["interest"], nuisance)] = 0
    units, order = np.diag(10.0 ** rng.uniform(-30, 30, width)), rng.permutation(n_rows)
    repeats = rows.repeat(counts)
    return n_bins, [
        (scores, options, rows),
        (scores @ units, options | {"prior": units @ prior @ units}, rows),
        (scores @ mixing, options | {"prior": mixing.T @ prior @ mixing}, rows),
        (scores, options | {"weights": counts * 1e-40, "prior": prior * 1e-40}, rows),
        (scores[order], options | {"weights": counts[order]}, order),
        (scores[repeats], options | {"weights": None}, repeats),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_restating_a_problem_changes_nothing(seed):
    n_bins, [(scores, options, _), *others] = restatements(seed)
    fit = sq.optimize_partition(scores, n_bins=n_bins, **arguments(**options))
    for scores, options, rows in others:
        report = sq.information_report(scores, fit.labels[rows], **arguments(**options))
        again = sq.optimize_partition(scores, n_bins=n_bins, **arguments(**options))
        assert report.retention == pytest.approx(fit.retention, rel=1e-9)
        assert again.retention == pytest.approx(fit.retention, rel=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_units_leave_the_labels_alone(seed):
    n_bins, [first, units, _, weight_unit, *_] = restatements(seed)
    fits = [
        sq.optimize_partition(scores, n_bins=n_bins, **arguments(**options))
        for scores, options, _ in (first, units, weight_unit)
    ]
    assert all(np.array_equal(fit.labels, fits[0].labels) for fit in fits)


def test_a_spent_budget_is_reported():
    rng = np.random.default_rng(0)
    scores, config = rng.normal(size=(5_000, 3)), sq.DExchangeConfig(max_scans=1)
    for start in (None, rng.integers(8, size=5_000)):
        fit = sq.optimize_partition(scores, n_bins=8, config=config, initial_labels=start)
        assert (fit.exchange_stable, fit.scans) == (False, 1)
        assert "max_scans" in repr(fit)
        with pytest.raises(sq.ScoreQuantError, match="max_scans"):
            fit.compile_quantizer()


def test_initial_labels_replace_the_first_restart_only():
    scores = np.random.default_rng(0).normal(size=(300, 2)).repeat([4] * 300, axis=0)
    scores = scores + 20 * np.random.default_rng(1).integers(-2, 3, size=(1_200, 2))
    stripes = np.digitize(scores[:, 0] + 0.01 * scores[:, 1], np.linspace(-40, 40, 24))
    one, two = (
        sq.optimize_partition(
            scores, n_bins=25, initial_labels=stripes, config=sq.DExchangeConfig(solver_restarts=n)
        )
        for n in (1, 2)
    )
    assert two.objective > one.objective
