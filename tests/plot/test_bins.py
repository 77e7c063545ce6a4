import numpy as np
import pytest

import scorequant as sq
from search_events import NAMES, cut, simulate

PRIOR = dict.fromkeys(range(1, 5), 1)
CRITERION = sq.ProfiledDOptimality(0, PRIOR)
SAMPLE, X, PROCESS = simulate(negative_share=0.1)
REPORT = sq.information_report(SAMPLE, cut(X), criterion=CRITERION)


def test_cells_draws_every_row_of_a_small_table(ax):
    assert sq.plot.cells(SAMPLE, cut(X), columns=("shift", 0), ax=ax) is ax
    assert sorted(map(tuple, ax.collections[0].get_offsets())) == sorted(
        map(tuple, SAMPLE.scores[:, [3, 0]])
    )
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 9


def test_cells_thins_a_large_table_but_keeps_its_small_bins(ax):
    scores = np.random.default_rng(0).standard_cauchy(size=(300_000, 2))
    labels = scores[:, 0] > 1e4
    points = sq.plot.cells(scores, labels, ax=ax).collections[0].get_offsets()
    assert len(points) < 20_000
    assert (points[:, 0] > 1e4).sum() == labels.sum() > 0
    assert ax.get_xscale() == "asinh"


def test_the_efficient_score_holds_each_bins_yield(ax):
    sample, x, _ = simulate()
    sq.plot.efficient_score(sample, cut(x), criterion=CRITERION, ax=ax)
    totals = [patch.get_data().values.sum() for patch in ax.patches]
    np.testing.assert_allclose(totals, np.bincount(cut(x), sample.weights))


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
def test_the_ticks_of_heavy_tails_do_not_overprint(ax, unit):
    scores = unit * np.random.default_rng(0).standard_cauchy(size=(20_000, 2))
    sq.plot.cells(scores, np.digitize(scores[:, 0] / unit, [-1e3, 1e3]), ax=ax)
    ax.figure.draw_without_rendering()
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        boxes = [label.get_window_extent() for label in labels]
        assert len(boxes) >= 3
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_retention_lies_under_the_ceiling(ax):
    problem = {"weights": np.abs(SAMPLE.weights), "criterion": CRITERION}
    results = [sq.optimize_partition(SAMPLE.scores, n_bins=k, **problem) for k in (5, 3, 4)]
    kept, ceiling, _ = sq.plot.retention(results, ax=ax).lines
    assert kept.get_xydata().tolist() == sorted([one.n_bins, one.retention] for one in results)
    ratios = ceiling.get_ydata() / kept.get_ydata()
    np.testing.assert_allclose(np.log(ratios), [results[i].gap for i in (1, 2, 0)], atol=1e-12)


def test_retention_of_rules_is_the_held_out_one(ax):
    scan = sq.scan_bins(SAMPLE.scores, n_bins=[3, 4], criterion=CRITERION)
    kept, ceiling, _ = sq.plot.retention(scan, ax=ax).lines
    assert ceiling.get_ydata().tolist() == scan.retention_ceiling.tolist()
    again = sq.plot.retention(scan.fits.values(), ax=ax).lines[3]
    assert kept.get_ydata().tolist() == again.get_ydata().tolist() == scan.retention.tolist()


def test_retention_by_direction(ax):
    report = sq.information_report(SAMPLE.scores, cut(X), criterion=sq.DOptimality(np.eye(5)))
    heights = [bar.get_height() for bar in sq.plot.retention_by_direction(report, ax=ax).patches]
    assert np.prod(heights) ** (1 / 5) == pytest.approx(report.retention)


def test_impacts_come_largest_first(ax):
    ranking = REPORT.rank_nuisances()
    sq.plot.impacts(REPORT, n_shown=3, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == ranking.impacts[:3].tolist()
    assert tuple(label.get_text() for label in ax.get_yticklabels()) == ranking.names[:3]


@pytest.mark.parametrize("figure", ["cells", "efficient_score", "yields", "impacts"])
def test_long_names_fit_and_stay_text(ax, figure):
    names = [f"_$x^${'very_long_' * 20}{name}" for name in NAMES]
    sample = sq.ScoreSample(SAMPLE.scores, SAMPLE.weights, names=names)
    process = np.char.add(names[0], PROCESS)
    templates = sq.export.fill_templates(sample, cut(X), process=process, criterion=CRITERION)
    arguments = {"yields": [templates], "impacts": [templates]}.get(figure, [sample, cut(X)])
    options = {"criterion": CRITERION} if figure == "efficient_score" else {}
    getattr(sq.plot, figure)(*arguments, ax=ax, **options)
    texts = ax.figure.findobj(lambda artist: hasattr(artist, "get_text"))
    assert any(r"_\$x^\$very" in text.get_text() for text in texts)


def test_refusals():
    with pytest.raises(sq.ScoreQuantError, match="efficient_score"):
        sq.plot.cells(X, cut(X))
    with pytest.raises(sq.ScoreQuantError, match="a list of results"):
        sq.plot.retention(REPORT)
    with pytest.raises(sq.ScoreQuantError, match="no nuisances"):
        sq.plot.impacts(sq.information_report(X, cut(X)))
