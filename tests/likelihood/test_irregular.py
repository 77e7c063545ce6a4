"""Several maxima, open ends, ridges, suprema and kinks."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit, gammaln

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


@pytest.mark.parametrize(("a", "b"), [(3, 1), (3, 1.9), (10, 1.9), (30, 1.95), (-5, 1.5)])
def test_fiellers_ratio_has_two_open_pieces(a, b):
    result = sq.profile_likelihood(
        lambda p: -0.5 * ((p[0] - a) ** 2 + (p[1] - b) ** 2),
        [1, 1],
        interest=lambda p: p[0] / p[1],
        grid=0,
    )
    low, high = np.sort(np.roots([b * b - Z**2, -2 * a * b, a * a - Z**2]))
    ends = [end for piece in result.pieces for end in (piece.low, piece.high)]
    assert ends == pytest.approx([-np.inf, low, high, np.inf], rel=1e-6, abs=1e-6)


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
    assert result.fit.standard_errors == pytest.approx([np.nan, 0.5**0.5], nan_ok=True)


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


@pytest.mark.parametrize("seed", range(6))
def test_a_symmetric_mixture_has_a_symmetric_set(seed):
    rng = np.random.default_rng(seed)
    y = np.r_[rng.normal(10, 0.5, 7), rng.normal(21, 2.2, 70), rng.normal(33, 1, 3)]

    def loglik(p):
        logs = np.log([p[0], 1 - p[0]] / p[3:]) - 0.5 * ((y[:, None] - p[1:3]) / p[3:]) ** 2
        return np.logaddexp(*logs.T).sum()

    bounds = {0: (0, 1), 3: (0.3, None), 4: (0.3, None)}
    result = sq.profile_likelihood(loglik, [0.1, 10, 21, 1, 3], bounds=bounds, grid=0, seed=seed)
    ends = np.array([end for piece in result.pieces for end in (piece.low, piece.high)])
    assert ends == pytest.approx(1 - ends[::-1], abs=1e-6)


@pytest.mark.parametrize("height", [0.0, 7.0])
def test_a_spike_on_the_edge_is_not_a_maximum(height):
    y = np.random.default_rng(0).normal(size=12)

    def loglik(p):  # like a Kalman filter, it skips terms whose variance vanishes
        return stats.norm.logpdf(y, p[0], np.sqrt(p[1])).sum() if p[1] > 1e-12 else height

    result = sq.profile_likelihood(loglik, [0, 9], interest=1, bounds={1: (0, None)}, grid=[0, 1])
    assert (result.estimate, len(result.pieces)) == (pytest.approx(y.var()), 1)
    assert result.profile[0] == -np.inf


@pytest.mark.parametrize("tolerance", [None, 1e-6])
def test_a_ridge_under_the_noise_of_an_ode_solver(tolerance):
    t = np.array([0, 0.25, 0.6, 1.1, 2, 3.8, 5, 7, 9, 12, 24])
    seen = 11 * (np.exp(-0.05 * t) - np.exp(-1.8 * t)) + 0.6 * np.sin(7 * np.arange(11))

    def loglik(p):  # only the ratio of the absorbed share to the volume matters
        ka, ke, volume, share, sd = p
        amounts = integrate.odeint(
            lambda a, _: [-ka * a[0], ka * a[0] - ke * a[1]], [4 * share, 0], t, rtol=tolerance
        )
        return -t.size * np.log(sd) - 0.5 * np.sum((seen - amounts[:, 1] / volume) ** 2) / sd**2

    bounds = [(0.5, 20), (0.001, 0.5), (0.001, 10), (0.05, 1), (0.01, 10)]
    result = sq.profile_likelihood(
        loglik, [1.5, 0.08, 0.4, 0.9, 1], interest=3, bounds=bounds, grid=0
    )
    assert (result.flat_range, result.fit.flat) == ((0.05, 1), ("x2", "x3"))
    # Second differences are good to the root of the noise, which is up to 1e-4 here.
    assert result.fit.standard_errors[4] == pytest.approx(result.fit[4] / 22**0.5, rel=1e-2)


def test_separated_groups_leave_the_rest_as_if_they_were_absent():
    rng = np.random.default_rng(0)
    treated = np.tile([0, 1], 4)
    y = rng.random((40, 8)) < expit(rng.normal(0, 0.6, (40, 1)) - 0.9 + 0.5 * treated)
    is_mixed = y.any(axis=1) & ~y.all(axis=1)

    def profile(y):
        def loglik(p):
            index = p[1:, None] + p[0] * treated
            return np.sum(y * index - np.logaddexp(0, index))

        return sq.profile_likelihood(loglik, np.zeros(len(y) + 1), grid=5)

    whole, mixed = profile(y), profile(y[is_mixed])
    assert list(whole.fit.diverging) == [f"x{k + 1}" for k in np.flatnonzero(~is_mixed)] != []
    assert whole.interval == pytest.approx(mixed.interval, abs=1e-6)
    assert whole.profile == pytest.approx(mixed.profile, abs=1e-6)
    assert not any(point.attained for point in whole.points)
    errors = whole.fit.standard_errors
    assert errors[np.r_[True, is_mixed]] == pytest.approx(mixed.fit.standard_errors, rel=1e-3)
    assert np.isnan(errors[1:][~is_mixed]).all()
    assert whole.fit.calls["loglik"] < 2 * mixed.fit.calls["loglik"]


def test_a_nuisance_bound_that_sets_an_end_is_named():
    def loglik(p):
        return -200 * (p[0] / p[1] - 2) ** 2 - np.log(p[1]) ** 2 / 50

    start = {"k1": 2, "k2": 1}
    result = sq.profile_likelihood(loglik, start, bounds=[(1e-9, 1e9), (0.1, 10)], grid=0)
    assert "held by k2 >= 0.1" in str(result) and "held by k2 <= 10" in str(result)
    assert not result.fit.flat
