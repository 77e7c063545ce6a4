"""Both certificates against the definitions, on seeded small tables."""

import random

import numpy as np
import pytest

import scorequant as sq
from certify.oracle import random_problem


@pytest.mark.parametrize("seed", range(400))
def test_the_search_agrees_with_enumeration(seed):
    problem = random_problem(seed)
    ranking = problem.ranking()

    def search(runners_up):
        return sq.certify_partition(
            problem.rows, n_bins=problem.n_bins, runners_up=runners_up, **problem.arguments
        )

    try:
        best = search(0)
    except sq.ScoreQuantError:
        assert not ranking or ranking[0][0] == 0
        return
    assert best.status == "optimal"
    assert best.value == best.upper_bound == ranking[0][0] == problem.value(best.labels)
    assert best.unbinned_value == problem.unbinned_value()
    assert best.n_labellings == len(ranking)

    several = search(4)
    found = [
        (entry.value, problem.on_distinct_rows(entry.labels))
        for entry in (several, *several.runners_up)
    ]
    assert found == ranking[:5]


def check_geometry(problem, labels):
    try:
        found = sq.certify_geometry(problem.rows, labels, **problem.arguments)
    except sq.ScoreQuantError:
        assert problem.value(labels) == 0
        return
    value, moves = problem.value(labels), list(problem.moves(labels))
    assert found.value == value
    assert (found.information == problem.information(labels)).all()

    def after(move):
        return problem.value([move[2] if row in move[0] else x for row, x in enumerate(labels)])

    best = max(moves, key=after, default=None)
    assert found.exchange_stable is (best is None or after(best) <= value)
    if not found.exchange_stable:
        assert vars(found.best_move) == {
            "rows": tuple(best[0]),
            "source": best[1],
            "target": best[2],
            "value": after(best),
        }
    if not value:
        assert found.metric is found.margins is None
        return

    (inverse, metric), cells = problem.metrics(labels), problem.cells(labels)
    assert (found.metric == metric).all()

    def distance(row, cell, matrix=metric):
        offset = problem.scores[row] - cells[cell][1]
        return offset @ matrix @ offset

    margins = [
        distance(row, own) - min(distance(row, cell) for cell in cells) if own in cells else 0
        for row, own in enumerate(labels)
    ]
    assert found.margins == margins
    assert found.misplaced_rows.tolist() == np.flatnonzero(margins).tolist()

    violations = [max(distance(rows[0], a) - distance(rows[0], b), 0) for rows, a, b in moves]
    bounds = [
        problem.masses[rows].sum()
        * distance(rows[0], a, inverse)
        * (1 / cells[a][0] + 1 / cells[b][0])
        for rows, a, b in moves
    ]
    assert found.violating_moves == np.count_nonzero(violations)
    assert found.maximum_positive_violation == max(violations, default=0)
    assert found.maximum_theoretical_bound == max(bounds, default=0)
    assert found.maximum_bound_residual == max(np.subtract(violations, bounds), default=0)
    if found.exchange_stable and not found.blind_columns:
        assert found.bound_certified


@pytest.mark.parametrize("seed", range(300))
def test_the_geometry_of_any_labels_agrees_with_the_definitions(seed):
    problem, rng = random_problem(1000 + seed, n_rows=(3, 10)), random.Random(seed)
    check_geometry(problem, [rng.randrange(problem.n_bins + 1) for _ in problem.rows])


@pytest.mark.parametrize("seed", range(200))
def test_the_geometry_of_an_optimum_agrees_with_the_definitions(seed):
    problem = random_problem(2000 + seed, n_rows=(4, 10))
    try:
        best = sq.certify_partition(problem.rows, n_bins=problem.n_bins, **problem.arguments)
    except sq.ScoreQuantError:
        return
    check_geometry(problem, best.labels.tolist())
    found = sq.certify_geometry(problem.rows, best, weights=problem.weights)
    assert found.exchange_stable
    if found.value:
        # Under D no row is misplaced. Under D_s, a weightless row without a copy never is.
        grouped = {row for rows in problem.groups(best.labels) for row in rows}
        assert set(found.misplaced_rows) <= (grouped if problem.interest else set())
