"""What a fit makes of an exported workspace away from its reference point."""

from dataclasses import replace

import numpy as np
import pyhf
import pytest

import scorequant as sq
from search_events import cut, simulate

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")

SIGNAL, BACKGROUND = np.array([1.0, 3, 6, 2]), np.array([40, 6, 0.8, 10])


def events(yields, rates=None, variations=None, copies=40):
    """A sample that has these yields in its bins, its labels and its processes."""
    process = np.repeat([*yields], 4 * copies)
    labels = np.tile(np.arange(4).repeat(copies), len(yields))

    def weights(changed):
        return np.concatenate([*(yields | changed).values()]).repeat(copies) / copies

    sides = {
        name: (weights(up), None if down is None else weights(down))
        for name, (up, down) in (variations or {}).items()
    }
    sample = sq.scores.from_variations(
        labels * 1.0, weights({}), process=process, signal="s", rates=rates, variations=sides
    )
    return sample, labels, process


def templates(yields, prior, **model):
    sample, labels, process = events(yields, **model)
    criterion = sq.ProfiledDOptimality("mu", prior)
    return sq.export.fill_templates(sample, labels, process=process, criterion=criterion)


def pyhf_fit(spec):
    workspace = pyhf.Workspace(spec, validate=False)
    model = workspace.model(validate=False)
    best = pyhf.infer.mle.fit(workspace.data(model), model, tolerance=1e-10)
    return dict(zip(model.config.par_names, best, strict=True)), model.expected_actualdata(best)


@pytest.mark.parametrize(("mu", "scale"), [(1, 1.5), (0.3, 1), (25, 0.2), (-3, 30)])
def test_bounds_do_not_stop_a_fit_far_from_the_simulation(mu, scale):
    s, b = 300 * SIGNAL, 300 * BACKGROUND
    filled = templates({"s": s, "b": b}, None, rates={"k": {"b": 1.0}})
    for source in (filled, filled.report):
        spec = sq.export.to_pyhf(source, observed=mu * s + scale * b)
        assert sq.Workspace(spec).fit().estimates == pytest.approx({"mu": mu, "k": scale})
    if mu > 0 and scale >= 1:
        # Data that are put in later fit too.
        spec = sq.export.to_pyhf(filled)
        spec["observations"][0]["data"] = list(mu * s + scale * b)
        assert pyhf_fit(spec)[0] == pytest.approx({"mu": mu, "k": scale}, rel=1e-3)


@pytest.mark.parametrize("prior", [{"k": 1}, None])
def test_background_only_toys_end_at_no_negative_yield(prior):
    filled = templates({"s": SIGNAL, "b": BACKGROUND}, prior, rates={"k": {"b": 0.1}})
    toys = np.random.default_rng(0).poisson(BACKGROUND, size=(20, 4))
    assert (toys == 0).any(axis=1).sum() > 5
    for counts in toys:
        spec = sq.export.to_pyhf(filled, observed=counts)
        model = sq.Workspace(spec)
        fit, linear = model.fit(), sq.profile_bins(filled, observed=counts, grid=0)
        assert sum(model.yields(fit)["bins"].values()).min() > -1e-3
        assert fit["mu"] == pytest.approx(1 + linear.estimate, abs=0.01)


MODELS = {
    "a rate of the signal": {"rates": {"v": {"s": 0.5, "b": 0.02}}},
    "a shape of the signal": {"variations": {"v": ({"s": SIGNAL * [1.2, 1.3, 1.6, 1.4]}, None)}},
    "a shape of the background": {"variations": {"v": ({"b": np.array([42, 5, 1.1, 9])}, None)}},
    "both on one side": {
        "variations": {"v": ({"b": 1.5 * BACKGROUND, "s": 1.1 * SIGNAL}, {"b": BACKGROUND + 2})}
    },
}


@pytest.mark.parametrize("name", MODELS)
def test_a_report_alone_has_the_significance_and_limit_of_its_processes(name):
    sample, labels, _ = events({"s": SIGNAL, "b": BACKGROUND}, **MODELS[name])
    filled = templates({"s": SIGNAL, "b": BACKGROUND}, {"v": 1}, **MODELS[name])
    options = {"criterion": filled.report.criterion}
    reports = [filled.report, sq.fit_edges(sample, labels, n_bins=4, **options).train_report]
    if name != "both on one side":
        # With no mark on the background, what moves the signal is inferred.
        plain = sq.ScoreSample(
            sample.scores, sample.weights, names=sample.names, derivatives=sample.derivatives
        )
        reports.append(sq.information_report(plain, labels, **options))
    expected = sq.Workspace(sq.export.to_pyhf(filled)).sensitivity()
    assert expected.significance > 1.5
    for report in reports:
        found = sq.Workspace(report.to_pyhf()).sensitivity()
        assert found.significance == pytest.approx(expected.significance, rel=1e-4)
        assert found.limit == pytest.approx(expected.limit, rel=1e-4)


