"""Histograms as users hold them, through each call that reads them."""

import hist
import numpy as np
import pytest
import uproot

import scorequant as sq

EDGES = np.linspace(0, 0.9, 10)
RNG = np.random.default_rng(0)
SIGNAL, BACKGROUND = 0.9 * RNG.beta(4, 2, 2000), 0.9 * RNG.beta(1.2, 1.5, 300)


def fill(values, weight, axis=None, storage="weight"):
    axis = hist.axis.Regular(9, 0, 0.9) if axis is None else axis
    return hist.Hist(axis, storage=storage).fill(values, weight=weight)


def read(background, signal=None, **options):
    """The yields and variances that a workspace gets, once `from_templates` has agreed."""
    templates = {"s": fill(SIGNAL, 0.01) if signal is None else signal, "b": background}
    model = sq.Workspace.from_histograms({"c": templates}, signal="s", **options)
    found = model.to_hist()["c"]["b", :]
    fine = sq.scores.from_templates(templates, signal="s", rows="bins", **options)
    np.testing.assert_allclose(fine.weights, model.observed["c"])
    return found.values(), found.variances()


def test_root_numpy_and_hist_agree(tmp_path):
    counts = np.histogram(BACKGROUND, EDGES)[0]
    with uproot.recreate(tmp_path / "shapes.root") as file:
        file["weighted"], file["counts"] = fill(BACKGROUND, 3.0), (counts, EDGES)
    root = uproot.open(tmp_path / "shapes.root")
    for source, weight, variance in [
        (fill(BACKGROUND, 3.0), 3, 9),
        (root["weighted"], 3, 9),
        (root["counts"], 1, 1),
        (fill(BACKGROUND, None, storage="double"), 1, 1),
        (np.histogram(BACKGROUND, EDGES), 1, 1),
        ((0.3 * counts, EDGES.astype(np.float32)), 0.3, 0),
        (hist.Hist(hist.axis.Variable(np.cumsum([0] + [0.1] * 9)), data=0.37 * counts), 0.37, 0),
        (counts.tolist(), 1, 0),
    ]:
        np.testing.assert_allclose(read(source), [weight * counts, variance * counts])
    sample = sq.scores.from_templates({"s": fill(SIGNAL, 0.01), "b": root["weighted"]}, signal="s")
    axes = [EDGES, root["weighted"], root["weighted"].axes[0], (counts, EDGES)]
    edges = [sq.fit_edges(sample, axis, n_bins=3).bin_edges for axis in axes]
    np.testing.assert_allclose(edges, [edges[0]] * 4)


@pytest.mark.parametrize("storage", ["weight", "double"])
def test_a_padded_bin_leaves_the_other_variances(storage):
    padded = fill(BACKGROUND[BACKGROUND < 0.8], 3.3 if storage == "weight" else None, None, storage)
    padded.values()[-1] = 1e-6
    sample = sq.scores.from_templates({"s": fill(SIGNAL, 0.01), "b": padded}, signal="s")
    assert np.sum(sample.weights[sample.background] ** 2) == pytest.approx(padded.variances().sum())
    np.testing.assert_allclose(read(padded)[1], padded.variances())


def test_categories_are_matched_by_label():
    def by_label(labels):
        return fill(labels, 2.0, hist.axis.StrCategory([], growth=True))

    found = read(by_label(["tau", "mu", "mu", "e", "e", "e"]), by_label(["e", "mu"]))
    np.testing.assert_allclose(found, [[6, 4, 2], [12, 8, 4]])


def test_edges_of_integers_and_to_infinity_bin_events_as_reported():
    axes = [(hist.axis.Integer(2, 11), 10, 2), (hist.axis.Variable([*EDGES[:-1], np.inf]), 1, 0)]
    for axis, scale, shift in axes:
        events = [scale * x + shift for x in (SIGNAL, BACKGROUND)]
        events = [x.astype(int) if shift else x for x in events]
        templates = {"s": fill(events[0], 0.01, axis), "b": fill(events[1], 1.0, axis)}
        sample = sq.scores.from_templates(templates, signal="s")
        found = sq.fit_edges(sample, templates["s"], n_bins=3)
        filled = np.bincount(found.predict(np.concatenate(events)), [0.01] * 2000 + [1] * 300)
        np.testing.assert_allclose(filled, found.train_report.yields)


def test_flow_is_folded_or_dropped_only_on_request():
    spilled, counts = fill([*BACKGROUND, -1, 5, 5], 2.0), np.histogram(BACKGROUND, EDGES)[0]
    folded = counts + np.bincount([0, 8, 8])
    np.testing.assert_allclose(read(spilled, flow="fold"), [2 * folded, 4 * folded])
    np.testing.assert_allclose(read(spilled, flow="drop"), [2 * counts, 4 * counts])
    with pytest.raises(sq.ScoreQuantError, match=r"\['b'\] has events in its underflow"):
        read(spilled)


def test_what_would_be_misread_is_refused():
    profile = hist.Hist(hist.axis.Regular(9, 0, 0.9), storage="mean").fill([0.5], sample=[3.0])
    for source, message in [
        (fill(BACKGROUND, 3.0, storage="double"), "loses its statistical errors"),
        (profile, "is a profile"),
        (fill(BACKGROUND, 1.0, hist.axis.Regular(9, 0, 0.901)), "binned unlike"),
        (fill([1], 1.0, hist.axis.IntCategory(range(9))), "binned unlike"),
        ([], "must be a histogram"),
        ([1.0] * 8 + [np.nan], "NaN"),
    ]:
        with pytest.raises(sq.ScoreQuantError, match=message):
            read(source)
    jets = fill([3, 2, 5], 1.0, hist.axis.IntCategory([3, 2, 5]))
    with pytest.raises(sq.ScoreQuantError, match="axis of categories"):
        sq.fit_edges(sq.scores.from_templates({"s": jets, "b": jets}, signal="s"), jets, n_bins=2)
