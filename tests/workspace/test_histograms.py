"""Workspaces from histograms."""

import json

import hist
import numpy as np
import pyhf
import pyhf.readxml
import pyhf.writexml
import pytest
import uproot

import scorequant as sq

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")

build = sq.Workspace.from_histograms
CHANNELS = {"search": {"s": [2.0, 9.0], "top": [50.0, 8.0]}, "control": {"top": 400.0, "z": [90.0]}}


def weighted(values, variances, edges=(0, 1, 3)):
    filled = hist.Hist(hist.axis.Variable(edges), storage="weight")
    filled[...] = np.transpose([values, variances])
    return filled


def test_sigma_is_that_of_the_information_matrix():
    channels = CHANNELS | {"search": {"s": [2.0, 9.0], "top": weighted([50, 8], [9, 4])}}
    model = build(
        channels,
        signal="s",
        free={"top_rate": ["top"]},
        rates={"z_rate": {"z": 0.05}},
        variations={"scale": {"search": {"top": ([53, 7], None)}}},
    )
    slopes = np.array([[2, 9, 0], [50, 8, 400], [0, 0, 90 * np.log(1.05)], [3, -1, 0]])
    information = slopes / [52 + 9, 17 + 4, 490] @ slopes.T + np.diag([0, 0, 1, 1])
    assert model.sensitivity().sigma == pytest.approx(np.linalg.inv(information)[0, 0] ** 0.5, 1e-6)
    assert model.fit()["mu"] == pytest.approx(1)
    assert model.channels == {"search": 2, "control": 1}
    assert {name: edges.tolist() for name, edges in model.edges.items()} == {"search": [0, 1, 3]}
    top = model.to_hist()["search"]["top", :]
    assert (top.variances().tolist(), top.axes[0].edges.tolist()) == ([9, 4], [0, 1, 3])
    pyhf.Workspace(model.spec).model()


def test_both_sides_are_kept_as_given():
    varied = {
        "one_sided": ([55, 9], [54, 11]),
        "mirrored": ([55, 9], None),
        "rate": ([75, 12], [60, 9.6]),
    }
    variations = {name: {"search": {"top": pair}} for name, pair in varied.items()}
    rates = {"pair": {"search": {"top": (0.3, -0.1)}}, "one_sided": {"z": 0.5}}
    model = build(CHANNELS, signal="s", variations=variations, rates=rates)
    varied |= {"mirrored": ([55, 9], [45, 7]), "pair": ([65, 10.4], [45, 7.2])}
    for name, sides in varied.items():
        found = [model.yields({name: side})["search"]["top"] for side in (1, -1)]
        np.testing.assert_allclose(found, sides)
    assert model.yields({"pair": 1})["control"]["top"] == 400
    assert model.yields({"one_sided": -1})["control"]["z"] == pytest.approx(60)


def test_bounds_hold_the_fit_and_the_limits():
    channels = {"c": {"s": [1e-3, 1e-2], "b": [100.0, 10.0]}}
    model = build(channels, signal="s", free={"k": "b"}, observed={"c": [3005, 350]})
    assert model.fit().estimates == pytest.approx({"k": 30, "mu": 5000}, rel=1e-6)
    assert model.upper_limit().problems == ()


@pytest.mark.parametrize("effects", [{"s": 0.03, "top": 0.03}, {"s": 0.03, "top": 0.2}])
def test_a_parameter_named_lumi_survives_histfactorys_xml(effects, tmp_path):
    model = build(CHANNELS, signal="s", rates={"lumi": effects})
    (tmp_path / "fit.xml").write_bytes(
        pyhf.writexml.writexml(model.spec, tmp_path, tmp_path, "fit")
    )
    back = sq.Workspace(pyhf.readxml.parse(tmp_path / "fit.xml", tmp_path))
    other = build(CHANNELS, signal="s", rates={"other": effects}).sensitivity().sigma
    assert [m.sensitivity().sigma for m in (model, back)] == pytest.approx([other] * 2, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signal": "higgs"}, "signal names process 'higgs'"),
        ({"free": {"k": ["w"]}}, r"free\['k'\] names process 'w'"),
        ({"free": {"k": ["s"]}}, "cannot separate mu"),
        ({"free": {"k": ["z"]}, "rates": {"k": {"z": 0.1}}}, "named 'k'"),
        ({"rates": {"r": {"z": -1}}}, "above -1"),
        ({"rates": {"r": {"sr": {"z": 0.1}}}}, "names channel 'sr'"),
        ({"variations": {"v": {"search": {"z": ([1, 2], None)}}}}, "names process 'z'"),
        ({"variations": {"v": {"search": {"s": ([1], None)}}}}, r"\['s'\] is binned unlike"),
        ({"variations": {"v": {"search": {"s": np.histogram([1], 2)}}}}, "must be a pair"),
        ({"observed": {"search": [1, 2]}}, "lacks channel 'control'"),
        ({"observed": {"search": [1, -2], "control": [3]}}, "cannot be negative"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        build(CHANNELS, **{"signal": "s"} | options)


def test_the_combine_tutorial_is_rebuilt_from_its_root_files(shared):
    folder = shared / "data" / "workspaces"
    channels, observed, rates, variations = {}, {}, {}, {}
    for card in sorted((folder / "cms_bbH_root").glob("*.txt")):
        lines = [line.split() for line in card.read_text().splitlines()]
        channel = next(words[1] for words in lines if words[0] == "bin")
        processes = next(words[1:] for words in lines if words[0] == "process")
        processes = [name + "200" * (name == "bbHtautau") for name in processes]
        shapes = uproot.open(card.with_suffix(".shapes.root"))[channel]
        channels[channel] = {name: shapes[name] for name in processes}
        observed[channel] = shapes["data_obs"]
        for name, kind, *sizes in (words for words in lines if {"lnN", "shape"} & {*words}):
            moved = {
                p: float(size) for p, size in zip(processes, sizes, strict=True) if size != "-"
            }
            if kind == "lnN":
                rates.setdefault(name, {})[channel] = {p: size - 1 for p, size in moved.items()}
            else:
                pairs = {p: (shapes[f"{p}_{name}Up"], shapes[f"{p}_{name}Down"]) for p in moved}
                variations.setdefault(name, {})[channel] = pairs
    # Combine leaves the signal's statistical errors out.
    channels["signal_region"]["bbHtautau200"] = channels["signal_region"]["bbHtautau200"].to_numpy()
    free = {"rate_ttbar": ["ttbar"], "rate_Zll": ["Ztautau", "Zmumu"]}
    options = {"rates": rates, "variations": variations, "observed": observed}
    model = build(channels, signal="bbHtautau200", free=free, **options)
    expected = json.loads((folder / "expected.json").read_text())["cms_bbH_longexercise"]
    # The reference splits each variation into a rate and a shape, which interpolate differently.
    for figure, value in expected["as_given"].items():
        assert getattr(model.sensitivity(), figure) == pytest.approx(value, rel=3e-3)
    assert model.fit()["mu"] == pytest.approx(expected["observed"]["estimate"], abs=0.005)
    for name, edges in json.loads((folder / "edges.json").read_text())[
        "cms_bbH_longexercise"
    ].items():
        np.testing.assert_allclose(model.edges[name], edges)
