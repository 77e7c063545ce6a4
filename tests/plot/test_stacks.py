import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import scorequant as sq
from binned_models import counting, modifier, random_workspace
from search_events import cut, simulate

MODEL = sq.Workspace(random_workspace(1))


def test_the_signal_tops_the_stack_and_data_are_shown(ax):
    sample, x, process = simulate(negative_share=0.1)
    criterion = sq.ProfiledDOptimality(0, dict.fromkeys(range(1, 5), 1))
    process = np.where(process == "signal", "higgs", process)
    templates = sq.export.fill_templates(sample, cut(x), process=process, criterion=criterion)
    sq.plot.yields(templates, observed=np.arange(9), ax=ax)
    *_, signal, data = ax.containers
    heights, bottoms = np.transpose([(bar.get_height(), bar.get_y()) for bar in signal])
    np.testing.assert_allclose(heights, templates.yields[0], atol=1e-9)
    np.testing.assert_allclose(bottoms, np.maximum(templates.yields[1:], 0).sum(axis=0))
    assert data.lines[0].get_ydata().tolist() == list(range(9))
    labels = [text.get_text() for text in ax.get_legend().texts]
    assert labels[:4] == ["data", "signal", "jets", "top"]


def test_bands_before_and_after_a_fit_have_their_closed_forms():
    rate = modifier("rate", "histosys", {"hi_data": [112.0], "lo_data": [88.0]})
    model = sq.Workspace(counting([10], [100], [121], rate, modifier("stat", "staterror", [5.0])))
    assert model.yield_errors()["region"] == pytest.approx([13])
    assert model.yield_errors(model.fit())["region"] == pytest.approx([11], rel=1e-4)


@pytest.mark.parametrize("fit", [None, MODEL.fit()], ids=["before", "after"])
def test_every_channel_has_its_ratio_to_the_data(fit):
    figure = Figure((12, 4), layout="constrained")
    drawn = sq.plot.channels(MODEL, fit, figure=figure)
    figure.savefig(io.BytesIO(), format="png")
    assert list(drawn) == list(MODEL.channels)
    for name, (_, ratio) in drawn.items():
        expected = MODEL.observed[name] / sum(MODEL.yields(fit)[name].values())
        np.testing.assert_allclose(ratio.containers[0].lines[0].get_ydata().astype(float), expected)


def test_pulls_are_in_units_of_the_constraints(ax):
    fit = MODEL.fit()
    sq.plot.pulls(fit, n_shown=100, ax=ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    shifts = dict(zip(names, ax.containers[0].lines[0].get_xdata(), strict=True))
    assert "mu" not in shifts
    assert (shifts["lumi"], shifts["b"]) == pytest.approx(
        ((fit["lumi"] - 1.01) / 0.03, fit["b"] - 0.4)
    )


def test_a_workspaces_impacts_have_two_sides(ax):
    ranking = MODEL.rank_nuisances()
    sq.plot.impacts(MODEL, n_shown=2, ax=ax)
    sides = [*ranking.impacts[:2], *ranking.impacts_down[:2]]
    assert [bar.get_width() for bar in ax.patches] == sides


def test_refusals():
    with pytest.raises(sq.ScoreQuantError, match="choose among the channels"):
        sq.plot.yields(MODEL, channel="other")
    with pytest.raises(sq.ScoreQuantError, match="this workspace's fit"):
        sq.plot.channels(MODEL, sq.Workspace(counting([1], [2], [3])).fit())
    with pytest.raises(sq.ScoreQuantError, match="no constrained nuisances"):
        sq.plot.pulls(sq.Workspace(counting([1], [2], [3])))
