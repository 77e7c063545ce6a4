"""Tables on which pruning and filtering do nearly all of the work."""

import _thread
import itertools
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import scorequant as sq
from certify.oracle import Problem, random_problem

PROFILED = sq.ProfiledDOptimality(0)


def integers(seed, n_rows, n_columns):
    return np.random.default_rng(seed).integers(-50, 51, size=(n_rows, n_columns))


def ranking(result):
    return [(entry.value, entry.labels.tolist()) for entry in (result, *result.runners_up)]


@pytest.mark.parametrize("seed", range(150))
def test_pruning_loses_nothing(seed):
    """A search for every partition prunes nothing, so it checks the search for a few."""
    problem = random_problem(5000 + seed, n_rows=(8, 9))

    def search(count):
        options = {"n_bins": min(problem.n_bins, 4), **problem.arguments}
        return ranking(sq.certify_partition(problem.rows, runners_up=count, **options))

    try:
        everything = search(10_000)
    except sq.ScoreQuantError:
        return
    assert search(0)[0][0] == everything[0][0]
    assert search(1) == everything[:2]
    assert search(25) == everything[:26]


@pytest.mark.parametrize("criterion", [None, PROFILED])
@pytest.mark.parametrize("digits", [13, 15, 16, 17, 40])
def test_ties_broken_below_float_precision_are_ranked_exactly(digits, criterion):
    nudges = integers(digits, 9, 2) * Fraction(1, 50 * 10**digits)
    scores = np.array(list(itertools.product((-1, 0, 1), repeat=2))) + nudges

    def search(count):
        return sq.certify_partition(scores, n_bins=4, criterion=criterion, runners_up=count)

    everything = ranking(search(10_000))
    assert 0 < search(1).lead < 1e-10
    for count in (0, 1, 2, 5):
        assert ranking(search(count)) == everything[: count + 1]


