"""What `rebin` takes, refuses and shows."""

import json
import pickle

import hist
import numpy as np
import pytest

import scorequant as sq
from binned_models import counting, large_workspace, modifier

EDGES = np.linspace(0, 2, 41)


def histogram(rng, size, total, *shape):
    filled = hist.Hist.new.Var(EDGES).Weight()
    return filled.fill(2 * rng.beta(*shape, size), weight=total / size)


@pytest.fixture(scope="module")
def channels():
    rng = np.random.default_rng(0)
    sizes = {"tight": (400, 60), "loose": (5000, 3000), "tiny": (6, 3)}
    return {
        name: {"signal": histogram(rng, 3000, 20, 5, 2), "top": histogram(rng, *size, 2, 4)}
        for name, size in sizes.items()
    }


@pytest.fixture(scope="module")
def model(channels):
    return sq.Workspace.from_histograms(channels, signal="signal", rates={"rate": {"top": 0.2}})


def sums(histograms, cuts):
    return [
        np.add.reduceat(sum(getattr(one, part)() for one in histograms), cuts[:-1])
        for part in ("values", "variances")
    ]


@pytest.mark.parametrize("goal", ["sigma", "significance", "limit"])
def test_every_bin_meets_the_default_floors(model, channels, goal):
    found = sq.rebin(model, n_bins=60, goal=goal)
    assert found.too_small == (() if goal == "sigma" else ("tiny",))
    for name in channels.keys() - found.too_small:
        counted = channels[name].values() if goal == "sigma" else [channels[name]["top"]]
        yields, variances = sums(counted, found.cuts[name])
        assert yields.min() >= 1 - 1e-9 and (yields**2 / variances).min() >= 10 - 1e-9
    if found.too_small:
        assert list(found.cuts["tiny"]) == [0, 40] and "'tiny' is too small" in str(found)
    assert found.value == pytest.approx(getattr(found.workspace.sensitivity(), goal), rel=1e-5)


def test_given_floors_hold(model, channels):
    found = sq.rebin(
        model, n_bins=30, floors=sq.Floors(rows=3, total=6, background=2, effective_rows=4)
    )
    for name, cuts in found.cuts.items():
        background, variance = sums([channels[name]["top"]], cuts)
        assert np.diff(cuts).min() >= 3 and sums(channels[name].values(), cuts)[0].min() >= 6
        assert background.min() >= 2 and (background**2 / variance).min() >= 4 - 1e-9


def test_the_output_is_the_given_templates_summed_and_its_edges_suit_hist(model, channels):
    found = sq.rebin(model, n_bins=9)
    for name, samples in found.workspace.yields().items():
        coarse = channels[name]["top"][hist.rebin(edges=found.edges[name])]
        assert samples["top"] == pytest.approx(coarse.values(), rel=1e-12)
        assert np.array_equal(found.edges[name], EDGES[found.cuts[name]])
        assert found.edges[name].dtype == np.float64 and found.edges[name].flags.c_contiguous


def test_counts_by_channel_and_kept_channels(model):
    found = sq.rebin(model, n_bins={"tight": 3, "loose": np.int64(5)})
    assert [len(cuts) - 1 for cuts in found.cuts.values()] == [3, 5, 40]
    kept = sq.rebin(model, n_bins=48, keep="tiny")
    assert kept.n_bins == 48 and len(kept.cuts["tiny"]) == 41
    assert kept.bound <= found.bound
    assert len(sq.rebin(model, keep=["loose"]).cuts["loose"]) == 41
    everything = sq.rebin(model, keep=model.channels)
    assert everything.value == pytest.approx(everything.original_value)


def test_the_order_of_channels_and_the_threads_do_not_matter():
    spec = large_workspace(5, 100, 40)
    one, many = (sq.rebin(spec, n_bins=20, n_threads=count) for count in (1, 4))
    assert one.to_json() == many.to_json()
    both = sq.rebin([spec, spec | {"channels": spec["channels"][::-1]}], n_bins=20)
    assert both.value == pytest.approx([one.value] * 2, rel=1e-3)
    assert list(both.workspace[1].channels) == list(one.cuts)[::-1]


