"""The facts of the 400-row Gaussian example and of the eight-row counterexample."""

import numpy as np
import pytest

import scorequant as sq
from oracles import MIXING, information, text

SCORES = np.random.default_rng(13).normal(size=(400, 3)) @ MIXING
PROFILED = sq.ProfiledDOptimality((0,))


@pytest.fixture(scope="module")
def fit():
    return sq.optimize_partition(SCORES, n_bins=4, criterion=PROFILED)


def test_the_objective_and_metric_come_from_the_schur_complement(fit):
    matrix = information(SCORES, fit.labels)
    schur = 1 / np.linalg.inv(matrix)[0, 0]
    efficient = np.append(1, -np.linalg.solve(matrix[1:, 1:], matrix[1:, 0]))
    assert fit.information_partitioned == pytest.approx(matrix)
    assert fit.objective == pytest.approx(np.log(schur), abs=1e-10)
    assert fit.profiled_report.schur_binned[0, 0] == pytest.approx(schur, abs=1e-9)
    assert (fit.profiled_report.interest, fit.profiled_report.nuisance) == ((0,), (1, 2))
    assert fit.profiled_geometry.metric == pytest.approx(np.outer(efficient, efficient) / schur)
    assert fit.report.efficient_map[0] == pytest.approx(efficient)
    assert fit.geometry is None


def test_a_cold_start_comes_near_the_bound(fit):
    bound = sq.efficient_score_bound(SCORES, interest=0, n_bins=4)
    assert 0 <= fit.gap <= bound.gap_to(fit) < 0.0035
    assert bound.efficient_scores.shape == (400, 1)
    assert np.abs(bound.efficient_scores.T @ SCORES[:, 1:]).max() < 1e-9
    between = information(bound.efficient_scores, bound.labels)[0, 0]
    assert bound.upper_bound == pytest.approx(np.log(between), abs=1e-9)


def test_a_profiled_partition_is_flagged_and_does_not_compile(fit):
    assert not fit.report.nuisances_resolved
    with pytest.raises(ValueError, match="no canonical inductive compilation"):
        fit.compile_quantizer()


def test_the_bound_takes_one_parameter():
    with pytest.raises(NotImplementedError, match="one interest column") as caught:
        sq.efficient_score_bound(SCORES, interest=(0, 1), n_bins=4)
    assert isinstance(caught.value, sq.ScoreQuantError)


def test_the_counterexample_violates_its_own_geometry():
    rows = np.array([(4, -4), (-5, 2), (-1, 0), (-5, -1), (2, -2), (4, 3), (2, 4), (2, -4)])
    fit = sq.optimize_partition(
        rows - rows.mean(axis=0), weights=np.full(8, 1 / 8), n_bins=3, criterion=PROFILED
    )
    geometry = fit.profiled_geometry
    assert text(fit.labels) == "01212002"
    assert np.exp(fit.objective) == pytest.approx(20449 / 1920, abs=1e-10)
    assert geometry.violating_moves == 1
    assert geometry.maximum_positive_violation == pytest.approx(8 / 195, abs=1e-12)
    assert geometry.bound_certified is True


@pytest.mark.parametrize("n_rows", [100, 400, 1500])
def test_both_sides_of_the_proposition(n_rows):
    rng = np.random.default_rng(n_rows)
    scores, weights = rng.normal(size=(n_rows, 3)) @ MIXING, rng.uniform(0.5, 2, n_rows)
    fit = sq.optimize_partition(scores, weights=weights, n_bins=4, criterion=PROFILED)
    geometry, own = fit.profiled_geometry, (np.arange(n_rows), fit.labels)
    offsets = scores[:, None] - fit.cell_score_means
    distances = np.einsum("nbi,ij,nbj->nb", offsets, geometry.metric, offsets)
    inverse = np.linalg.inv(fit.information_partitioned)
    leverages = weights * np.einsum("ni,ij,nj->n", offsets[own], inverse, offsets[own])
    bounds = leverages[:, None] * (1 / fit.cell_weights[fit.labels, None] + 1 / fit.cell_weights)
    violations = np.maximum(distances[own][:, None] - distances, 0)
    moves = np.arange(4) != fit.labels[:, None]
    assert geometry.violating_moves == np.count_nonzero(violations)
    assert geometry.maximum_positive_violation == pytest.approx(violations.max())
    assert geometry.maximum_theoretical_bound == pytest.approx(bounds[moves].max())
    assert geometry.maximum_bound_residual == pytest.approx((violations - bounds)[moves].max())
    assert geometry.maximum_bound_residual <= 0


def test_the_bound_takes_a_criterion_and_gives_the_least_sigma():
    criterion = sq.ProfiledDOptimality(0, prior={1: 0.1}, fixed_total=True)
    bound = sq.efficient_score_bound(SCORES, criterion=criterion, n_bins=4)
    apart = sq.efficient_score_bound(SCORES, interest=0, prior={1: 0.1}, fixed_total=True, n_bins=4)
    fit = sq.optimize_partition(SCORES, criterion=criterion, n_bins=4)
    assert bound.upper_bound == apart.upper_bound
    assert fit.sigma / bound.sigma == pytest.approx(np.exp(bound.gap_to(fit) / 2))
    for options in ({}, {"criterion": criterion, "interest": 0}):
        with pytest.raises(sq.ScoreQuantError, match="criterion"):
            sq.efficient_score_bound(SCORES, n_bins=4, **options)
