"""Several maxima, open ends, ridges, suprema and kinks."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import gammaln

import scorequant as sq

Z = stats.norm.ppf(0.975)
DROP = Z**2 / 2


def test_a_set_in_two_pieces():
    def well(v):
        return 0.1 * v - (v * v - 4) ** 2

    result = sq.profile_likelihood(lambda p: well(p[0]) - (p[1] - p[0]) ** 2, [-2, 0])
    brackets = [(-3, -2), (-2, 0), (0, 2), (2, 3)]
    ends = [optimize.brentq(lambda v: well(v) - result.threshold, *one) for one in brackets]
    assert [end for p in result.pieces for end in (p.low, p.high)] == pytest.approx(ends, abs=1e-7)
    assert result.interval == pytest.approx(ends[2:], abs=1e-7)
    assert "2 pieces" in repr(result)
    assert "The start led to a local maximum" in repr(result)


@pytest.mark.parametrize("far", [(1, 20), (15, -8), (-30, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_a_higher_maximum_is_found_and_adopted(far, seed):
    def loglik(p):
        return np.logaddexp(-0.5 * p @ p, 3 - 0.5 * np.sum((p - far) ** 2))

    result = sq.profile_likelihood(loglik, [0, 0], seed=seed, grid=11)
    assert result.interval == pytest.approx((far[0] - Z, far[0] + Z), abs=1e-6)
    assert [found.loglik for found in result.fit.maxima] == pytest.approx([3, 0], abs=1e-7)


def test_a_grid_value_above_the_maximum_is_adopted_without_restarts():
    def loglik(p):
        return np.logaddexp(-0.5 * p[0] ** 2, 3 - 0.5 * (p[0] - 40) ** 2) - p[1] ** 2

    result = sq.profile_likelihood(loglik, [0, 0], grid=[39], n_starts=1)
    assert (result.estimate, result.loglik) == pytest.approx((40, 3), abs=1e-6)


def test_the_profile_switches_between_branches_of_the_nuisance():
    def loglik(p):
        return np.logaddexp(
            -0.5 * p[0] ** 2 - 8 * p[1] ** 2, -1 - p[0] ** 2 / 18 - 8 * (p[1] - 5) ** 2
        )

    result = sq.profile_likelihood(loglik, [0, 0])
    assert result.profile == pytest.approx(
        np.maximum(-0.5 * result.grid**2, -1 - result.grid**2 / 18), abs=1e-7
    )
    assert result.interval[1] == pytest.approx(np.sqrt(18 * (DROP - 1)), abs=1e-6)
    assert any(point.n_agree < point.n_starts for point in result.points)


def test_a_symmetric_start_on_a_saddle():
    fit = sq.fit_likelihood(lambda p: -((p[0] ** 2 - 1) ** 2) - p[1] ** 2, [0, 0], n_starts=1)
    assert np.abs(fit.parameters) == pytest.approx([1, 0], abs=1e-6)


@pytest.mark.parametrize("n_starts", [1, None])
def test_a_standard_deviation_leaves_zero_when_that_becomes_a_saddle(n_starts):
    def loglik(p):
        return -0.5 * p[0] ** 2 - 0.5 * (p[1] ** 2 + 1 - p[0]) ** 2

    result = sq.profile_likelihood(loglik, [0, 1], bounds={1: (0, None)}, n_starts=n_starts)
    exact = -0.5 * (result.grid**2 + np.maximum(1 - result.grid, 0) ** 2)
    assert result.profile == pytest.approx(exact, abs=1e-7)


def test_fiellers_ratio_has_two_open_pieces():
    result = sq.profile_likelihood(
        lambda p: -0.5 * ((p[0] - 3) ** 2 + (p[1] - 1) ** 2),
        [1, 1],
        interest=lambda p: p[0] / p[1],
        grid=0,
    )
    low, high = np.sort(np.roots([1 - Z**2, -6, 9 - Z**2]))
    ends = [end for piece in result.pieces for end in (piece.low, piece.high)]
    assert ends == pytest.approx([-np.inf, low, high, np.inf], abs=1e-6)


@pytest.mark.parametrize(
    ("tail", "low"), [(lambda v: -np.exp(-v), -np.log(DROP)), (lambda v: -1 / v, 1 / DROP)]
)
def test_a_supremum_at_infinity(tail, low):
    bounds = {0: (0 if low > 0 else None, None)}
    result = sq.profile_likelihood(lambda p: tail(p[0]) - (p[1] - 1) ** 2, [1, 0], bounds=bounds)
    assert (result.estimate, result.attained) == (np.inf, False)
    assert result.loglik == pytest.approx(0, abs=1e-7)
    assert result.interval == pytest.approx((low, np.inf), abs=1e-6)
    assert result.interval_kinds == ("crossing", "open")
    assert result.fit.diverging == {"x0": np.inf}
    assert np.isnan(result.fit.standard_errors).all()


def test_a_nuisance_that_diverges_on_one_side_only():
    # With u = exp(nuisance) > 0, the best u is psi if that is positive, and else tends to zero.
    grid = np.array([2, 1, 0.2, -0.2, -1, -2])
    result = sq.profile_likelihood(
        lambda p: -0.5 * ((p[0] + 0.5) ** 2 + (np.exp(p[1]) - p[0]) ** 2),
        [0, 0],
        grid=grid,
        n_starts=1,
    )
    assert result.profile == pytest.approx(
        -0.5 * ((grid + 0.5) ** 2 + np.minimum(grid, 0) ** 2), abs=1e-7
    )
    assert [point.attained for point in result.points] == (grid > 0).tolist()
    assert result.points[-1].diverging == {"x1": -np.inf}
    assert result.estimate == pytest.approx(-0.25, abs=1e-5)


def test_a_bound_at_which_the_likelihood_is_undefined_is_approached():
    fit = sq.fit_likelihood(
        lambda p: 0 * np.log(p[1]) - p[1] - p[0] ** 2, [1, 1], bounds={1: (0, None)}, n_starts=1
    )
    assert (fit.loglik, fit.diverging) == (pytest.approx(0, abs=1e-7), {"x1": 0})


@pytest.mark.parametrize("seed", range(1, 9))
def test_rounding_far_out_is_not_mistaken_for_a_maximum(seed):
    y = np.random.default_rng(seed).uniform(-1, 1, 50)

    def student(p):
        df, u = p[0], (y - p[1]) / np.exp(p[2])
        constant = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * np.log(df * np.pi) - p[2]
        return np.sum(constant - (df + 1) / 2 * np.log1p(u * u / df))

    result = sq.profile_likelihood(student, [5, 0, 0], bounds={0: (0, None)}, grid=5)
    assert result.loglik == pytest.approx(stats.norm.logpdf(y, y.mean(), y.std()).sum(), abs=3e-5)
    assert (result.estimate, result.interval[1], len(result.pieces)) == (np.inf, np.inf, 1)


def test_a_flat_ridge_names_what_moves_along_it():
    def loglik(p):
        return -50 * (p[0] + p[1] - 2) ** 2 - p[2] ** 2

    start = {"psi": 0, "partner": 0, "bystander": 1}
    result = sq.profile_likelihood(loglik, start)
    assert result.interval == result.flat_range == (-np.inf, np.inf)
    assert (result.ridge, result.attained) == (("partner",), True)
    ended = sq.profile_likelihood(loglik, start, bounds={"partner": (-1000, 1000)})
    assert ended.flat_range == pytest.approx((-998, 1002), abs=1e-5)
    assert ended.interval == pytest.approx((-998 - Z / 10, 1002 + Z / 10), abs=1e-6)


def test_a_weak_prior_is_not_mistaken_for_a_ridge():
    result = sq.profile_likelihood(
        lambda p: -50 * (p[0] + p[1]) ** 2 - 0.5 * (p[1] / 1e3) ** 2, [1, 1]
    )
    assert result.interval == pytest.approx((-1e3 * Z, 1e3 * Z), rel=1e-6)
    assert result.flat_range is None


def test_collinear_nuisances_leave_the_interest_alone():
    result = sq.profile_likelihood(
        lambda p: -0.5 * (p[0] - 1) ** 2 - 50 * (p[1] + p[2] - p[0]) ** 2, [0, 0, 0], grid=3
    )
    assert result.interval == pytest.approx((1 - Z, 1 + Z), abs=1e-7)
    assert result.flat_range is None
    assert result.fit.flat == result.points[0].flat == ("x1", "x2")


def test_a_quartic_maximum_is_attained_and_not_flat():
    result = sq.profile_likelihood(
        lambda p: -((p[0] - 1) ** 4) - (p[1] - p[0]) ** 4, [0, 3], grid=7
    )
    assert result.interval == pytest.approx((1 - DROP**0.25, 1 + DROP**0.25), abs=1e-6)
    assert (result.attained, result.flat_range) == (True, None)
    assert not any(point.flag for point in result.points)


def test_a_maximum_on_a_kink():
    y = np.random.default_rng(1).normal(5, 2, 21)
    result = sq.profile_likelihood(
        lambda p: -21 * np.log(p[1]) - np.abs(y - p[0]).sum() / p[1],
        [0, 1],
        interest=1,
        grid=5,
        n_starts=1,
    )
    spread = np.abs(y - np.median(y)).sum()
    assert result.profile == pytest.approx(
        -21 * np.log(result.grid) - spread / result.grid, abs=1e-6
    )
    assert result.estimate == pytest.approx(spread / 21, abs=1e-4)


def test_a_singular_value_is_flagged_and_does_not_split_the_set():
    result = sq.profile_likelihood(
        lambda p: -0.5 * (p - 1) @ (p - 1) * p[0] / p[0], [2, 0], grid=[0, 1]
    )
    assert [point.status for point in result.points] == ["undefined", "ok"]
    assert np.isnan(result.profile[0])
    assert result.interval == pytest.approx((1 - Z, 1 + Z), abs=1e-6)


def test_a_point_without_a_maximum_is_not_given_a_value():
    result = sq.profile_likelihood(
        lambda p: -(p[0] ** 2) + (p[0] - 5) * p[1] ** 2, [0, 1], grid=[1, 6], n_starts=1
    )
    assert [point.status for point in result.points] == ["ok", "failed"]
    assert np.isnan(result.profile[1])
    assert np.isnan(result.nuisance[1]).all()
    assert "did not converge" in repr(result)


def test_a_mixture_keeps_its_true_maximum_although_it_is_unbounded():
    rng = np.random.default_rng(3)
    y = np.r_[rng.normal(0, 1, 60), rng.normal(4, 1, 40)]

    def loglik(p):
        parts = np.exp(-0.5 * ((y[:, None] - p[1:3]) / np.exp(p[3:])) ** 2 - p[3:])
        return np.log(parts @ [p[0], 1 - p[0]]).sum()

    fit = sq.fit_likelihood(loglik, [0.5, 1, 1, 0, 0], bounds={0: (0, 1)})
    peer = optimize.minimize(
        lambda p: -loglik(p),
        [0.6, 0, 4, 0, 0],
        method="Nelder-Mead",
        tol=1e-9,
        options={"maxfev": 5000, "maxiter": 5000},
    )
    assert fit.loglik == pytest.approx(-peer.fun, abs=1e-6)
