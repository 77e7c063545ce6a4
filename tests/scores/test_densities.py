import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scorequant as sq

PULLS = np.random.default_rng(0).normal(size=500)


def normal(x, theta):
    return stats.norm.logpdf(x, *theta)


def normal_gradient(x, theta):
    pull = (x - theta[0]) / theta[1]
    return np.column_stack([pull, pull**2 - 1]) / theta[1]


def assert_close(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(
    "point", [(0, 1), (0, 1e-12), (0, 1e12), (91.19, 1e-3), (1e9, 1), (1e-9, 5), (3e-20, 1e-20)]
)
def test_differences_match_the_gradient_in_any_unit(point):
    x = point[0] + point[1] * PULLS
    sample = sq.scores.from_log_density(normal, x, dict(zip(("mean", "width"), point, strict=True)))
    assert sample.names == ("mean", "width")
    assert_close(sample.scores, normal_gradient(x, point))


def test_differences_of_a_single_precision_density():
    sample = sq.scores.from_log_density(lambda x, t: normal(x, t).astype("f4"), PULLS, [0, 1])
    assert_close(sample.scores, normal_gradient(PULLS, (0, 1)), 1e-3)


def test_differences_for_a_faint_peak_a_kink_a_boundary_and_an_idle_parameter():
    def faint(x, theta):
        return np.log1p(1e-6 * np.exp(-0.5 * (x - theta[0]) ** 2))

    peak = 1e-6 * np.exp(-0.5 * PULLS**2)
    assert_close(sq.scores.from_log_density(faint, PULLS, 0).scores[:, 0], PULLS * peak, 1e-4)
    kink = sq.scores.from_log_density(lambda x, t: -np.abs(x - t[0]), PULLS, [0, 7])
    assert_close(kink.scores, np.column_stack([np.sign(PULLS), 0 * PULLS]))

    def bounded(x, theta):
        return np.log1p(np.sqrt(theta[0]) ** 2 * np.exp(x))

    assert_close(sq.scores.from_log_density(bounded, PULLS, 0).scores[:, 0], np.exp(PULLS), 1e-5)


def test_a_gradient_frame_is_matched_by_name():
    def gradient(x, theta):
        return pd.DataFrame(normal_gradient(x, theta)[:, ::-1], columns=["width", "mean"])

    sample = sq.scores.from_log_density(normal, PULLS, {"mean": 0, "width": 2}, gradient=gradient)
    np.testing.assert_array_equal(sample.scores, normal_gradient(PULLS, (0, 2)))


@pytest.mark.parametrize("gradient", [None, normal_gradient])
def test_quadrature_gives_the_known_information(gradient):
    grid = sq.scores.quadrature_grid((-20, 22))
    sample = sq.scores.from_quadrature(normal, grid, [1, 2], gradient=gradient, n_events=100)
    report = sq.information_report(sample, np.digitize(grid.points, [0, 2]))
    assert_close(report.information_unbinned, np.diag([25, 50]))


def test_an_intensity_on_a_box_that_it_fills_in_part():
    def log_intensity(points, theta):
        return np.log(theta[0] * (points[:, 0] > 0) * points[:, 1] ** 2)

    grid = sq.scores.quadrature_grid([(-1, 1), (0, 3)], (10, 5))
    sample = sq.scores.from_quadrature(log_intensity, grid, {"rate": 4})
    assert sample.weights.sum() == pytest.approx(36)
    assert sample.weights @ sample.scores[:, 0] == pytest.approx(9)


@pytest.mark.parametrize(
    ("log_density", "options", "message"),
    [
        (lambda x, t: normal(x, t).sum(), {}, "not their sum"),
        (lambda x, t: np.log(x - x[3]) * 0 + np.log(x != x[0]), {}, "at row 0"),
        (lambda x, t: np.random.default_rng().normal(size=len(x)), {}, "not smooth"),
        (normal, {"gradient": lambda x, t: normal_gradient(x, t).T}, r"\(500, 2\)"),
    ],
)
def test_bad_models_are_refused(log_density, options, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.scores.from_log_density(log_density, PULLS, [0, 1], **options)


def test_bad_grids_are_refused():
    with pytest.raises(sq.ScoreQuantError, match="low below high"):
        sq.scores.quadrature_grid((1, 0))
    with pytest.raises(sq.ScoreQuantError, match="at most"):
        sq.scores.quadrature_grid([(0, 1)] * 6)
