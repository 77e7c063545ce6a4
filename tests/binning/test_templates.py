"""Bins for noisy templates, and what is said of them."""

import pickle

import hist
import numpy as np
import pytest
from scipy import stats

import scorequant as sq
from template_laws import TemplateLaw


@pytest.mark.parametrize(
    ("call", "law"),
    [
        ("fit_quantizer", TemplateLaw(width=0.1)),
        ("scan_bins", TemplateLaw(mc_uncertainty=True)),
        ("fit_edges", TemplateLaw(n_fine=50, n_events=5000, width=0.1, noisy_variation=True)),
    ],
)
def test_the_interval_covers_and_the_figure_is_unbiased(call, law):
    reports, truths = zip(*(law.trial(call, seed) for seed in range(40)), strict=True)
    low, high = np.transpose([report.sigma_interval[0] for report in reports])
    assert np.sum((low <= truths) & (truths <= high)) >= stats.binom.ppf(1e-3, 40, 0.95)
    errors = np.log([report.sigma[0] for report in reports]) - np.log(truths)
    assert abs(errors.mean()) < 3.5 * errors.std() / np.sqrt(40)
    assert np.median(np.log(high / low)) < 2 * 3.92 * errors.std()
    assert np.mean(truths) < law.sigma(np.arange(law.n_fine) * 6 // law.n_fine)


def test_no_figure_is_called_cross_validated():
    law = TemplateLaw()
    sample = pickle.loads(pickle.dumps(sq.scores.from_templates(**law.draw(0))))
    rule = sq.fit_quantizer(sample, n_bins=4, criterion=law.criterion)
    edges = sq.fit_edges(sample, law.edges, n_bins=4, criterion=law.criterion)
    scan = sq.scan_bins(sample, n_bins=[4], criterion=law.criterion)
    assert rule.denoised and edges.denoised and not rule.cross_validated
    for text in map(str, (rule, edges, scan)):
        assert "simulation's noise" in text
        assert "cross-validated" not in text and "held-out" not in text.lower()
    given = sq.information_report(sample, rule.predict_scores(sample), criterion=law.criterion)
    assert rule.train_report.sigma == pytest.approx(given.sigma) and given.retention < 1


@pytest.mark.parametrize("rows", [None, 300])
def test_floors_hold_on_the_contents_as_given(rows):
    law, floors = TemplateLaw(width=0.1), sq.Floors(rows=rows, background=45)
    for seed in range(8):
        sample = sq.scores.from_templates(**law.draw(seed))
        report = sq.fit_quantizer(
            sample, n_bins=8, criterion=law.criterion, floors=floors
        ).train_report
        assert report.background_yields.min() >= 45 and report.counts.min() >= (rows or 0)


def test_exact_templates_give_what_rebin_gives():
    law = TemplateLaw()
    templates, rates = {"signal": law.exact[0], "other": law.exact[1]}, {"rate": {"other": 1e-3}}
    sample = sq.scores.from_templates(templates, signal="signal", rates=rates)
    found = sq.fit_edges(sample, law.edges, n_bins=5, criterion=law.criterion)
    model = sq.Workspace.from_histograms({"one": templates}, signal="signal", rates=rates)
    best = sq.rebin(model, n_bins=5)
    assert np.array_equal(found.bin_edges, law.edges[best.cuts["one"]])
    assert found.validation_report.sigma_interval[0] == pytest.approx([best.value] * 2, rel=1e-4)


def test_a_histogram_of_two_dimensions_is_smoothed_along_its_lines():
    x, y = (np.mgrid[:20, :12] + 0.5) / [[[20]], [[12]]]
    exact = np.array(
        [60 * x**2 * y / (x**2 * y).sum(), 3000 * np.exp(-2 * x - y) / np.exp(-2 * x - y).sum()]
    )
    rng, templates = np.random.default_rng(0), {}
    for name, contents in zip(("signal", "other"), exact, strict=True):
        weight = contents.sum() / 4000
        counts = rng.poisson(contents / weight)
        templates[name] = hist.Hist.new.Reg(20, 0, 1).Reg(12, 0, 1).Weight()
        templates[name][...] = np.stack([weight * counts, weight**2 * counts], axis=-1)
    signal, other = (one.values() for one in templates.values())
    scores = sq.scores.from_templates(templates, signal="signal", rows="bins").scores[:, 0]
    truth, noisy = (exact[0] / exact.sum(axis=0)).ravel(), (signal / (signal + other)).ravel()
    assert np.abs(scores - truth).mean() < 0.6 * np.abs(noisy - truth).mean()


def test_each_report_exports_its_own_sigma():
    law = TemplateLaw(n_events=20_000, width=0.1, noisy_variation=True)
    found = sq.fit_quantizer(
        sq.scores.from_templates(**law.draw(0)), n_bins=5, criterion=law.criterion
    )
    for report in (found.train_report, found.validation_report):
        sigma = sq.Workspace(report.to_pyhf()).sensitivity().sigma
        assert sigma == pytest.approx(report.sigma[0], rel=1e-3)
