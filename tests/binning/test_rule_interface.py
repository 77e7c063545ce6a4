import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import scorequant as sq
from oracles import MIXING, Q, objective, random_table, text

SCORES = np.random.default_rng(0).normal(size=(1500, 3)) @ MIXING
FRAME = pd.DataFrame(SCORES, columns=["mu", "a", "b"])
PROFILED = sq.ProfiledDOptimality(0)


def cells(labels):
    return text(pd.factorize(np.asarray(labels))[0])


@pytest.mark.parametrize("seed", range(40))
def test_the_train_report_is_that_of_the_rule(seed):
    scores, n_bins, options = random_table(seed, rows=(60, 400))
    model = {name: options[name] for name in ("prior", "fixed_total")}
    interest = options["interest"]
    criterion = sq.ProfiledDOptimality(interest, **model) if interest else sq.DOptimality(**model)
    fit = sq.fit_quantizer(scores, weights=options["weights"], n_bins=n_bins, criterion=criterion)
    labels = fit.predict_scores(scores)
    assert (
        np.array_equal(np.bincount(labels), fit.train_report.counts) and labels.max() == n_bins - 1
    )
    assert fit.train_report.objective == pytest.approx(
        objective(scores, labels, **options), abs=1e-7
    )
    held = fit.validation_report
    assert held.retention_interval[0] <= held.retention <= fit.train_report.retention
    assert held.objective == pytest.approx(np.linalg.slogdet(held.schur_binned)[1])
    assert held.sigma == pytest.approx(np.sqrt(np.diag(np.linalg.inv(held.schur_binned))))


@pytest.mark.parametrize(
    ("scores", "weights", "n_bins", "expected"),
    [
        (Q, None, 3, "001221"),
        (Q * [2**30, 1e-150], np.full(6, 1e200), 3, "001221"),
        (Q * [1e8, 1], np.full(6, 1e-200), 3, "001221"),
        (Q.astype(">f4"), None, np.int64(3), "001221"),
        (pl.DataFrame(Q), None, 3, "001221"),
        (1e9 + np.array([0, 1, 2, 5, 6, 9]), None, 3, "000112"),
        ([-9, 2, 3, 4], None, 2, "0111"),
        ([1, 1 + 2**-52], None, 2, "01"),
        ([-1] * 8 + [3, 5], None, 3, "0000000012"),
        ([-3, -2, 2, 3, 500], [1, 1, 1, 1, 0], 2, "00111"),
        ([-1, 0, 1, 10, 11, 20, 21], [1e16] + [1] * 6, 4, "0112233"),
        ([1, 2, 3], None, 1, "000"),
    ],
)
def test_small_tables_with_known_answers(scores, weights, n_bins, expected):
    fit = sq.fit_quantizer(scores, weights=weights, n_bins=n_bins)
    assert cells(fit.predict_scores(scores)) == expected


def test_units_do_not_change_the_rule():
    labels = sq.fit_quantizer(SCORES, n_bins=5, criterion=PROFILED).predict_scores(SCORES)
    scaled, weights = SCORES * [1e8, 1e-150, 3], np.full(len(SCORES), 1e-200)
    fit = sq.fit_quantizer(scaled, weights=weights, n_bins=5, criterion=PROFILED)
    assert (fit.predict_scores(scaled) == labels).mean() > 0.995


@pytest.mark.parametrize("extra", [0 * SCORES[:, 1], SCORES[:, 1]])
def test_a_redundant_nuisance_changes_nothing(extra):
    plain = sq.fit_quantizer(SCORES, n_bins=5, criterion=PROFILED)
    fit = sq.fit_quantizer(np.column_stack([SCORES, extra]), n_bins=5, criterion=PROFILED)
    assert fit.train_report.retention == pytest.approx(plain.train_report.retention, abs=2e-3)
    assert fit.train_report.redundant == (3,) and "changes nothing" in repr(fit)


@pytest.mark.parametrize("n_rows", [3000, 70_000])
def test_threads_do_not_change_a_bit(n_rows):
    scores = np.random.default_rng(1).standard_t(4, (n_rows, 3))
    fits = [sq.fit_quantizer(scores, n_bins=5, criterion=PROFILED, n_threads=n) for n in (1, 8)]
    assert fits[0].to_json() == fits[1].to_json()


def test_bins_rise_with_the_efficient_score():
    fit = sq.fit_quantizer(SCORES, n_bins=6, criterion=PROFILED)
    efficient = SCORES @ np.linalg.inv(SCORES.T @ SCORES)[0]
    labels = fit.predict_scores(SCORES)
    assert (np.diff(np.bincount(labels, efficient) / np.bincount(labels)) > 0).all()


def test_a_validation_sample_is_reported_on_and_never_steers():
    criterion, other = sq.ProfiledDOptimality("mu"), FRAME[900:]
    alone = sq.fit_quantizer(FRAME[:900], n_bins=5, criterion=criterion)
    expected = sq.information_report(other, alone.predict_scores(other), criterion=criterion)
    turned = other[["b", "mu", "a"]]
    forms = [other.to_numpy(), turned.assign(note="x"), pl.from_pandas(turned), turned.to_records()]
    forms.append(sq.ScoreSample(turned, derivatives=turned))
    for validation in forms:
        fit = sq.fit_quantizer(FRAME[:900], n_bins=5, criterion=criterion, validation=validation)
        assert fit.quantizer.to_json() == alone.quantizer.to_json() and not fit.cross_validated
        assert fit.validation_report.sigma == pytest.approx(expected.sigma)
        assert fit.validation_report.retention_interval == pytest.approx(
            expected.retention_interval
        )


