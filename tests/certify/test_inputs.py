"""Data as users hold it, bad input, and what results can do."""

import json
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import scorequant as sq
from certify.oracle import Problem, Q, text

LABELS = [0, 0, 1, 2, 2, 1]


def misaligned():
    records = np.zeros(6, [("pad", "u1"), ("scores", "f8", 2)])
    records["scores"] = Q
    return records["scores"]


def read_only():
    scores = Q.astype(float)
    scores.flags.writeable = False
    return scores


FORMS = {
    "float32": Q.astype(np.float32),
    "float16": Q.astype(np.float16),
    "long double": Q.astype(np.longdouble),
    "int8": Q.astype(np.int8),
    "big-endian": Q.astype(">f8"),
    "Fortran": np.asfortranarray(Q, float),
    "strided": np.repeat(Q.astype(float), 2, axis=0)[::2],
    "read-only": read_only(),
    "misaligned": misaligned(),
    "unmasked": np.ma.masked_array(Q),
    "list": Q.tolist(),
    "list of arrays": list(Q),
    "fractions": Q * Fraction(1),
    "decimals": [[Decimal(x) for x in row] for row in Q.tolist()],
    "records": np.rec.fromarrays(Q.T, names="a,b"),
    "pandas": pd.DataFrame(Q, columns=["a", "b"]),
    "nullable pandas": pd.DataFrame(Q).astype("Int64"),
    "pandas of fractions": pd.DataFrame(Q * Fraction(1)),
    "polars": pl.DataFrame(Q),
    "sample": sq.ScoreSample(Q, np.ones(6)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_certificates(form):
    best = sq.certify_partition(FORMS[form], n_bins=np.int64(3))
    assert (text(best.labels), best.value) == ("001221", Fraction(1587, 4))
    assert sq.certify_geometry(FORMS[form], pd.Series(LABELS)).value == best.value


@pytest.mark.parametrize(
    "hold",
    [list, np.array, pd.Series, lambda x: pd.DataFrame({"x": x}), lambda x: [[v] for v in x]],
)
@pytest.mark.parametrize(
    "values",
    [
        [2**53, 2**53 + 1, 2**53 + 3],
        [2**63 + 1, 2**63 + 2, 2**63 + 4],
        [Fraction(1, 3), Fraction(1, 7), 10**400],
        [Decimal("0.1"), Decimal("0.2"), Decimal("0.7")],
        [0.1, 5e-324, 1.7e308],
    ],
)
def test_nothing_is_rounded(values, hold):
    exact = list(map(Fraction, values))
    as_scores = sq.certify_geometry(hold(values), [0, 1, 2])
    assert as_scores.value == sum(x * x for x in exact)
    as_weights = sq.certify_geometry([1, 2, 3], [0, 1, 2], weights=hold(values))
    assert as_weights.cell_weights.tolist() == exact


def test_a_float_in_a_list_does_not_round_its_neighbours():
    scores = [2**60 + 1, 0.5, np.int64(2**60 + 3)]
    means = sq.certify_geometry(scores, [0, 1, 2]).cell_score_means
    assert means.ravel().tolist() == [2**60 + 1, Fraction(1, 2), 2**60 + 3]


def test_columns_and_priors_go_by_name():
    frame = pd.DataFrame({"rate": Q[:, 1], "mu": Q[:, 0]})
    expected = Problem(Q.tolist(), [1] * 6, 2, (0,), [[0, 0], [0, Fraction(9, 49)]])
    matrix = pd.DataFrame({"mu": [0, 0], "rate": [0, Fraction(9, 49)]})
    for prior in ({"rate": Fraction(7, 3)}, {0: Fraction(7, 3), "mu": np.inf}, matrix):
        criterion = sq.ProfiledDOptimality("mu", prior=prior)
        best = sq.certify_partition(frame, n_bins=2, criterion=criterion)
        assert (best.value, tuple(best.labels)) == expected.ranking()[0]
        metric = sq.certify_geometry(frame, best).metric
        assert (metric[::-1, ::-1] == expected.metrics(best.labels)[1]).all()


def test_a_prior_that_rounding_left_indefinite_or_asymmetric_is_taken_as_it_is():
    prior = np.outer([0.1, 0.7], [0.1, 0.7]) + np.array([[0, 1e-15], [0, 0]])
    exact = np.frompyfunc(Fraction, 1, 1)(prior)
    expected = Problem(Q.tolist(), [1] * 6, 3, None, ((exact + exact.T) / 2).tolist())
    best = sq.certify_partition(Q, n_bins=3, criterion=sq.DOptimality(prior=prior))
    assert (best.value, tuple(best.labels)) == expected.ranking()[0]


def with_entry(entry):
    scores = Q.tolist()
    scores[4][1] = entry
    return scores


CALLS = {
    "partition": lambda data, **options: sq.certify_partition(data, n_bins=3, **options),
    "geometry": lambda data, **options: sq.certify_geometry(data, LABELS, **options),
}
SPANNED = sq.ScoreSample(np.column_stack([Q, Q.sum(axis=1)]), names=["a", "b", "mu"])
NOISE = np.random.default_rng(0).normal(size=(6, 3))


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        *[(with_entry(x), {}, "row 4, column 1") for x in (np.nan, np.inf, None, "x", 1j)],
        (np.ma.masked_equal(Q, 3), {}, "masked entry at row 2, column 1"),
        (pl.DataFrame({"a": [1, None, 3, 4, 5, 6]}), {}, "row 1, column 'a'"),
        (pd.DataFrame({"a": [Fraction(1), 2, "x", 4, 5, 6]}), {}, "row 2, column 'a'"),
        ([[1, 2], [3]], {}, "ragged"),
        ([], {}, "no rows"),
        (None, {}, "shape"),
        (Q, {"weights": [1, 1, -1, 1, 1, 1]}, "row 2.*fit_quantizer"),
        (Q, {"weights": [1, 1, 1, Fraction(-1, 10**400), 1, 1]}, "row 3.*fit_quantizer"),
        (Q, {"weights": [0] * 6}, "all zero"),
        (Q, {"weights": [1] * 5}, "5 entries for 6 rows"),
        (Q, {"weights": np.ones((6, 2))}, "one column"),
        (sq.ScoreSample(Q, [1] * 6), {"weights": [1] * 6}, "twice"),
        (sq.ScoreSample(Q, derivatives=Q), {}, "fit_quantizer"),
        (Q, {"criterion": sq.DOptimality(mc_uncertainty=True)}, "fit_quantizer"),
        (SPANNED, {"criterion": sq.ProfiledDOptimality("mu")}, "'mu' is not identifiable"),
        (Q * [1, 0], {}, "column 1 is not identifiable"),
        (NOISE - NOISE.mean(axis=0), {}, "centred.*4 or more, or a prior"),
        (NOISE, {"criterion": sq.DOptimality(fixed_total=True)}, "4 or more, or a prior"),
        (np.ones((6, 65)), {}, "limit of 64"),
        ([2**70000, 1, 2, 3, 4, 5], {}, "bits"),
        (Q, {"n_threads": 0}, "n_threads"),
    ],
)
def test_bad_input_is_refused_by_name(call, data, options, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        CALLS[call](data, **options)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([-1] * 40 + [40], {"n_bins": 3}, "only 2 distinct rows"),
        (Q, {"n_bins": 2}, "3 or more, or a prior"),
        (Q, {"n_bins": 257}, "n_bins"),
        (Q, {"n_bins": 3, "runners_up": -1}, "runners_up"),
        *[(Q, {"n_bins": 3, "time_limit": x}, "time_limit") for x in (-1, np.nan, "1", True)],
        (np.arange(100_001), {"n_bins": 3}, "limit of 100000"),
    ],
)
def test_impossible_searches_are_refused(data, options, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.certify_partition(data, **options)


@pytest.mark.parametrize("labels", [LABELS[1:], [-1, *LABELS[1:]], [0.5, *LABELS[1:]], [10**9] * 6])
def test_bad_labels_are_refused(labels):
    with pytest.raises(sq.ScoreQuantError, match="labels"):
        sq.certify_geometry(Q, labels)


@pytest.mark.parametrize("unit", [1, Fraction(1, 3), 10**400])
def test_results_print_export_and_pickle(unit):
    scores = Q.astype(object) * unit
    best = sq.certify_partition(scores, n_bins=3, runners_up=2)
    geometry = sq.certify_geometry(scores, [0, 1, 2, 0, 1, 2])
    for result in (best, geometry):
        copy = pickle.loads(pickle.dumps(result))
        assert (repr(copy), copy._repr_html_()) == (repr(result), result._repr_html_())
        assert Fraction(json.loads(copy.to_json())["value"]) == result.value
        assert result.to_frame("polars")["rows"].sum() == 6
    assert any(geometry.margins)
    assert geometry.margins == list(map(Fraction, json.loads(copy.to_json())["margins"]))


def test_a_certificate_does_not_change_with_its_inputs():
    scores, labels = Q.astype(float), np.array([0, 1, 2, 0, 1, 2])
    geometry, expected = (sq.certify_geometry(scores, labels) for _ in range(2))
    margins = list(expected.margins)
    assert (scores == Q).all()
    scores[:], labels[:] = 0, 0
    assert geometry.margins == margins
    assert text(geometry.labels) == "012012"
