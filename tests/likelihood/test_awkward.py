"""Likelihoods as people write them: far from their start, rounded, or undefined on a bound."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import scorequant as sq
from scorequant.likelihood import LikelihoodError

Z = stats.norm.isf(0.025)
DROP = Z**2 / 2
SAMPLE = np.random.default_rng(1).normal(3, 2, 30)
WALD = (0.2 - 0.6 * Z, 0.2 + 0.6 * Z)


def quadratic(p):
    return -0.5 * (
        (p[1] + 2 * p[0] - 1) ** 2 / 0.16
        + (p[2] - 0.2 * p[0]) ** 2 / 0.09
        + (p[0] - 0.2) ** 2 / 0.36
    )


def interval_of_the_mean(y):
    half = y.std() * np.sqrt(np.expm1(2 * DROP / y.size))
    return y.mean() - half, y.mean() + half


@pytest.mark.parametrize("scale", [1e-12, 1e-8, 1e-4, 1.0, 1e8])
@pytest.mark.parametrize("log", [np.log, math.log])
def test_a_deviation_far_from_its_start_and_undefined_on_its_bound(scale, log):
    y = SAMPLE * scale
    result = sq.profile_likelihood(
        lambda p: -y.size * log(p[1]) - np.sum((y - p[0]) ** 2) / (2 * p[1] ** 2),
        [0, 1],
        bounds={1: (0, None)},
        grid=0,
    )
    assert result.attained
    np.testing.assert_allclose(result.interval, interval_of_the_mean(y), rtol=1e-6)


def test_an_exception_on_a_bound_is_raised_at_the_start_or_if_it_is_a_bug():
    with pytest.raises(LikelihoodError, match=r"math domain error|positive input"):
        sq.profile_likelihood(lambda p: math.log(p[0]) - p[0], [0], bounds=(0, None))
    with pytest.raises(LikelihoodError, match="KeyError"):
        sq.profile_likelihood(lambda p: -p[0] if p[0] else {}[0], [1], bounds=(0, None))


def test_one_parameter_takes_one_pair_of_bounds():
    result = sq.profile_likelihood(lambda p: 10 * np.log1p(-p), 0.5, bounds=(0, 1))
    assert result.interval == pytest.approx((0, -np.expm1(-DROP / 10)))


@pytest.mark.parametrize("digits", [3, 4, 6, 8])
def test_a_likelihood_that_is_rounded(digits):
    result = sq.profile_likelihood(lambda p: round(quadratic(p), digits), [0, 0, 0], grid=5)
    assert result.interval == pytest.approx(WALD, abs=max(10.0**-digits, 1e-6))
    assert not result.summary().problems and result.fit.calls["loglik"] < 3000


def test_a_maximum_at_the_tip_of_an_equality():
    circle = optimize.NonlinearConstraint(lambda p: p @ p, 1, 1)
    result = sq.profile_likelihood(lambda p: 5 * p[0], [0, 1], constraints=circle, grid=3)
    assert result.interval == pytest.approx((1 - DROP / 5, 1))
    assert result.interval_kinds == ("crossing", "bound")


def test_empirical_likelihood_against_its_dual():
    x = np.random.default_rng(2).gamma(2, size=8)

    def excess(mean):
        d = x - mean
        ends = -1 / d.max() + 1e-9, -1 / d.min() - 1e-9
        tilt = optimize.brentq(lambda t: np.sum(d / (1 + t * d)), *ends)
        return np.log1p(tilt * d).sum() - DROP

    result = sq.profile_likelihood(
        lambda p: np.log(p).sum(),
        np.full(8, 0.1),
        interest=lambda p: p @ x,
        bounds=[(0, 1)] * 8,
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        n_starts=1,
    )
    exact = [optimize.brentq(excess, x.mean(), end) for end in (x.min() + 1e-3, x.max() - 1e-3)]
    assert result.interval == pytest.approx(exact)


def test_a_constraint_that_is_linear_only_in_pieces():
    centre = np.array([1.0, 0.3, -0.2, 0.1, 0.4])
    arguments = {"loglik": lambda p: -2 * np.sum((p - centre) ** 2), "start": np.zeros(5)}
    kinked = sq.profile_likelihood(
        **arguments, constraints=lambda p: min(p[0] - p[1], 1 - p[0] - p[1] - p[4]), n_starts=1
    )
    planes = optimize.LinearConstraint([[1, -1, 0, 0, 0], [-1, -1, 0, 0, -1]], [0, -1], np.inf)
    plain = sq.profile_likelihood(**arguments, constraints=planes, n_starts=1)
    assert kinked.interval == pytest.approx(plain.interval, abs=1e-6)


def test_the_default_grid_stays_in_the_range_of_a_function():
    result = sq.profile_likelihood(
        quadratic, [0, 0, 0], interest=lambda p: special.expit(5 * p[0]), grid=7
    )
    assert result.interval == pytest.approx(special.expit(5 * np.array(WALD)))
    assert np.isfinite(result.profile).all()


def test_a_set_that_ends_at_zero_ends_there_exactly():
    result = sq.profile_likelihood(quadratic, [1, 0, 0], constraints=lambda p: p[0], grid=0)
    assert result.interval[0] == 0


@pytest.mark.parametrize(
    ("interest", "message"), [(lambda p: 1.0, "constant"), (lambda p: np.log(p[0] - 1), "is nan")]
)
def test_a_function_without_a_profile_is_refused(interest, message):
    with pytest.raises(LikelihoodError, match=message):
        sq.profile_likelihood(quadratic, [0, 0, 0], interest=interest)


def test_an_end_that_nan_sets_is_pointed_out():
    result = sq.profile_likelihood(
        lambda p: np.nan if p[0] > 1 else quadratic(p), [0, 0, 0], grid=0
    )
    assert result.interval == pytest.approx((WALD[0], 1))
    assert "ends at 1 only because loglik is NaN" in str(result)


@pytest.mark.parametrize("seed", [27, 59, 66])
def test_a_branch_that_wins_at_only_a_few_grid_values(seed):
    rng = np.random.default_rng(seed)
    d = rng.integers(2, 5)
    centres = rng.normal(size=(3, d)) * np.r_[1.5, [6] * (d - 1)]
    roots = rng.normal(size=(3, d, d)) * 0.4 + np.eye(d)
    precisions, heights = roots @ roots.transpose(0, 2, 1) + 0.1 * np.eye(d), rng.normal(size=3)

    def bumps(p):
        falls = np.einsum("ki,kij,kj->k", p - centres, precisions, p - centres) / 2
        return np.logaddexp.reduce(heights - falls)

    result = sq.profile_likelihood(bumps, centres[0] + 0.3, grid=np.linspace(-4, 4, 21))
    slopes = np.linalg.inv(precisions)[:, 0]
    for value, found in zip(result.grid, result.profile, strict=True):
        crests = centres + slopes / slopes[:, :1] * (value - centres[:, :1])
        assert found > max(map(bumps, crests)) - 1e-6