def test_a_validation_bin_that_cancels_is_reported():
    x = np.linspace(-2, 2, 400)
    validation = sq.ScoreSample([-1.5, 0, 1.5, 1.4], [3, 1, -1, 0.5])
    fit = sq.fit_quantizer(x, n_bins=3, validation=validation)
    assert "Bins [2] have no positive yield" in repr(fit)
    assert fit.validation_report.information_binned[0, 0] == pytest.approx(6.75)


def test_a_prior_allows_fewer_bins_than_columns():
    criterion = sq.ProfiledDOptimality("mu", {"a": 1e-3, "b": 1e-3})
    fit = sq.fit_quantizer(FRAME, n_bins=2, criterion=criterion)
    assert fit.validation_report.retention == pytest.approx(2 / np.pi, abs=0.03)
    assert len(fit.quantizer.to_intervals().edges) == 1


def test_weightless_signal_counts_through_its_derivative():
    x = np.random.default_rng(0).normal(size=4000) + np.repeat([0, 2], 2000)
    signal = np.repeat([False, True], 2000)
    sample = sq.ScoreSample(0.02 * np.exp(2 * x - 2), 1.0 * ~signal, derivatives=0.02 * signal)
    fit = sq.fit_quantizer(sample, n_bins=4)
    assert fit.train_report.slopes.sum() == pytest.approx(40)
    assert fit.train_report.yields[-1] < 30 and fit.train_report.slopes[-1, 0] > 8


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (SCORES - SCORES.mean(axis=0), {"n_bins": 3}, r"4 or more \(d \+ 1"),
        (SCORES, {"n_bins": 2, "criterion": PROFILED}, "4 or more.*prior"),
        (SCORES, {"n_bins": 3, "criterion": PROFILED}, r"4 or more \(d \+ 1"),
        (SCORES[:300], {"n_bins": 3}, r"4 or more \(d \+ 1"),
        ([-1] * 40 + [40], {"n_bins": 3}, "distinct rows.*n_bins=2"),
        (SCORES[:, [1, 1, 2]], {"criterion": PROFILED}, "column 0 is not identifiable"),
        (np.where(SCORES[7, 1] == SCORES, np.nan, SCORES), {}, "row 7, column 1"),
        (SCORES, {"weights": np.zeros(1500)}, "all zero"),
        (SCORES, {"weights": -np.ones(1500)}, "negative weights"),
        (SCORES[:0], {}, "no rows"),
        (SCORES, {"n_bins": 0}, "n_bins"),
        (SCORES, {"config": "soft"}, "config must be"),
        (SCORES, {"floors": 10}, "floors must be"),
        (SCORES, {"floors": sq.Floors(rows=2000)}, "even one bin"),
        (SCORES, {"validation": SCORES[:, :2]}, "validation: it has 2 columns"),
        (FRAME, {"validation": FRAME[["a", "b"]]}, "validation.*'mu'"),
        (SCORES, {"validation": SCORES[:1]}, "validation.*not identifiable"),
    ],
)
def test_refusals_name_their_cause(data, options, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.fit_quantizer(data, **{"n_bins": 5} | options)


@pytest.mark.parametrize("options", [{"seed": -1}, {"max_iter": 0}, {"temperature_end_ratio": 2}])
def test_a_soft_config_is_checked(options):
    with pytest.raises(sq.ScoreQuantError, match=next(iter(options))):
        sq.SoftVoronoiConfig(**options)


def test_results_and_settings_survive_pickle():
    config, floors = sq.SoftVoronoiConfig(seed=np.int64(3)), sq.Floors(rows=20)
    assert pickle.loads(pickle.dumps((config, floors))) == (config, floors)
    results = [
        sq.fit_quantizer(FRAME, n_bins=4, config=config, floors=floors),
        sq.scan_bins(FRAME, n_bins=[4, 5]),
        sq.fit_edges(FRAME, FRAME["mu"], n_bins=4, criterion=sq.ProfiledDOptimality(0, np.eye(3))),
    ]
    for result in results:
        copy = pickle.loads(pickle.dumps(result))
        assert repr(copy) == repr(result) and json.loads(copy.to_json())
        assert len(copy.to_frame()) and "<table>" in copy._repr_html_()


def test_a_scan_finds_the_fewest_bins_under_the_ceiling():
    scan = sq.scan_bins(SCORES, n_bins=range(2, 9), target=0.88, criterion=PROFILED)
    assert list(scan.refused) == [2, 3] and scan.n_bins.tolist() == [4, 5, 6, 7, 8]
    assert scan.fewest_bins == scan.n_bins[scan.retention >= 0.88][0] and 5 <= scan.fewest_bins <= 7
    assert (scan.retention < scan.retention_ceiling).all()
    assert scan.retention_ceiling[0] == pytest.approx(0.8825, abs=0.015)
    alone = sq.fit_quantizer(SCORES, n_bins=6, criterion=PROFILED)
    assert scan.fits[6].to_json() == alone.to_json()
    assert scan.sigma[2] == alone.validation_report.sigma


def test_a_scan_claims_no_ceiling_that_is_not_proved():
    weights = np.where(np.arange(1500) % 20, 1.0, -1.0)
    scan = sq.scan_bins(SCORES, weights=weights, n_bins=[4], target=0.99, criterion=PROFILED)
    assert (
        np.isnan(scan.retention_ceiling).all()
        and scan.fewest_bins is None
        and "more bins" in repr(scan)
    )


def test_many_bins():
    scores = np.random.default_rng(0).normal(size=(8000, 2))
    assert sq.fit_quantizer(scores[:, 0], n_bins=300).train_report.retention > 0.999
    assert sq.fit_quantizer(scores, n_bins=150).train_report.counts.min() >= 10
