"""Reading, writing and merging pyhf's JSON."""

import copy
import gzip
import json

import numpy as np
import pyhf
import pytest

import scorequant as sq
from binned_models import counting, modifier, random_workspace, sample, workspace

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")


@pytest.mark.parametrize("seed", range(6))
def test_what_is_read_and_saved_is_the_same_model(seed, tmp_path):
    spec = random_workspace(seed)
    before, path = copy.deepcopy(spec), tmp_path / ["model.json", "model.json.gz"][seed % 2]
    model = sq.Workspace(pyhf.Workspace(spec) if seed < 2 else spec)
    model.save(path)
    assert json.loads([bytes, gzip.decompress][seed % 2](path.read_bytes())) == before == spec
    assert sq.Workspace(str(path)).spec == before
    for changed in (spec, model.spec):
        changed["measurements"][0]["config"]["parameters"][0]["inits"][0] = 7
        changed["channels"][0]["samples"][0]["data"][0] = 7
    assert model.spec == before


def test_each_measurement_has_its_own_settings():
    spec = counting([5], [50], [70], modifier("k", "normfactor"))
    held = {"poi": "k", "parameters": [{"name": "mu", "inits": [2], "fixed": True}]}
    spec["measurements"].append({"name": "held", "config": held})
    for measurement in ("held", 1):
        model = sq.Workspace(spec, measurement=measurement)
        assert (model.interest, model.fit().estimates) == ("k", {"k": pytest.approx(1.2), "mu": 2})
    assert sq.Workspace(model).measurement == "held"
    with pytest.raises(sq.ScoreQuantError, match=r"the measurements are \['main', 'held'\]"):
        sq.Workspace(spec, measurement="other")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (modifier("m", "histosys", {"hi_data": [1], "lo_data": [1, 2]}), "1 values for 2 bins"),
        (modifier("m", "histosys", {"hi_data": [1, 2]}), "lacks 'lo_data'"),
        (modifier("m", "histosys", {"hi_data": [1, None], "lo_data": [1, 2]}), "None in bin 1"),
        (modifier("m", "staterror", [1, float("nan")]), "nan in bin 1"),
        (modifier("m", "shapesys", [1, "2"]), "'2' in bin 1"),
        (modifier("m", "shapesys", None), "list of numbers"),
        (modifier("m", "normsys", {"hi": 1.1, "lo": 0}), "above zero"),
        (modifier("m", "normsys", [1.1, 0.9]), "must be an object"),
        (modifier("m", "lnN", 1.1), "the types are"),
        (modifier("m", "normfactor", 1.0), "must be null"),
        (modifier("m", "lumi"), "must be named 'lumi'"),
        ({"name": "m", "type": "normfactor"}, "lacks 'data'"),
    ],
)
def test_a_malformed_modifier_is_named(bad, message):
    place = "channel 'region', sample 'background', modifier 'm'"
    with pytest.raises(sq.ScoreQuantError, match=f"{place}.*{message}"):
        sq.Workspace(counting([1, 2], [3, 4], [5, 6], bad))


def settings(spec):
    return spec["measurements"][0]["config"]["parameters"]


def modifiers(spec, place=1):
    return spec["channels"][0]["samples"][place]["modifiers"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.pop("version"), "lacks 'version'"),
        (lambda s: s["channels"].append(s["channels"][0]), "two channels named 'region'"),
        (lambda s: s["channels"][0]["samples"][1]["data"].pop(), "'background': data has 1 values"),
        (lambda s: s["observations"][0].update(name="other"), "'region' has no observation"),
        (lambda s: s["observations"][0].update(data=[1, -1]), "-1 in bin 1"),
        (lambda s: s["observations"][0].update(data=[1]), "1 values for 2 bins"),
        (lambda s: s["measurements"][0]["config"].update(poi="nu"), "the poi 'nu'"),
        (lambda s: modifiers(s).append(modifiers(s)[0]), "appears twice"),
        (lambda s: modifiers(s, 0).append(modifiers(s)[0]), "shapesys also used by"),
        (lambda s: modifiers(s).append(modifier("mu", "shapefactor")), "but a shapefactor in"),
        (lambda s: modifiers(s).append(modifier("lumi", "lumi")), "'lumi' needs inits"),
        (lambda s: settings(s).append({"name": "mu", "sigmas": [1]}), "takes no sigmas"),
        (lambda s: settings(s).append({"name": "own", "inits": [1]}), "needs 2 inits"),
        (lambda s: settings(s).append({"name": "mu", "bounds": [0, 1]}), r"list of \[low, high\]"),
        (lambda s: settings(s).append({"name": "mu", "bounds": [[2, 3]]}), "outside its bounds"),
    ],
)
def test_a_malformed_workspace_is_refused(spoil, message):
    spec = counting([1, 2], [3, 4], [5, 6], modifier("own", "shapesys", [1, 1]))
    spoil(spec)
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.Workspace(spec)


