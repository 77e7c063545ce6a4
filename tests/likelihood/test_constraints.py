"""Bounds, general constraints and undeclared walls, against closed forms and SciPy."""

import math

import numpy as np
import pytest
from scipy import optimize
from scipy.special import xlogy

import scorequant as sq


def bowl(p):
    return -0.5 * (p[0] ** 2 + (p[1] - 2) ** 2 + (p[2] - 1) ** 2)


def on_the_ball(psi):
    return -0.5 * (psi**2 + (math.sqrt(5) - np.sqrt(1 - psi**2)) ** 2)


@pytest.mark.parametrize(
    "ball",
    [
        lambda p: 1 - p @ p,
        [{"type": "ineq", "fun": lambda p, radius: 1e9 * (radius - p @ p), "args": (1,)}],
        {"type": "eq", "fun": lambda p: p @ p - 1},
        optimize.NonlinearConstraint(lambda p: p @ p, 0.25, 1),
    ],
)
@pytest.mark.parametrize("start", [[0, 0, 0], [3, -3, 3]])
def test_a_ball_whose_section_depends_on_the_fixed_value(ball, start):
    grid = np.array([-0.999, 0, 0.5, 1.001])
    result = sq.profile_likelihood(bowl, start, grid=grid, constraints=ball, n_starts=2)
    assert result.profile[:3] == pytest.approx(on_the_ball(grid[:3]), abs=1e-7)
    assert [point.feasible for point in result.points] == [True, True, True, False]
    end = optimize.brentq(lambda v: on_the_ball(v) - result.threshold, 0, 1)
    assert result.interval == pytest.approx((-end, end), abs=1e-7)
    assert result.points[1].active[0].label == "constraints[0]"


def test_a_constraint_can_end_the_interval():
    result = sq.profile_likelihood(
        bowl, [0, 0, 0], constraints=lambda p: 1 - p @ p, level=0.999, grid=0, n_starts=1
    )
    assert result.interval == pytest.approx((-1, 1), abs=1e-7)
    assert result.interval_kinds == ("bound", "bound")


def test_a_region_that_is_not_convex():
    def loglik(p):
        return -0.5 * (p[0] ** 2 + (p[1] - 0.2) ** 2 + p[2] ** 2)

    result = sq.profile_likelihood(loglik, [0, -2, 2], constraints=lambda p: p @ p - 1, grid=15)
    shortfall = np.maximum(np.sqrt(np.maximum(1 - result.grid**2, 0)) - 0.2, 0)
    assert result.profile == pytest.approx(-0.5 * (result.grid**2 + shortfall**2), abs=1e-7)


def test_a_simplex_with_an_empty_cell():
    counts = np.array([10, 20, 5, 0])
    total = optimize.LinearConstraint(np.ones(4), 1, 1)
    result = sq.profile_likelihood(
        lambda p: xlogy(counts, p).sum(), [0.25] * 4, bounds=[(0, 1)] * 4, constraints=total, grid=9
    )
    rest = xlogy(counts[1:], np.outer(1 - result.grid, counts[1:] / 25)).sum(axis=1)
    assert result.profile == pytest.approx(10 * np.log(result.grid) + rest, abs=1e-7)
    assert result.parameters[3] == 0


@pytest.mark.parametrize("seed", range(4))
def test_many_bounds_against_nonnegative_least_squares(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(30, 9)) * 10.0 ** rng.integers(-3, 4, 9), rng.normal(size=30)

    def loglik(p):
        assert (p[1:] >= 0).all()
        return -0.5 * np.sum((a @ p - b) ** 2)

    bounds = [None] + [(0, None)] * 8
    result = sq.profile_likelihood(loglik, np.zeros(9), bounds=bounds, grid=11, n_starts=2)
    exact = [-0.5 * optimize.nnls(a[:, 1:], b - v * a[:, 0])[1] ** 2 for v in result.grid]
    assert result.profile == pytest.approx(exact, abs=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_random_convex_constraints_against_slsqp(seed):
    rng = np.random.default_rng(seed)
    root, centre, tilt = rng.normal(size=(7, 4)), 2 * rng.normal(size=4), rng.normal(size=4)

    def loglik(p):
        return -np.sum(np.logaddexp(root @ (p - centre), -root @ (p - centre)))

    def limits(p):
        return [4 - p[1:] @ p[1:] - p[0] ** 2 / 4, 2 - np.exp(tilt @ p / 3)]

    result = sq.profile_likelihood(loglik, np.zeros(4), constraints=limits, grid=0, n_starts=1)
    for end, kind in zip(result.interval, result.interval_kinds, strict=True):
        peer = optimize.minimize(
            lambda q, end=end: -loglik(np.r_[end, q]),
            np.zeros(3),
            constraints={"type": "ineq", "fun": lambda q, end=end: limits(np.r_[end, q])},
            method="SLSQP",
            tol=1e-12,
        )
        assert kind == "crossing"
        assert -peer.fun == pytest.approx(result.threshold, abs=1e-6)


@pytest.mark.parametrize("outside", [-np.inf, np.nan])
def test_an_undeclared_wall_is_surveyed(outside):
    result = sq.profile_likelihood(
        lambda p: bowl(p) if p.sum() <= 1 else outside, [0, 0, 0], grid=[-3, 0, 1], n_starts=2
    )
    assert result.profile == pytest.approx([-4.5, -1, -2.75], abs=1e-7)
    assert result.points[1].n_nonfinite > 0
    assert "edge of the likelihood's domain in x1, x2" in result.points[1].active[0].label


def test_a_support_that_depends_on_the_parameters():
    def uniform(p):
        return -20 * math.log(p[1] - p[0]) if p[0] <= 2 and p[1] >= 7 else -math.inf

    result = sq.profile_likelihood(uniform, [-5, 20], grid=[1, 3], n_starts=1)
    assert result.interval == pytest.approx((7 - 5 * math.exp(1.920729410347 / 20), 2), abs=1e-6)
    assert result.interval_kinds == ("crossing", "bound")
    assert result.profile == pytest.approx([-20 * math.log(6), -np.inf], abs=1e-6)


def test_a_function_may_raise_where_its_constraints_fail():
    def loglik(p):
        return bowl(p) + 0 * math.sqrt(1 - p @ p)

    result = sq.profile_likelihood(
        loglik, [0, 0, 0], constraints=lambda p: 1 - p @ p, grid=[0.5], n_starts=1
    )
    assert result.profile == pytest.approx([on_the_ball(0.5)], abs=1e-6)


def test_equal_bounds_fix_a_parameter():
    result = sq.profile_likelihood(bowl, [1, 1, 1], bounds={"x1": (0, 0)}, grid=[1])
    assert result.profile == pytest.approx([-2.5])
    assert result.nuisance[0] == pytest.approx([0, 1], abs=1e-7)
