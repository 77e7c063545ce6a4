"""Bad input gets our own error, with the place and the remedy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import scorequant as sq
from oracles import Q

CALLS = [
    lambda data, **more: sq.optimize_partition(data, n_bins=3, **more),
    lambda data, **more: sq.information_report(data, [0, 0, 1, 2, 2, 1], **more),
    lambda data, **more: sq.efficient_score_bound(data, interest=0, n_bins=3, **more),
    lambda data: sq.optimize_partition(Q, n_bins=3).compile_quantizer().predict_scores(data),
]


def spoilt(value):
    rows = Q.tolist()
    rows[4][1] = value
    return rows


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "data",
    [
        *(spoilt(value) for value in (np.nan, np.inf, None, "7", 1j)),
        np.ma.masked_invalid(spoilt(np.nan)),
        pd.DataFrame(spoilt(None), columns=["0", "1"]).astype("Float64"),
        pd.DataFrame(spoilt("x"), columns=["0", "1"]),
        pl.DataFrame(spoilt(None), schema=["0", "1"], orient="row"),
    ],
)
def test_a_bad_entry_is_located(call, data):
    with pytest.raises(sq.ScoreQuantError, match=r"row 4, column '?1"):
        call(data)


@pytest.mark.parametrize(
    "call",
    [CALLS[0], CALLS[2], lambda data, **more: sq.interval_partition(data[:, 0], n_bins=2, **more)],
)
def test_bad_weights(call):
    for weights, message in [
        ([1, 1, -1, 1, 1, 1], "row 2.*fit_quantizer"),
        ([1, 1, 1, np.nan, 1, 1], "weights.*row 3"),
        ([1] * 5, "5 entries for 6 rows"),
        ([0] * 6, "all zero"),
    ]:
        with pytest.raises(sq.ScoreQuantError, match=message):
            call(Q, weights=weights)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_bins": 0}, "n_bins"),
        ({"n_bins": 2.5}, "n_bins"),
        ({"n_bins": 10**30}, "n_bins"),
        ({"n_bins": 7}, "6 distinct rows"),
        ({"n_threads": 0}, "n_threads"),
        ({"data": np.zeros((0, 2))}, "no rows"),
        ({"data": np.zeros((6, 0))}, "columns"),
        ({"data": np.zeros((2, 2, 2))}, "shape"),
        ({"data": [[1, 2], [3]]}, "ragged"),
        ({"data": pd.DataFrame(Q, columns=["a", "a"])}, "two columns named 'a'"),
        ({"data": pl.DataFrame(Q).lazy()}, "collect"),
        ({"data": sq.ScoreSample(Q, derivatives=Q)}, "fit_quantizer"),
        ({"data": np.c_[Q, Q[:, 0]]}, "column 2 is not identifiable"),
        ({"criterion": "D"}, "criterion"),
        ({"criterion": sq.DOptimality(mc_uncertainty=True)}, "fit_quantizer"),
        ({"criterion": sq.ProfiledDOptimality((0, 1))}, "use DOptimality"),
        ({"criterion": sq.ProfiledDOptimality(2)}, "interest"),
        ({"criterion": sq.ProfiledDOptimality("mu")}, "no column names"),
        ({"criterion": sq.DOptimality(prior=np.eye(3))}, "2 by 2"),
        ({"criterion": sq.DOptimality(prior=[[1, 2], [2, 1]])}, "semidefinite"),
        ({"criterion": sq.DOptimality(prior=[[1, 0], [0.5, 1]])}, "symmetric"),
        ({"criterion": sq.DOptimality(prior={0: 0})}, "sigma"),
        ({"initial_labels": [0, 1, 2, 3, 0, 0]}, "initial_labels has 3 at row 3"),
        ({"initial_labels": [0, 1, 0.5, 2, 0, 0]}, "row 2"),
        ({"config": {}}, "DExchangeConfig"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.optimize_partition(**{"data": Q, "n_bins": 3, **arguments})


def test_an_interest_column_among_the_nuisances_is_named():
    frame = pd.DataFrame({"mu": Q @ [0.3, 0.7], "a": Q[:, 0], "b": Q[:, 1]})
    with pytest.raises(sq.ScoreQuantError, match="column 'mu' is not identifiable"):
        sq.optimize_partition(frame, n_bins=4, criterion=sq.ProfiledDOptimality("mu"))
    constrained = sq.ProfiledDOptimality("mu", prior={"a": 1})
    assert sq.optimize_partition(frame, n_bins=4, criterion=constrained).retention > 0.99


def test_a_bound_covers_only_its_own_problem():
    def fit(data=Q, n_bins=3, weights=None, **options):
        criterion = sq.ProfiledDOptimality(**{"interest": 0, **options})
        return sq.optimize_partition(data, n_bins=n_bins, weights=weights, criterion=criterion)

    bound = sq.efficient_score_bound(Q, interest=0, n_bins=4)
    assert bound.gap_to(fit(Q[::-1])) == pytest.approx(bound.gap_to(fit()))
    for other in (fit(-Q), fit(n_bins=5), fit(weights=[2] * 6), fit(interest=1), fit(prior={1: 1})):
        with pytest.raises(sq.ScoreQuantError, match="does not cover"):
            bound.gap_to(other)