def test_a_result_prints_pickles_and_scans(model):
    found = sq.rebin(model, n_bins=8)
    assert "least background" in str(found) and "no binning beats" in found._repr_html_()
    assert json.loads(found.to_json())["cuts"]["tight"] == list(found.cuts["tight"])
    scan = pickle.loads(pickle.dumps(found)).scan()
    assert [result.value for result in scan if result.n_bins == 8] == [found.value]
    assert (scan[0].n_bins, scan[-1].n_bins) == (3, 16)
    assert (np.diff([result.denoised_value for result in scan]) < 0).all()


FREE = counting([1, 2, 3], [30, 20, 10], [31, 22, 13], modifier("k", "normfactor"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_bins": 2}, "ask for 3 or more"),
        ({"n_bins": 10, "keep": ["tiny"]}, "ask for 42 or more"),
        ({"n_bins": 4.0}, "n_bins must be an integer"),
        ({"n_bins": {"tigt": 3}}, "n_bins names channel 'tigt'"),
        ({"n_bins": {"tight": 0}}, r"n_bins\['tight'\]"),
        ({"n_bins": {"tight": 3}, "keep": ["tight"]}, "drop it from one"),
        ({"keep": [["tight"]]}, "keep names channel"),
        ({"goal": "z"}, "goal must be"),
        ({"tolerance": -1}, "tolerance"),
        ({"floors": 3}, "floors must be"),
        ({"denoise": "no"}, "denoise must be"),
        ({"model": []}, "empty list"),
        ({"model": [FREE, counting([1], [1], [1])]}, r"other bins in model\[1\]"),
        ({"model": FREE, "n_bins": 1}, "raise n_bins"),
        ({"model": FREE, "n_bins": 1, "goal": "significance"}, "raise n_bins"),
        ({"model": counting([1, 1], [0, 0], [1, 1]), "goal": "significance"}, "no background"),
        ({"model": counting([0, 0], [5, 5], [5, 5])}, "say nothing"),
        ({"model": counting(*np.ones((3, 10_001)))}, "past the limit"),
    ],
)
def test_refusals(model, arguments, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.rebin(**{"model": model} | arguments)


def test_empty_and_negative_bins_are_merged_away():
    spec = counting([0, 1, 2, 3, 4, 0], [40, -0.5, 10, 0, 3, 0], [40, 1, 12, 3, 7, 0])
    for goal in ("sigma", "significance", "limit"):
        found = sq.rebin(spec, n_bins=6, goal=goal, floors=sq.Floors(background=0.1))
        assert found.workspace.yields()["region"]["background"].min() >= 0.1
        assert 0 < found.value < np.inf and found.gap < 1e-5


@pytest.mark.parametrize("goal", ["sigma", "limit"])
def test_the_usual_binnings_meet_the_same_floors_and_cannot_beat_the_bound(model, channels, goal):
    compared = sq.compare_binnings(model, n_bins=9, goal=goal, floors=sq.Floors(background=2))
    assert list(compared.values) == ["rebin", "equal width", "equal signal", "transformation D"]
    for name, cuts in compared.cuts.items():
        figure = getattr(model.merged(cuts).sensitivity(), goal)
        assert compared.values[name] == pytest.approx(figure, rel=1e-5)
        assert figure >= compared.found.bound * (1 - 1e-5)
        assert sum(len(ends) - 1 for ends in cuts.values()) <= 9
        assert sums([channels["tight"]["top"]], cuts["tight"])[0].min() >= 2
    assert sq.compare_binnings(compared.found).values == compared.values
    assert "transformation D" in str(pickle.loads(pickle.dumps(compared)))


def test_the_usual_binnings_are_what_their_names_say():
    spec = counting([1, 1, 1, 1, 1, 1, 3, 3], [9, 9, 9, 9, 9, 9, 9, 9], [9] * 8)
    cuts = sq.compare_binnings(spec, n_bins=2).cuts
    assert [list(ends["region"]) for ends in cuts.values()][1:] == [[0, 4, 8], [0, 6, 8], [0, 4, 8]]


def test_floors_that_cost_very_much_are_not_taken_for_blindness():
    spec = counting(
        [1e6, 1e6], [1e8, 0], [1e8, 0], modifier("r", "normsys", {"hi": 1.1, "lo": 0.9})
    )
    found = sq.rebin(spec, n_bins=2, goal="limit")
    assert found.n_bins == 1 and found.value > 1e5 * found.original_value
    assert found.value == pytest.approx(found.workspace.sensitivity().limit, rel=1e-5)