def test_both_sides_reach_the_workspace_as_given():
    up, down = 1.5 * BACKGROUND, BACKGROUND + 2
    yields, criterion = {"s": SIGNAL, "b": BACKGROUND}, sq.ProfiledDOptimality("mu", {"v": 1})
    for given, lower in ((down, down), (None, 0.5 * BACKGROUND)):
        varied = {"v": ({"b": up}, None if given is None else {"b": given})}
        filled = templates(yields, {"v": 1}, variations=varied)
        np.testing.assert_allclose([side[0] for side in filled.variations["v"]], [up, lower])
        np.testing.assert_allclose(sq.export.to_hist(filled, shift={"v": -1}).values()[0], lower)
        fine = sq.scores.from_templates(yields, signal="s", variations={"v": {"b": (up, given)}})
        labels = np.searchsorted(np.unique(fine.scores[:, 0]), fine.scores[:, 0])
        report = sq.information_report(fine, labels, criterion=criterion)
        order = np.argsort(SIGNAL / BACKGROUND)
        for spec, bins in ((sq.export.to_pyhf(filled), range(4)), (report.to_pyhf(), order)):
            model = sq.Workspace(spec)
            found = [sum(model.yields({"mu": 0, "v": v})["bins"].values()) for v in (1, -1)]
            np.testing.assert_allclose(found, [up[bins], lower[bins]])


@pytest.mark.parametrize(
    "criterion",
    [
        sq.ProfiledDOptimality("mu", {"rate": 1, "lumi": 1, "shift": 1}, mc_uncertainty=True),
        sq.ProfiledDOptimality("mu", {"mu": 1, "rate": 1, "lumi": 1}, fixed_total=True),
        sq.ProfiledDOptimality(["mu", "shift"], {"rate": 1, "lumi": 1, "width": 1}),
    ],
)
def test_a_cross_validated_report_exports_its_own_sigma(criterion):
    fit = sq.fit_quantizer(simulate()[0], n_bins=7, criterion=criterion)
    train = fit.train_report
    halved = replace(train, schur_binned=train.schur_binned / 2, sigma=train.sigma * np.sqrt(2))
    for report in (train, fit.validation_report, halved):
        spec = report.to_pyhf()
        for place, sigma in enumerate(report.sigma):
            model = sq.Workspace(spec, measurement=place)
            fitted = model.fit()
            assert fitted.standard_errors[fitted.names.index(model.interest)] == pytest.approx(
                sigma,
                rel=1e-3,  # a normsys of a large rate has a slope 2e-4 too steep
            )
        np.testing.assert_allclose(sum(model.yields()["bins"].values()), report.yields, rtol=1e-6)
        linear = sq.profile_bins(report, grid=0).fit
        assert linear.standard_errors[0] == pytest.approx(report.sigma[0], rel=1e-5)


def test_channels_share_parameters_by_name_and_count_each_constraint_once():
    sample, x, process = simulate()
    prior = {"rate": 1, "lumi": 0.5, "shift": 1}
    criterion = sq.ProfiledDOptimality("mu", prior, mc_uncertainty=True)
    labels, halves, channels = cut(x), np.arange(len(x)) % 2, {}
    for half, columns in enumerate(([0, 1, 2, 3, 4], [4, 2, 0, 3, 1])):
        rows = halves == half
        part = sq.ScoreSample(
            sample.scores[rows][:, columns],
            sample.weights[rows],
            names=[sample.names[column] for column in columns],
            derivatives=sample.derivatives[rows][:, columns],
        )
        options = {"process": process[rows], "criterion": criterion}
        channels[f"half {half}"] = sq.export.fill_templates(part, labels[rows], **options)
    joint = sq.information_report(sample, labels + 9 * halves, criterion=criterion)
    model = sq.Workspace(sq.export.to_pyhf(channels))
    assert model.channels == {"half 0": 9, "half 1": 9}
    assert model.sensitivity().sigma == pytest.approx(joint.sigma[0], rel=1e-4)
    other = sq.information_report(
        sample, labels, criterion=sq.ProfiledDOptimality("mu", {"rate": 2})
    )
    with pytest.raises(sq.ScoreQuantError, match="prior on rate"):
        sq.export.to_pyhf(channels | {"other": other})
    with pytest.raises(sq.ScoreQuantError, match="data for all or none"):
        sq.export.to_pyhf(channels, observed={"half 0": np.ones(9)})
