"""Quadratic surfaces whose profiles are known in closed form."""

import numpy as np
import pytest
from scipy.stats import norm

import scorequant as sq

Z = norm.ppf(0.975)
BOX = [(0, None), (0, 1), (None, None)]


def surface(p):
    psi, alpha, beta = p
    terms = (alpha + 2 * psi - 1) / 0.4, (beta - 0.2 * psi) / 0.3, (psi - 0.2) / 0.6
    return -0.5 * sum(term**2 for term in terms)


ROOT = np.array([[2 / 0.4, 1 / 0.4, 0], [-0.2 / 0.3, 0, 1 / 0.3], [1 / 0.6, 0, 0]])
DERIVATIVES = {
    "gradient": lambda p: -ROOT.T @ ROOT @ (p - [0.2, 0.6, 0.04]),
    "hessian": lambda p: -ROOT.T @ ROOT,
}


@pytest.fixture(params=[(), ("gradient",), ("hessian",), ("gradient", "hessian")], ids=str)
def derivatives(request):
    return {name: DERIVATIVES[name] for name in request.param}


def test_the_profile_reoptimises_and_the_slice_does_not(derivatives):
    result = sq.profile_likelihood(surface, [0, 0, 0], interest=0, grid=[0.5], **derivatives)
    assert result.profile == pytest.approx([-0.125], abs=1e-10)
    assert result.slice == pytest.approx([-1.27], abs=1e-7)
    assert result.nuisance[0] == pytest.approx([0, 0.1], abs=1e-7)
    assert result.parameters == pytest.approx([0.2, 0.6, 0.04], abs=1e-8)
    assert result.interval == pytest.approx((0.2 - 0.6 * Z, 0.2 + 0.6 * Z), abs=1e-8)
    assert result.fit.covariance == pytest.approx(np.linalg.inv(ROOT.T @ ROOT), abs=1e-6)
    (point,) = result.points
    assert point.n_agree == point.n_starts > 1
    assert point.score < 1e-3
    assert point.attained
    assert not point.active


def test_a_bound_holds_the_nuisance_and_ends_the_interval(derivatives):
    grid = [0.8, -0.1, 0.3, 0.8]
    result = sq.profile_likelihood(surface, [0, 0, 0], grid=grid, bounds=BOX, **derivatives)
    assert result.grid.tolist() == grid
    assert result.profile == pytest.approx([-1.625, -np.inf, -1 / 72, -1.625], abs=1e-10)
    assert result.nuisance[0] == pytest.approx([0, 0.16], abs=1e-7)
    assert [point.flag for point in result.points] == ["on a limit", "infeasible", "", "on a limit"]
    (active,) = result.points[0].active
    assert (active.label, active.slope) == ("x1 >= 0", pytest.approx(-0.6 / 0.16, rel=1e-4))
    assert result.interval == pytest.approx((0, 0.830822), abs=1e-6)
    assert result.interval_kinds == ("bound", "crossing")


def test_coupled_nuisances_are_solved_together():
    def coupled(p):
        return -0.5 * ((p[1] + 2 * p[0] - 1) ** 2 + (p[2] - p[1]) ** 2 + (p[2] - 0.3) ** 2)

    result = sq.profile_likelihood(coupled, {"psi": 0, "u": 0, "v": 0}, interest="psi", grid=[0.4])
    assert result.profile == pytest.approx([-1 / 600], abs=1e-12)
    assert result.nuisance[0] == pytest.approx([7 / 30, 4 / 15], abs=1e-7)
    assert result.nuisance_names == ("u", "v")


@pytest.mark.parametrize("level", [0.01, 0.6827, 0.9999994])
def test_any_level(level):
    result = sq.profile_likelihood(surface, [0, 0, 0], level=level, grid=0)
    half = 0.6 * norm.ppf((1 + level) / 2)
    assert result.interval == pytest.approx((0.2 - half, 0.2 + half), abs=1e-7)


@pytest.mark.parametrize(
    ("scale", "offset"),
    [([1e-8, 1e8, 1], 0), ([1e8, 1, 1e-8], 0), (1, [0, 1e9, 0]), (1, [1e6, 0, -1e6])],
)
def test_units_and_origins_do_not_matter(scale, offset):
    result = sq.profile_likelihood(lambda p: surface((p - offset) / scale), [0, 0, 0])
    ends = (np.array(result.interval) - np.ravel(offset)[0]) / np.ravel(scale)[0]
    assert ends == pytest.approx([0.2 - 0.6 * Z, 0.2 + 0.6 * Z], abs=1e-6)


@pytest.mark.parametrize(
    "noisy",
    [
        lambda p: surface(p) - 1e8,
        lambda p: (surface(p) - 1e8) + 1e8,
        lambda p: np.float32(surface(p.astype(np.float32)) - 100),
    ],
)
def test_rounding_in_the_likelihood_is_measured(noisy):
    result = sq.profile_likelihood(noisy, [0, 0, 0])
    assert result.interval == pytest.approx((0.2 - 0.6 * Z, 0.2 + 0.6 * Z), abs=2e-5)
    assert not any(point.flag for point in result.points)


def test_a_linear_function_has_its_wald_interval():
    weights = np.array([1.0, -2.0, 3.0])
    result = sq.profile_likelihood(surface, [0, 0, 0], interest=lambda p: weights @ p)
    centre, error = weights @ [0.2, 0.6, 0.04], np.linalg.norm(np.linalg.solve(ROOT.T, weights))
    assert result.interval == pytest.approx((centre - Z * error, centre + Z * error), abs=1e-6)
    assert result.nuisance @ weights == pytest.approx(result.grid, abs=1e-9)
    assert np.isnan(result.slice).all()


@pytest.mark.parametrize("interest", [(0, 2), (lambda p: p[0], 2), ("x0", lambda p: p[2])])
def test_contours_follow_the_marginal_covariance(interest):
    result = sq.profile_contour(surface, [0, 0, 0], interest=interest, grid=(7, 5))
    offsets = np.stack(np.meshgrid(result.x - 0.2, result.y - 0.04, indexing="ij"), axis=-1)
    precision = np.linalg.inv(np.linalg.inv(ROOT.T @ ROOT)[::2, ::2])
    exact = np.einsum("ija,ab,ijb->ij", offsets, precision, offsets)
    assert result.deviance == pytest.approx(exact, abs=1e-7)
    assert result.thresholds == pytest.approx(np.log([0.32, 0.05]), abs=1e-9)
    assert max(result.profile[[0, -1]].max(), result.profile[:, [0, -1]].max()) < np.log(0.05)


def test_contours_mark_what_is_outside_the_space():
    grid = ([-1, 0.8], [0.16, 0.46])
    result = sq.profile_contour(surface, [0, 0, 0], interest=(0, 2), grid=grid, bounds=BOX)
    assert result.status.tolist() == [["infeasible"] * 2, ["ok"] * 2]
    assert result.profile[1] == pytest.approx([-1.625, -2.125], abs=1e-9)
