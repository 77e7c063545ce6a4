"""Small tables with known answers, each standing for a kind of fault."""

import itertools
import json
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import scorequant as sq
from oracles import Q, text

PROFILED = sq.ProfiledDOptimality(0)
RNG = np.random.default_rng(5)
GAUSSIAN = RNG.normal(size=(500, 3))


def misaligned():
    records = np.zeros(6, [("flag", "u1"), ("scores", "f8", 2)])
    records["scores"] = Q
    return records["scores"]


@pytest.mark.parametrize(
    "data",
    [
        Q.astype(np.float32),
        Q.astype(np.float16),
        Q.astype(int),
        Q.astype(">f8"),
        Q.astype(">f4"),
        np.asfortranarray(Q),
        Q.repeat(2, axis=0)[::2],
        Q[::-1].copy()[::-1],
        np.broadcast_to(Q, Q.shape),
        misaligned(),
        np.ma.array(Q),
        np.rec.fromarrays(Q.T, names="a,b"),
        Q.tolist(),
        pd.DataFrame(Q),
        pd.DataFrame(Q, columns=["a", "b"]).astype({"a": "Int64"}),
        pl.DataFrame(Q),
        sq.ScoreSample(Q, names=["a", "b"]),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_container_gives_the_same_answer(data):
    fit = sq.optimize_partition(
        data, n_bins=np.int64(3), config=sq.DExchangeConfig(seed=np.int8(1))
    )
    assert text(fit.labels) == "001221"
    assert np.exp(fit.objective) == pytest.approx(1587 / 4)
    assert text(fit.compile_quantizer().predict_scores(data)) == "001221"
    assert sq.information_report(data, fit.labels).objective == fit.objective


@pytest.mark.parametrize("unit", [1, 2.0**30, 1e8, 1e-150, 1e200])
@pytest.mark.parametrize("weight", [1, 1e200, 1e-200])
def test_units_do_not_matter(unit, weight):
    for criterion, labels in [(None, "001221"), (PROFILED, "001222")]:
        plain = sq.optimize_partition(Q, n_bins=3, criterion=criterion)
        fit = sq.optimize_partition(
            Q * [1, unit], weights=[weight] * 6, n_bins=3, criterion=criterion
        )
        assert text(fit.labels) == labels
        assert fit.retention == pytest.approx(plain.retention, rel=1e-12)
    assert fit.objective == pytest.approx(np.log(270 / 13 * weight))
    assert fit.sigma == pytest.approx((270 / 13 * weight) ** -0.5)


def ill_conditioned():
    near = GAUSSIAN.copy()
    near[:, 2] = near[:, 1] + 3e-5 * near[:, 2]
    far = GAUSSIAN.copy()
    far[7] = 1e7
    heavy = np.ones(500)
    heavy[[3, 9]] = 1e13, 1
    return [(near, None), (far, None), (GAUSSIAN, heavy), (GAUSSIAN, heavy + heavy[::-1])]


@pytest.mark.parametrize(("scores", "weights"), ill_conditioned())
@pytest.mark.parametrize("criterion", [None, PROFILED, sq.ProfiledDOptimality((1, 2))])
def test_no_direction_is_dropped(scores, weights, criterion):
    options = {"weights": weights, "criterion": criterion}
    fit = sq.optimize_partition(scores, n_bins=6, **options)
    exact = sq.certify_geometry(scores, fit.labels, **options)
    assert fit.report.redundant == ()
    assert fit.retention == pytest.approx(exact.retention, rel=1e-7)
    assert fit.exchange_stable and exact.exchange_stable
    if criterion is None:
        assert np.array_equal(fit.compile_quantizer().predict_scores(scores), fit.labels)


@pytest.mark.parametrize("extra", [np.zeros(6), Q[:, 1], -0.1 * Q[:, 1]])
def test_a_redundant_nuisance_changes_nothing_and_is_named(extra):
    fit = sq.optimize_partition(np.c_[Q, extra], n_bins=3, criterion=PROFILED)
    assert text(fit.labels) == "001222"
    assert np.exp(fit.objective) == pytest.approx(270 / 13)
    assert fit.report.redundant == (2,)
    assert "column 2" in repr(fit)


def test_a_constant_nuisance_is_a_free_normalisation():
    scores = GAUSSIAN[:, :1] + 1
    fit = sq.optimize_partition(np.c_[scores, np.full(500, 3)], n_bins=4, criterion=PROFILED)
    conditioned = sq.optimize_partition(
        scores, n_bins=4, criterion=sq.DOptimality(fixed_total=True)
    )
    assert fit.report.redundant == () and fit.report.nuisances_resolved
    assert fit.objective == pytest.approx(conditioned.objective)


def test_a_nuisance_that_is_constant_up_to_rounding_is_the_fixed_total():
    x, weights = GAUSSIAN[:, 0], np.linspace(0.1, 1, 500)
    labels = np.digitize(x, [-1, 0, 1])
    alone = sq.information_report(
        x, labels, weights=weights, criterion=sq.DOptimality(fixed_total=True)
    )
    scores = np.c_[x, 0.03 * x / x]
    for derivatives in (None, weights[:, None] * scores):
        sample = sq.ScoreSample(scores, weights, derivatives=derivatives)
        criterion = sq.ProfiledDOptimality(0, fixed_total=True)
        report = sq.information_report(sample, labels, criterion=criterion)
        assert report.sigma == pytest.approx(alone.sigma)
        assert report.redundant == (1,)


def test_a_huge_fraction_becomes_json():
    certificate = sq.certify_geometry([Fraction(1, 3**5000), 1], [0, 1])
    assert len(json.loads(certificate.to_json())["value"]) > 9_000


def test_too_few_bins_depends_on_centring_and_the_prior():
    centred = GAUSSIAN - GAUSSIAN.mean(axis=0)
    for scores in (centred, centred.astype(np.float32)):
        with pytest.raises(sq.ScoreQuantError, match=r"must be 4 or more \(d \+ 1.*prior"):
            sq.optimize_partition(scores, n_bins=3)
    with pytest.raises(sq.ScoreQuantError, match="must be 4 or more"):
        sq.optimize_partition(centred, n_bins=3, criterion=PROFILED)
    assert sq.optimize_partition(GAUSSIAN + 1, n_bins=3).retention > 0.3
    constrained = sq.ProfiledDOptimality(0, prior={1: 0.01, 2: 0.01})
    assert sq.optimize_partition(centred, n_bins=2, criterion=constrained).retention > 0.5


@pytest.mark.parametrize("unit", [1, 0.1])
def test_cells_may_be_blind_to_a_nuisance(unit):
    grid = np.array(list(itertools.product([-2, 0, 2], [-1, 1]))) * [1, unit]
    fit = sq.optimize_partition(grid, n_bins=3, criterion=PROFILED)
    assert text(fit.labels) == "001122"
    assert np.exp(fit.objective) == pytest.approx(16)
    assert fit.sigma == pytest.approx([0.25])


@pytest.mark.parametrize("call", [sq.optimize_partition, sq.interval_partition])
def test_one_column(call):
    def information(values, labels, weights=None):
        return np.exp(sq.information_report(values, labels, weights=weights).objective)

    assert text(call(1e9 + np.array([0, 1, 2, 5, 6, 9]), n_bins=3).labels) == "000112"
    assert text(call([-9, 2, 3, 4], n_bins=2).labels) == "0111"
    assert text(call([1, 1 + 2**-52], n_bins=2).labels) == "01"
    repeated = [-1] * 8 + [3, 5]
    labels = call(repeated, n_bins=3).labels
    assert (text(labels), information(repeated, labels)) == ("0000000012", pytest.approx(42))
    values, weights = [-3, -2, 2, 3, 500], [1, 1, 1, 1, 0]
    labels = call(values, weights=weights, n_bins=2).labels
    assert (text(labels), information(values, labels, weights)) == ("00111", pytest.approx(25))
    assert (
        text(call([-3, 2, 3, 1e308, -1e308], weights=[1, 1, 1, 0, 0], n_bins=2).labels) == "01110"
    )
    with pytest.raises(sq.ScoreQuantError, match="only 2 distinct rows"):
        call([-1] * 40 + [40], n_bins=3)


def test_a_weightless_copy_shares_its_twin_s_cell():
    scores, weights = np.r_[GAUSSIAN, GAUSSIAN], np.r_[np.zeros(500), np.ones(500)]
    labels = sq.optimize_partition(scores, weights=weights, n_bins=5, criterion=PROFILED).labels
    assert np.array_equal(labels[:500], labels[500:])


def test_an_empty_cell_is_reported():
    report = sq.information_report([-1, 1], [0, 2])
    assert report.information_binned == pytest.approx(np.array([[2]]))
    assert report.empty_bins == (1,)
    assert not np.isnan(report.retention_interval).any()


def test_labels_that_separate_nothing_keep_nothing():
    report = sq.information_report(GAUSSIAN, np.arange(500) % 2, criterion=PROFILED)
    assert (report.retention, report.sigma[0]) == (0, np.inf)


def test_prediction_matches_names_and_follows_rays():
    frame = pd.DataFrame(GAUSSIAN, columns=["a", "b", "c"])
    fit = sq.optimize_partition(frame, n_bins=6)
    rule = fit.compile_quantizer()
    assert np.array_equal(rule.predict_scores(frame[["c", "a", "b"]].assign(note="x")), fit.labels)
    far = (GAUSSIAN @ fit.geometry.metric @ fit.cell_score_means.T).argmax(axis=1)
    for distance in (1e18, 1e307):
        assert np.array_equal(rule.predict_scores(GAUSSIAN * distance), far)


def test_a_sample_keeps_exact_numbers_for_the_certificates():
    sample = sq.ScoreSample([Fraction(1, 3), 1], [Fraction(1, 7), 1])
    assert sq.certify_geometry(sample, [0, 1]).value == Fraction(64, 63)


def test_everything_survives_pickle():
    fit = sq.optimize_partition(Q, n_bins=3)
    bound = sq.efficient_score_bound(Q, interest=0, n_bins=3)
    profiled = sq.optimize_partition(Q, n_bins=3, criterion=PROFILED)
    things = [
        fit,
        fit.compile_quantizer(),
        bound,
        profiled,
        sq.interval_partition([1, 2], n_bins=2),
    ]
    for thing in things:
        assert pickle.loads(pickle.dumps(thing)).to_json() == thing.to_json()
    for setting in (fit.config, sq.ProfiledDOptimality("a", prior=np.eye(2))):
        assert pickle.loads(pickle.dumps(setting)) == setting
    assert pickle.loads(pickle.dumps(sq.ScoreQuantError("why"))).args == ("why",)
    assert pickle.loads(pickle.dumps(bound)).gap_to(profiled) == bound.gap_to(profiled)
