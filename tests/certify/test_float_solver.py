"""The certificates as an independent check of the float solver and its ceilings."""

from fractions import Fraction

import numpy as np
import pytest

import scorequant as sq
from certify.oracle import Q


def table(seed, n_rows, n_columns):
    """Correlated columns in any units, with light or heavy tails, weights and duplicates."""
    rng = np.random.default_rng(seed)
    scores = rng.standard_t([2, 5, 100][seed % 3], size=(n_rows, n_columns)) + seed % 2
    scores = scores @ rng.normal(size=(n_columns, n_columns))
    scores[: n_rows // 10] = scores[-(n_rows // 10) :]
    units = 10.0 ** rng.integers(-20, 20, n_columns)
    weights = rng.uniform(0.1, 3, n_rows) if seed % 5 > 1 else np.ones(n_rows)
    weights[n_rows // 2] = 0
    prior = {n_columns - 1: 0.3 / units[-1]} if seed % 4 == 0 else None
    return scores * units, weights, prior


@pytest.mark.parametrize("seed", range(120))
def test_no_ceiling_is_below_the_exact_optimum(seed):
    n_columns = 2 + seed // 60
    scores, weights, prior = table(seed, 24, n_columns)
    options = {"n_bins": n_columns + 1, "weights": weights}
    criterion = sq.ProfiledDOptimality(0, prior=prior, fixed_total=seed % 7 == 0)
    best = sq.certify_partition(scores, criterion=criterion, **options)
    fit = sq.optimize_partition(scores, criterion=criterion, **options)
    bound = sq.efficient_score_bound(scores, interest=0, prior=prior, **options)
    assert best.status == "optimal"
    assert sq.certify_geometry(scores, fit, weights=weights).value <= best.value
    assert best.objective <= min(fit.ceiling, bound.upper_bound)


@pytest.mark.parametrize("interest", [None, (0,), (2, 0)])
@pytest.mark.parametrize("seed", range(12))
def test_a_fit_is_what_it_claims_to_be(seed, interest):
    scores, weights, prior = table(seed, 2000, 3)
    options = {"prior": prior, "fixed_total": seed % 7 == 0}
    criterion = (
        sq.ProfiledDOptimality(interest, **options) if interest else sq.DOptimality(**options)
    )
    fit = sq.optimize_partition(scores, n_bins=6, weights=weights, criterion=criterion)
    exact = sq.certify_geometry(sq.ScoreSample(scores, weights), fit)
    assert fit.objective == pytest.approx(exact.objective, abs=1e-8)
    assert fit.retention == pytest.approx(exact.retention, rel=1e-8)
    assert exact.exchange_stable or exact.best_move.value < exact.value * (1 + Fraction(1, 10**12))
    geometry = fit.profiled_geometry or fit.geometry
    assert geometry.violating_moves == exact.violating_moves
    assert geometry.metric == pytest.approx(exact.metric.astype(float), rel=1e-6, abs=0)
    if interest:
        expected = float(exact.maximum_theoretical_bound)
        assert geometry.maximum_theoretical_bound == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("fault", ["near copy", "far row", "heavy row"])
def test_no_direction_is_dropped(fault):
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=(300, 3)), np.ones(300)
    if fault == "near copy":
        scores[:, 2] = scores[:, 1] + 3e-5 * scores[:, 2]
    scores[0] *= 1e7 if fault == "far row" else 1
    weights[0] = 1e13 if fault == "heavy row" else 1
    fit = sq.optimize_partition(scores, n_bins=5, weights=weights)
    exact = sq.certify_geometry(scores, fit, weights=weights)
    assert fit.retention == pytest.approx(exact.retention, rel=1e-7)


@pytest.mark.parametrize("name", ["atlas_htautau", "cms_zmumu", "magic_gamma", "rand_visits"])
def test_a_fit_of_a_real_table_is_exactly_stable(shared, name):
    data = np.load(shared / "data" / "scores" / f"{name}.npz")
    sample = sq.ScoreSample(data["scores"], data.get("weights"))
    for criterion in (None, sq.ProfiledDOptimality(data["interest"])):
        fit = sq.optimize_partition(sample, n_bins=10, criterion=criterion)
        exact = sq.certify_geometry(sample, fit)
        assert exact.exchange_stable and exact.bound_certified
        assert fit.retention == pytest.approx(exact.retention, rel=1e-7)


@pytest.mark.parametrize("solve", [sq.optimize_partition, sq.certify_partition])
def test_a_weighted_result_is_not_certified_without_its_weights(solve):
    result = solve(Q, n_bins=3, weights=[1, 2, 1, 1, 1, 1])
    with pytest.raises(sq.ScoreQuantError, match="weights is missing"):
        sq.certify_geometry(Q, result)