@pytest.mark.parametrize("content", [b"", b"{", b"\x1f\x8b\x08", b"\xff\xfe\x00", b"[1]"])
def test_a_foreign_file_is_refused(content, tmp_path):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(sq.ScoreQuantError, match="workspace"):
        sq.Workspace(tmp_path / "model.json")


def test_too_many_parameters_are_refused_at_once():
    many = [modifier(f"k{index}", "normfactor") for index in range(10_000)]
    with pytest.raises(sq.ScoreQuantError, match="10,001 shared parameters"):
        sq.Workspace(counting([1], [1], [1], *many))


@pytest.mark.parametrize("seed", range(12))
def test_merged_bins_expect_the_sums_of_the_fine_ones(seed):
    model, rng = sq.Workspace(random_workspace(seed)), np.random.default_rng(seed)
    cuts = {name: sorted({0, size - 2, size}) for name, size in model.channels.items()}
    merged = model.merged(cuts)
    pyhf.Workspace(merged.spec).model()
    point = {name: rng.normal(1, 0.5) for name in model.parameters if "[" not in name}
    for name, samples in model.yields(point).items():
        sums = np.add.reduceat([model.observed[name], *samples.values()], cuts[name][:-1], axis=1)
        found = [merged.observed[name], *merged.yields(point)[name].values()]
        np.testing.assert_allclose(found, sums, atol=1e-9)


def test_merging_adds_uncertainties_in_quadrature_and_rewrites_settings():
    own = [modifier("stat", "staterror", [1, 1, 1]), modifier("own", "shapesys", [3, 4, 1])]
    given = [
        {"name": "stat", "sigmas": [0.3, 0.4 / 3, 0.2], "bounds": [[0, 2], [0.5, 3], [0, 4]]},
        {"name": "own", "auxdata": [1.2 * 100 / 9, 900 / 16, 25], "inits": [1.2, 1, 1]},
    ]
    spec = counting([1, 1, 1], [10, 30, 5], [9, 33, 4], *own, parameters=given)
    merged = sq.Workspace(spec, edges={"region": [0, 1, 5, np.inf]}).merged({"region": [0, 2, 3]})
    assert merged.edges["region"].tolist() == [0, 5, np.inf]
    assert modifiers(merged.spec)[1]["data"] == [5, 1]
    stat, rewritten = settings(merged.spec)
    assert (stat["sigmas"], stat["bounds"]) == (pytest.approx([5 / 40, 0.2]), [[0, 3], [0, 4]])
    assert rewritten["inits"] == pytest.approx([1.05, 1])
    assert rewritten["auxdata"] == pytest.approx([1.05 * 64, 25])


def test_cuts_that_lose_bins_or_split_a_shared_shapefactor_are_refused():
    samples = [sample("s", [1, 2], modifier("mu", "normfactor"), modifier("f", "shapefactor"))]
    model = sq.Workspace(workspace({"a": samples, "b": samples}, {"a": [1, 2], "b": [1, 2]}))
    for cuts, message in [({"a": [0, 2]}, "cut them alike"), ({"a": [0, 1]}, "from 0 to 2")]:
        with pytest.raises(sq.ScoreQuantError, match=message):
            model.merged(cuts)
