"""The interval program against enumeration and the textbook program."""

from fractions import Fraction

import numpy as np
import pytest

import scorequant as sq
from oracles import all_cuts, interval_loss


def exact_loss(values, weights, labels):
    loss = Fraction(0)
    for cell in set(labels):
        members = [(Fraction(x), Fraction(w)) for x, w in np.c_[values, weights][labels == cell]]
        mean = sum(x * w for x, w in members) / sum(w for _, w in members)
        loss += sum(w * (x - mean) ** 2 for x, w in members)
    return loss


@pytest.mark.parametrize("seed", range(60))
def test_wild_scales_against_fractions(seed):
    rng = np.random.default_rng(seed)
    values = np.unique(rng.normal(size=9) + rng.choice([0, 0, 1e9, -1e12, 1e40], 9))
    weights, n_bins = rng.choice([1, 1, 2, 1e16, 1e-12], len(values)), rng.integers(2, len(values))
    best = min(exact_loss(values, weights, cuts) for cuts in all_cuts(len(values), n_bins))
    found = sq.interval_partition(values, weights=weights, n_bins=n_bins)
    assert float(exact_loss(values, weights, found.labels) / best) == pytest.approx(1, abs=1e-9)
    assert found.within_sum_of_squares == pytest.approx(float(best), rel=1e-6)


DRAWS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.standard_t(2, n),
    lambda rng, n: np.arange(n) / n,
    lambda rng, n: rng.integers(60, size=n).astype(float),
    lambda rng, n: rng.normal(size=n) + 8 * rng.integers(5, size=n),
    lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.1),
]


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(("n_rows", "n_bins"), [(300, 1), (700, 25), (2_600, 2), (2_600, 7)])
def test_the_optimum_is_exact(draw, n_rows, n_bins):
    rng = np.random.default_rng(n_rows + n_bins)
    values, weights = draw(rng, n_rows), rng.lognormal(size=n_rows)
    found = sq.interval_partition(values, weights=weights, n_bins=n_bins)
    assert found.within_sum_of_squares == pytest.approx(interval_loss(values, weights, n_bins))
    assert np.array_equal(np.digitize(values, found.edges), found.labels)
    assert found.cell_weights == pytest.approx(np.bincount(found.labels, weights))
    assert found.information + found.within_sum_of_squares == pytest.approx(weights @ values**2)


def test_a_heavy_weight_hides_nothing():
    found = sq.interval_partition([-1, 0, 1, 10, 11, 20, 21], weights=[1e16] + [1] * 6, n_bins=4)
    assert found.within_sum_of_squares == pytest.approx(1.5)


def test_an_outlier_takes_one_bin_and_leaves_the_rest_optimal():
    values = np.random.default_rng(0).normal(size=200_000)
    alone = sq.interval_partition(values, n_bins=8)
    joined = sq.interval_partition(np.append(values, 1e30), n_bins=9)
    assert np.array_equal(joined.labels, np.append(alone.labels, 8))


@pytest.mark.parametrize("values", [[1, 1 + 2**-52], [-1e308, 0, 1e308], [0, 5e-324, 1e-323]])
def test_edges_reproduce_the_labels_at_the_ends_of_the_floats(values):
    found = sq.interval_partition(values, n_bins=len(values))
    assert found.labels.tolist() == np.digitize(values, found.edges).tolist()
    assert found.labels.tolist() == list(range(len(values)))


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_sigma_and_retention_are_those_of_the_report(unit):
    rng = np.random.default_rng(0)
    values, weights = unit * (rng.exponential(size=500) - 0.5), rng.lognormal(size=500)
    found = sq.interval_partition(values, weights=weights, n_bins=5)
    report = sq.information_report(values, found.labels, weights=weights)
    assert found.retention == pytest.approx(report.retention, rel=1e-12)
    assert found.sigma == pytest.approx(report.sigma, rel=1e-12, abs=0)
