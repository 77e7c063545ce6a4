import numpy as np
import pytest

import scorequant as sq

COVARIANCE = np.array([[1.0, 1.2], [1.2, 4.0]])
NAMES = [f"_$x^${'very_long_' * 20}{end}" for end in "ab"]


def gaussian(theta):
    return -0.5 * theta @ np.linalg.solve(COVARIANCE, theta)


def lines_of(ax):
    return {line.get_label(): line for line in ax.lines}


def test_a_profile_with_its_slice_and_interval(ax):
    result = sq.profile_likelihood(gaussian, [1, 1], interest=0, grid=[3, -3, 0, 1], names=NAMES)
    lines = lines_of(sq.plot.profile(result, ax=ax))
    np.testing.assert_allclose(lines["profile"].get_ydata(), [9, 0, 1, 9], atol=1e-6)
    np.testing.assert_allclose(lines["slice (nuisances fixed)"].get_ydata()[2], 1 / 0.64, atol=1e-5)
    (band,) = ax.patches
    assert (band.get_x(), band.get_width()) == pytest.approx((-1.96, 3.92), abs=1e-3)


def test_points_without_a_height_are_flagged_on_the_upper_edge(ax):
    bounds = [(-1, None), (None, 1)]
    result = sq.profile_likelihood(gaussian, [0, 0], interest=0, grid=[-2, 0, 2], bounds=bounds)
    lines = lines_of(sq.plot.profile(result, ax=ax))
    assert lines["infeasible"].get_xydata().tolist() == [[-2, ax.get_ylim()[1]]]
    assert lines["on a limit"].get_xdata().tolist() == [2]


def test_a_nuisance_moves_by_its_correlation(ax):
    result = sq.profile_likelihood(gaussian, [1, 1], interest=0, grid=[-1, 0, 1], names=NAMES)
    path = sq.plot.nuisance_paths(result, ax=ax).lines[0]
    np.testing.assert_allclose(path.get_ydata(), [-0.6, 0, 0.6], atol=1e-4)
    with pytest.raises(sq.ScoreQuantError, match="'c'"):
        sq.plot.nuisance_paths(result, nuisances="c")


def test_contours_lie_at_the_joint_levels(ax):
    result = sq.profile_contour(gaussian, [1, 1], levels=[0.95], names=NAMES)
    outline = sq.plot.contour(result, ax=ax).collections[1].get_paths()[0].vertices
    np.testing.assert_allclose([-2 * gaussian(point) for point in outline], 5.99, rtol=0.02)


def test_other_results_are_refused():
    fit = sq.fit_likelihood(gaussian, [1, 1])
    for draw in (sq.plot.profile, sq.plot.nuisance_paths, sq.plot.contour):
        with pytest.raises(sq.ScoreQuantError, match="result"):
            draw(fit)


def test_a_derived_quantity_is_labelled_by_what_it_reads(ax):
    result = sq.profile_likelihood(
        gaussian, {"a": 1, "b": 1}, interest=lambda p: p[0] + p[1], grid=3
    )
    assert sq.plot.profile(result, ax=ax).get_xlabel() == "f(a, b)"


def test_sensitivity_with_its_limits_and_tipping_point(ax):
    x, y = np.c_[np.ones(200), np.arange(200) % 2], np.random.default_rng(0).normal(size=200)
    y = np.where(np.arange(200) % 4 == 1, np.nan, y + 0.5 * x[:, 1])
    y[:20:2] = np.nan
    table = sq.selection.LogisticSelection(y, x, x).sensitivity(grid=[1, -2, 0])
    lines = lines_of(sq.plot.sensitivity(table, ax=ax))
    assert lines["estimate"].get_ydata().tolist() == table.estimates["out:x1"][[1, 2, 0]].tolist()
    assert lines["tipping point"].get_xdata()[0] == table.tipping_points["out:x1"]
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == table.high["out:x1"].max()
