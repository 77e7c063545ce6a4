import json

import numpy as np
import pyhf
import pytest

import scorequant as sq
from search_events import NAMES, cut, simulate

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")

UNIT = dict.fromkeys(NAMES[1:], 1.0)
CORRELATED = np.zeros((5, 5))
CORRELATED[1:, 1:] = np.linalg.inv(0.6 + np.diag([0.4, 0.9, 0.5, 2.0]))
MODELS = {
    "constrained": ("mu", UNIT),
    "other constraint widths": ("mu", {"rate": 8.0, "lumi": 0.3, "shift": 2.5, "width": 0.1}),
    "a free rate": ("mu", {"lumi": 1, "shift": 1, "width": 1}),
    "free shapes": ("mu", {"rate": 1, "lumi": 1}),
    "correlated": ("mu", CORRELATED),
    "a singular prior": (
        "mu",
        np.outer([0, 1, 1, 0, 0], [0, 1, 1, 0, 0]) + np.diag([0, 0, 0, 1, 1]),
    ),
    "a prior on everything": ("mu", 0.5 + np.eye(5)),
    "two of interest": (["shift", "mu"], {"rate": 1, "lumi": 1, "width": 1}),
    "constrained interest": (["rate", "width"], {**UNIT, "mu": 0.5, "rate": 0.4}),
    "all of interest": (None, {"rate": 1, "lumi": 2}),
}


def fisher_sigma(spec, parameter):
    """From pyhf's own likelihood, by differences."""
    workspace = pyhf.Workspace(spec)
    model = workspace.model(measurement_name=parameter)
    data, start = workspace.data(model), np.array(model.config.suggested_init())
    np.testing.assert_allclose(model.expected_data(start), data, rtol=1e-6)
    free = np.flatnonzero(~np.array(model.config.suggested_fixed()))
    steps = np.eye(len(start))[free] * 1e-5
    slopes = [
        (model.expected_data(start + h) - model.expected_data(start - h)) / 2e-5 for h in steps
    ]
    n_main = model.config.nmaindata
    widths = [model.config.param_set(name).width() for name in model.config.auxdata_order]
    variances = np.concatenate([np.maximum(data[:n_main], 1e-99), *map(np.square, widths)])
    covariance = np.linalg.inv((slopes / variances) @ np.transpose(slopes))
    place = list(free).index(model.config.poi_index)
    return np.sqrt(covariance[place, place])


def criterion_of(model, **options):
    interest, prior = MODELS[model]
    if interest is None:
        return sq.DOptimality(prior, **options)
    return sq.ProfiledDOptimality(interest, prior, **options)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("mc_uncertainty", [False, True])
@pytest.mark.parametrize("fixed_total", [False, True])
@pytest.mark.parametrize(
    "events", [{}, {"negative_share": 0.1}, {"own_derivatives": False}], ids=str
)
def test_pyhf_has_our_information(model, mc_uncertainty, fixed_total, events):
    sample, x, process = simulate(**events)
    criterion = criterion_of(model, mc_uncertainty=mc_uncertainty, fixed_total=fixed_total)
    templates = sq.export.fill_templates(sample, cut(x), process=process, criterion=criterion)
    report = templates.report
    for spec in (sq.export.to_pyhf(templates), report.to_pyhf()):
        found = [fisher_sigma(spec, NAMES[column]) for column in report.interest[:2]]
        np.testing.assert_allclose(found, report.sigma[:2], rtol=1e-3)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("mc_uncertainty", [False, True])
def test_a_real_fit_gets_our_sigma(model, mc_uncertainty):
    sample, x, process = simulate(negative_share=0.05)
    criterion = criterion_of(model, mc_uncertainty=mc_uncertainty, fixed_total="free" in model)
    templates = sq.export.fill_templates(sample, cut(x), process=process, criterion=criterion)
    workspace = pyhf.Workspace(sq.export.to_pyhf(templates if mc_uncertainty else templates.report))
    fitted = workspace.model()
    pyhf.set_backend("numpy", pyhf.optimize.minuit_optimizer(maxiter=5000))
    try:
        fit = pyhf.infer.mle.fit(workspace.data(fitted), fitted, return_uncertainties=True)
    finally:
        pyhf.set_backend("numpy", "scipy")
    value, sigma = fit[fitted.config.poi_index]
    assert sigma == pytest.approx(templates.report.sigma[0], rel=0.01)
    assert value == pytest.approx(fitted.config.suggested_init()[fitted.config.poi_index], abs=0.02)


def test_processes_get_the_modifiers_that_a_physicist_would_write():
    sample, x, process = simulate()
    criterion = criterion_of("constrained", mc_uncertainty=True)
    spec = sq.export.to_pyhf(
        sq.export.fill_templates(sample, cut(x), process=process, criterion=criterion)
    )
    (channel,) = spec["channels"]
    found = {s["name"]: {m["name"]: m["type"] for m in s["modifiers"]} for s in channel["samples"]}
    common = {"lumi": "lumi", "shift": "histosys", "width": "histosys"}
    common["staterror_bins"] = "staterror"
    assert found == {
        "jets": common,
        "top": {**common, "rate": "normsys"},
        "signal": {**common, "mu": "normfactor"},
    }


def test_a_report_alone_gives_a_workspace_without_signal_at_zero(tmp_path):
    sample, x, _ = simulate()
    report = sq.information_report(sample, cut(x), criterion=criterion_of("constrained"))
    spec = report.to_pyhf(tmp_path / "workspace.json", channel="SR/1", nonnegative=True)
    assert json.loads((tmp_path / "workspace.json").read_text()) == spec
    workspace = pyhf.Workspace(spec)
    model = workspace.model()
    point = model.config.suggested_init()
    point[model.config.poi_index] = 0
    np.testing.assert_allclose(model.expected_actualdata(point), report.background_yields)
    assert model.config.suggested_bounds()[model.config.poi_index][0] == 0
    assert 0 < pyhf.infer.hypotest(3.0, workspace.data(model), model) < 0.05


