"""Tables whose answers are known."""

from fractions import Fraction

import numpy as np
import pytest

import scorequant as sq
from certify.oracle import Q, text

PROFILED = sq.ProfiledDOptimality(0)
RAW = np.array([(4, -4), (-5, 2), (-1, 0), (-5, -1), (2, -2), (4, 3), (2, 4), (2, -4)])
EIGHT_ROWS = {
    "fractions": (RAW - RAW.sum(axis=0) * Fraction(1, 8), [Fraction(1, 8)] * 8, PROFILED),
    "floats": (RAW - RAW.mean(axis=0), np.full(8, 0.125), PROFILED),
    "fixed total": (RAW, [0.125] * 8, sq.ProfiledDOptimality(0, fixed_total=True)),
}


@pytest.mark.parametrize("form", EIGHT_ROWS)
def test_the_profiled_optimum_that_violates_its_own_geometry(form):
    scores, weights, criterion = EIGHT_ROWS[form]
    best = sq.certify_partition(
        scores, n_bins=3, weights=weights, criterion=criterion, runners_up=1000
    )
    assert (best.status, text(best.labels)) == ("optimal", "01212002")
    assert best.value == best.upper_bound == Fraction(20449, 1920)
    assert best.lead == Fraction(2929, 21120)
    assert best.n_labellings == 1 + len(best.runners_up) == 966

    geometry = sq.certify_geometry(scores, best, weights=weights)
    assert geometry.value == best.value
    assert best.cell_weights.tolist() == [Fraction(3, 8), Fraction(1, 4), Fraction(3, 8)]
    assert (best.cell_score_means == geometry.cell_score_means).all()
    assert geometry.metric[0][0] == Fraction(1920, 20449)
    assert geometry.metric[1, 1] == Fraction(8, 306735)
    assert geometry.margins == [0, 0, 0, 0, 0, 0, Fraction(8, 195), 0]
    assert geometry.margins[6] == geometry.margins[-2] == geometry.maximum_positive_violation
    assert geometry.margins[5:7] == [0, Fraction(8, 195)]
    assert geometry.misplaced_rows.tolist() == [6]
    assert geometry.violating_moves == 1
    assert geometry.exchange_stable is geometry.bound_certified is True
    assert geometry.maximum_bound_residual < 0 < geometry.maximum_theoretical_bound


@pytest.mark.parametrize("weight", [1, 1e200, 1e-200, Fraction(1, 10**500)])
@pytest.mark.parametrize("unit", [1, 2**30, 1e8, 1e-150, 10**400])
@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize(
    ("criterion", "labels", "value"),
    [(None, "001221", Fraction(1587, 4)), (PROFILED, "001222", Fraction(270, 13))],
)
def test_units_do_not_matter(criterion, labels, value, column, unit, weight):
    scores = Q.astype(object)
    scores[:, column] *= unit
    best = sq.certify_partition(scores, n_bins=3, weights=[weight] * 6, criterion=criterion)
    plain = sq.certify_partition(Q, n_bins=3, criterion=criterion)
    assert (best.status, text(best.labels), plain.value) == ("optimal", labels, value)
    assert best.retention == pytest.approx(plain.retention, rel=1e-14)
    geometry = sq.certify_geometry(scores, best, weights=[weight] * 6)
    assert geometry.exchange_stable
    assert (geometry.value, geometry.retention) == (best.value, best.retention)


@pytest.mark.parametrize("extra", [0 * Q[:, 1], Q[:, 1], -0.5 * Q[:, 1]])
def test_a_redundant_nuisance_changes_nothing_and_is_reported(extra):
    scores = np.column_stack([Q, extra])
    best = sq.certify_partition(scores, n_bins=3, criterion=PROFILED)
    geometry = sq.certify_geometry(scores, best)
    assert text(best.labels) == "001222"
    for result in (best, geometry):
        assert (result.value, result.redundant) == (Fraction(270, 13), (2,))
        assert "Redundant nuisance: column 2" in repr(result)
    assert (geometry.metric[:2, :2] == sq.certify_geometry(Q, best).metric).all()
    assert not geometry.metric[2].any()


def test_a_constant_nuisance_is_a_free_normalisation():
    scores = np.array([1, 2, 4, 8, 9, 15])
    free = sq.certify_partition(np.column_stack([scores, [3] * 6]), n_bins=3, criterion=PROFILED)
    fixed = sq.certify_partition(scores, n_bins=3, criterion=sq.DOptimality(fixed_total=True))
    assert free.redundant == ()
    assert free.value == fixed.value < sq.certify_partition(scores, n_bins=3).value


@pytest.mark.parametrize("runners_up", [0, 2])
def test_cells_may_be_blind_to_a_nuisance(runners_up):
    scores = [(x, y) for x in (-2, 0, 2) for y in (-1, 1)]
    best = sq.certify_partition(scores, n_bins=3, criterion=PROFILED, runners_up=runners_up)
    assert (text(best.labels), best.value, best.retention) == ("001122", 16, 1)
    geometry = sq.certify_geometry(scores, best)
    assert (geometry.value, geometry.blind_columns, geometry.exchange_stable) == (16, (1,), True)
    assert "blind to column 1" in repr(geometry)


def test_countless_ties_with_the_unbinned_table_end_at_once():
    scores = [(x, y) for x in (-2, 0, 2) for y in range(-40, 41)]
    best = sq.certify_partition(scores, n_bins=5, criterion=PROFILED, time_limit=20)
    assert (best.status, best.value) == ("optimal", 8 * 81)


@pytest.mark.parametrize(
    ("scores", "weights", "n_bins", "labels", "value"),
    [
        (1e9 + np.array([0, 1, 2, 5, 6, 9]), None, 3, "000112", None),
        ([-9, 2, 3, 4], None, 2, "0111", 108),
        ([1, 1 + 2**-52], None, 2, "01", None),
        ([-1] * 8 + [3, 5], None, 3, "0000000012", 42),
        ([-3, -2, 2, 3, 500], [1, 1, 1, 1, 0], 2, "00111", 25),
        ([500, -3, -2, 2, 3], [0, 1, 1, 1, 1], 2, "01100", 25),
        ([0.0, -0.0, 1.0], None, 2, "001", 1),
        ([1, 2, 3], None, 1, "000", 12),
    ],
)
def test_one_column(scores, weights, n_bins, labels, value):
    best = sq.certify_partition(scores, n_bins=n_bins, weights=weights)
    assert text(best.labels) == labels
    assert value in (None, best.value)
    geometry = sq.certify_geometry(scores, best, weights=weights)
    assert geometry.exchange_stable and not any(geometry.margins)


def test_one_huge_weight_hides_nothing():
    best = sq.certify_partition([-1, 0, 1, 10, 11, 20, 21], n_bins=4, weights=[1e16] + [1] * 6)
    assert best.unbinned_value - best.value == Fraction(3, 2)


def test_an_empty_cell_is_reported():
    geometry = sq.certify_geometry([-1, 1], [0, 2])
    assert (geometry.value, geometry.empty_bins) == (2, (1,))
    assert geometry.cell_score_means.tolist() == [[-1], [None], [1]]
    assert "Empty bins: [1]" in repr(geometry)


def test_labels_worth_nothing_still_get_their_best_move():
    geometry = sq.certify_geometry([-2, 2, -1, 1], [0, 0, 1, 1])
    assert (geometry.value, geometry.retention, geometry.objective) == (0, 0, -np.inf)
    assert (geometry.best_move.rows, geometry.best_move.value) == ((0,), Fraction(16, 3))
    assert "undetermined" in repr(geometry)