@pytest.mark.parametrize("seed", range(12))
def test_twelve_rows_against_a_float_enumeration(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.standard_t(2, size=(12, 2 + seed % 2)), rng.uniform(0.2, 3, 12)
    n_interest = 1 + seed % 3 if seed % 2 else 1 + seed % 4 // 2
    labels = np.indices((1,) + (3,) * 11).reshape(12, -1).T
    information = 0
    for cell in range(3):
        mass, slope = (labels == cell) @ weights, (labels == cell) @ (weights[:, None] * scores)
        information += slope[:, :, None] * slope[:, None, :] / (mass[:, None, None] + 1e-300)
    # Each partition comes twice, with cells 1 and 2 swapped.
    information = information[(labels == 1).any(axis=1) & (labels == 2).any(axis=1)]
    values = np.linalg.det(information) / np.linalg.det(information[:, n_interest:, n_interest:])
    profiled = n_interest < scores.shape[1]
    criterion = sq.ProfiledDOptimality(range(n_interest)) if profiled else None
    best = sq.certify_partition(
        scores, n_bins=3, weights=weights, criterion=criterion, runners_up=9
    )
    assert [float(value) for value, _ in ranking(best)] == pytest.approx(np.sort(values)[:-21:-2])


@pytest.mark.parametrize("seed", range(3))
def test_one_column_against_exact_intervals(seed):
    values = np.random.default_rng(seed).permutation(np.arange(-300, 300) ** 3)[:45]
    sums = [0, *itertools.accumulate(sorted(values.tolist()))]
    expected = max(
        sum(
            Fraction((sums[b] - sums[a]) ** 2, b - a) for a, b in itertools.pairwise((0, *cuts, 45))
        )
        for cuts in itertools.combinations(range(1, 45), 3)
    )
    assert sq.certify_partition(values, n_bins=4).value == expected


@pytest.mark.parametrize("offset", [1e-11, 1e-5, 10])
def test_as_many_cells_as_columns_even_when_nearly_centred(offset):
    scores = np.random.default_rng(1).normal(size=(40, 2))
    scores += offset - scores.mean(axis=0)
    problem = Problem(scores.tolist(), [1] * 40, 2)
    # With two cells, the best split is across the mean.
    total = problem.scores.sum(axis=0)
    across = problem.scores @ [total[1], -total[0]]
    expected = max(problem.value((across > cut).astype(int)) for cut in across)
    best = sq.certify_partition(scores, n_bins=2, time_limit=20)
    assert (best.status, best.value) == ("optimal", expected)


@pytest.mark.parametrize("criterion", [None, PROFILED])
@pytest.mark.parametrize("seed", range(4))
def test_the_ranking_survives_reparametrisation_order_and_repeats(seed, criterion):
    rng = np.random.default_rng(seed)
    scores, counts = integers(seed, 40, 2), rng.integers(1, 4, 40)
    options = {"n_bins": 3, "criterion": criterion, "runners_up": 20}
    weighted = sq.certify_partition(scores, weights=counts, **options)
    sheared = scores @ np.array([[1, 0], [10**12, 1]])
    repeated = sq.certify_partition(rng.permutation(np.repeat(sheared, counts, axis=0)), **options)
    assert weighted.status == repeated.status == "optimal"
    assert [value for value, _ in ranking(weighted)] == [value for value, _ in ranking(repeated)]


@pytest.mark.parametrize("criterion", [None, PROFILED])
@pytest.mark.parametrize("fault", ["outlier", "weight", "offset", "prior"])
def test_one_dominant_term_does_not_blunt_the_search(fault, criterion):
    scores, weights = integers(3, 30, 2).astype(float), np.ones(30)
    scores[0] *= 1e7 if fault == "outlier" else 1
    scores[:, 0] += 1e9 if fault == "offset" else 0
    weights[0] = 1e13 if fault == "weight" else 1
    if fault == "prior":
        prior = {0: 1e-20, 1: 1e-20}
        criterion = sq.ProfiledDOptimality(0, prior) if criterion else sq.DOptimality(prior)
    best = sq.certify_partition(
        scores, n_bins=3, weights=weights, criterion=criterion, time_limit=10
    )
    assert best.status == "optimal"
    assert sq.certify_geometry(scores, best, weights=weights).exchange_stable


@pytest.mark.parametrize("criterion", [None, PROFILED])
def test_more_bins_never_lose_and_never_beat_the_unbinned_table(criterion):
    results = [
        sq.certify_partition(integers(0, 24, 2), n_bins=k, criterion=criterion) for k in range(2, 7)
    ]
    values = [result.value for result in results]
    assert values == sorted(values) and values[-1] < results[0].unbinned_value


@pytest.mark.parametrize("criterion", [None, PROFILED])
@pytest.mark.parametrize("time_limit", [0, 0.002, 0.01, 0.03])
def test_the_bound_holds_whenever_time_runs_out(time_limit, criterion):
    scores = integers(2, 130, 2)
    best = sq.certify_partition(scores, n_bins=3, criterion=criterion, time_limit=None)
    early = sq.certify_partition(scores, n_bins=3, criterion=criterion, time_limit=time_limit)
    assert early.value <= best.value <= early.upper_bound <= early.unbinned_value
    assert early.value == sq.certify_geometry(scores, early).value
    assert early.status == "budget_exhausted" or (time_limit and early.value == best.value)


def test_a_table_far_too_large_gets_labels_and_a_bound():
    scores = np.random.default_rng(0).normal(size=(3000, 3))
    result = sq.certify_partition(scores, n_bins=6, time_limit=0.5)
    assert result.status == "budget_exhausted" and "time_limit" in repr(result)
    assert 0 < result.retention < result.retention_bound <= 1


def test_threads_do_not_change_the_ranking_even_among_ties():
    grid = list(itertools.product(range(-3, 4), repeat=2))
    found = [sq.certify_partition(grid, n_bins=3, runners_up=12, n_threads=n) for n in (1, 2, 8)]
    assert ranking(found[0]) == ranking(found[1]) == ranking(found[2])
    assert found[0].lead == 0


@pytest.mark.parametrize("criterion", [None, PROFILED])
def test_the_geometry_of_many_rows_against_floats(criterion):
    rng = np.random.default_rng(4)
    scores, weights = rng.normal(size=(50_000, 3)), rng.uniform(size=50_000)
    labels = (scores @ rng.normal(size=(3, 5))).argmax(axis=1)
    found = [
        sq.certify_geometry(scores, labels, weights=weights, criterion=criterion, n_threads=n)
        for n in (1, 2, 8)
    ]
    for name in ("value", "best_move", "violating_moves", "maximum_bound_residual"):
        assert len({getattr(geometry, name) for geometry in found}) == 1

    geometry, masses = found[0], np.bincount(labels, weights)
    means = (
        np.array([np.bincount(labels, weights * column) for column in scores.T]).T / masses[:, None]
    )
    information = (means.T * masses) @ means
    offsets = scores[:, None] - means
    own = offsets[np.arange(50_000), labels]
    distances = np.einsum("nbi,ij,nbj->nb", offsets, geometry.metric.astype(float), offsets)
    margins = distances[np.arange(50_000), labels] - distances.min(axis=1)
    assert geometry.misplaced_rows.tolist() == np.flatnonzero(margins).tolist()
    assert list(map(float, geometry.margins[:200])) == pytest.approx(margins[:200], abs=1e-13)

    alpha = weights * masses[labels] / (masses[labels] - weights)
    beta = weights[:, None] * masses / (masses + weights[:, None])
    after = information + np.einsum("n,ni,nj->nij", alpha, own, own)[:, None]
    after = after - np.einsum("nb,nbi,nbj->nbij", beta, offsets, offsets)
    values = np.linalg.det(after) / (np.linalg.det(after[..., 1:, 1:]) if criterion else 1)
    row, target = np.unravel_index(values.argmax(), values.shape)
    assert (geometry.best_move.rows, geometry.best_move.target) == ((row,), target)
    assert float(geometry.best_move.value) == pytest.approx(values.max(), rel=1e-11)


@pytest.mark.parametrize("sign", [-1, 0, 1])
def test_a_gain_far_below_float_precision_is_decided(sign):
    # Moving the middle row is an exact tie when it is at zero.
    middle = sign * Fraction(1, 10**60)
    geometry = sq.certify_geometry([*range(-500, 0), middle, *range(1, 501)], [0] * 501 + [1] * 500)
    assert geometry.exchange_stable is (sign <= 0)


def long_search():
    sq.certify_partition(integers(0, 500, 4), n_bins=8, time_limit=None)


def long_geometry():
    rng = np.random.default_rng(0)
    sq.certify_geometry(
        rng.normal(size=(2000, 64)), rng.integers(256, size=2000), weights=rng.random(2000)
    )


@pytest.mark.parametrize("call", [long_search, long_geometry])
def test_ctrl_c_stops_a_long_call_and_the_next_one_works(call):
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    assert sq.certify_partition([-1, 1], n_bins=2).value == 2


def solve(seed):
    return sq.certify_partition(integers(seed, 70, 2), n_bins=3, n_threads=2).value


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_threads_and_forked_children_get_the_same_answers():
    expected = [solve(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solve, range(4))) == expected
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(solve, range(4)).get(60) == expected