@pytest.mark.parametrize("unit", [1e-3, 1.0, 80.0])
def test_the_parameter_keeps_its_unit_and_names_cannot_clash(unit):
    sample, x, process = simulate()
    scale = np.array([1 / unit, 1, 1, 1, 1])
    names = ["background", "normalisation", "staterror_bins", 'a/b "c"', "top"]
    sample = sq.ScoreSample(
        sample.scores * scale, sample.weights, names=names, derivatives=sample.derivatives * scale
    )
    criterion = sq.ProfiledDOptimality(0, {2: 1, 3: 1}, fixed_total=True, mc_uncertainty=True)
    templates = sq.export.fill_templates(sample, cut(x), process=process, criterion=criterion)
    for source in (templates, templates.report):
        found = fisher_sigma(sq.export.to_pyhf(source), "background")
        assert found == pytest.approx(templates.report.sigma[0], rel=1e-3)


@pytest.mark.parametrize("fixed_total", [False, True])
def test_nuisances_that_change_nothing_are_fixed_and_empty_bins_kept(fixed_total):
    sample, x, _ = simulate(own_derivatives=False)
    scores = np.column_stack([sample.scores, 2 * sample.scores[:, 3], np.zeros(len(x))])
    criterion = sq.ProfiledDOptimality(0, {1: 1}, fixed_total=fixed_total, mc_uncertainty=True)
    report = sq.information_report(scores, 2 * cut(x), weights=sample.weights, criterion=criterion)
    assert fisher_sigma(report.to_pyhf(), "column_0") == pytest.approx(report.sigma[0], rel=1e-3)


def test_a_nuisance_that_the_bins_are_blind_to_is_fixed():
    scores = [(a, b) for a in (-2, 0, 2) for b in (-1, 1)]
    report = sq.information_report(scores, [0, 0, 1, 1, 2, 2], criterion=sq.ProfiledDOptimality(0))
    assert fisher_sigma(report.to_pyhf(), "column_0") == pytest.approx(0.25, rel=1e-6)


def test_a_fit_result_is_enough():
    fit = sq.fit_quantizer(
        simulate(negative_share=0.1)[0], n_bins=5, criterion=criterion_of("constrained")
    )
    assert fisher_sigma(sq.export.to_pyhf(fit), "mu") == pytest.approx(fit.train_report.sigma[0])
    assert sq.export.to_cpp(fit) == fit.quantizer.to_cpp()


def test_observed_counts_and_refusals():
    report = sq.information_report([-1.0, 1.0, 2.0], [0, 2, 2])
    assert report.to_pyhf(observed=[3, 0, 1])["observations"][0]["data"] == [3, 0, 1]
    with pytest.raises(sq.ScoreQuantError, match="3 counts"):
        report.to_pyhf(observed=[1, 2])
    with pytest.raises(sq.ScoreQuantError, match="bin 1"):
        report.to_pyhf(observed=[1, 2, 3])
    with pytest.raises(sq.ScoreQuantError, match="cannot separate"):
        sq.information_report([[1, 0], [0, 1], [2, 1]], [0, 0, 0]).to_pyhf()
    with pytest.raises(sq.ScoreQuantError, match="no bin yields"):
        sq.export.to_pyhf([1, 2])


def test_histograms_equal_those_filled_event_by_event():
    import hist

    sample, x, process = simulate(negative_share=0.1)
    criterion = criterion_of("constrained")
    templates = sq.export.fill_templates(sample, cut(x), process=process, criterion=criterion)
    found = sq.export.to_hist(templates)
    expected = hist.Hist(*found.axes, storage="weight").fill(process, cut(x), weight=sample.weights)
    np.testing.assert_allclose(found.values(), expected.values())
    np.testing.assert_allclose(found.variances(), expected.variances())
    signal = templates.report.to_hist()["signal", :]
    np.testing.assert_allclose(signal.values(), expected["signal", :].values(), atol=1e-9)
    np.testing.assert_allclose(signal.variances(), expected["signal", :].variances(), atol=1e-9)
    doubled = sq.export.to_hist(templates, shift={"mu": 1})["signal", :]
    np.testing.assert_allclose(doubled.values(), 2 * expected["signal", :].values())


@pytest.mark.parametrize(
    "process", [["a", None, "b"], [0, np.nan, 1], np.ma.array([0, 1, 1], mask=[0, 1, 0])]
)
def test_a_missing_process_label_is_refused(process):
    with pytest.raises(sq.ScoreQuantError, match="row 1"):
        sq.export.fill_templates([-1.0, 1.0, 2.0], [0, 1, 1], process=process)


@pytest.mark.parametrize("name", ["nlo_drellyan", "atlas_htautau", "rand_visits", "cms_zmumu"])
def test_real_tables_with_every_nuisance_free(shared, name):
    table = np.load(shared / "data" / "scores" / f"{name}.npz")
    scores = table["scores"]
    weights = table.get("weights", np.ones(len(scores)))
    labels = sq.optimize_partition(scores, n_bins=12, weights=np.abs(weights)).labels
    criterion = sq.ProfiledDOptimality(table["interest"], mc_uncertainty=True)
    report = sq.information_report(scores, labels, weights=weights, criterion=criterion)
    found = fisher_sigma(report.to_pyhf(), f"column_{report.interest[0]}")
    assert found == pytest.approx(report.sigma[0], rel=1e-6)
