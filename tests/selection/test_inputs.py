"""Data as users hold it, and what is refused."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import scorequant as sq

Heckman, Logistic, Dropout = (
    sq.selection.Heckman,
    sq.selection.LogisticSelection,
    sq.selection.Dropout,
)
RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 150))
SEEN = B + RNG.normal(size=150) > -0.5
Y = np.where(SEEN, A + RNG.normal(size=150), np.nan)
X, Z = np.column_stack([A**0, A]), np.column_stack([A**0, B])
FRAME = pd.DataFrame({"y": Y, "a": A, "b": B, "s": SEEN}, index=np.arange(150) // 2)
WIDE = np.column_stack([B, Y])


@pytest.fixture(scope="module")
def clean():
    return Heckman(Y, X, Z).fit()


@pytest.mark.parametrize(
    "y",
    [
        np.ma.masked_array(np.nan_to_num(Y), ~SEEN),
        [value if seen else None for value, seen in zip(Y, SEEN, strict=True)],
        pd.Series(Y).astype("Float64"),
        pl.Series(Y).fill_nan(None),
        FRAME[["y"]],
        Y.astype(">f8"),
    ],
)
def test_every_way_to_mark_a_missing_outcome(clean, y):
    assert Heckman(y, X, Z).fit().loglik == clean.loglik


def test_regressors_of_unobserved_outcomes_are_not_read(clean):
    assert Heckman(Y, np.where(SEEN[:, None], X, np.nan), Z).fit().loglik == clean.loglik


@pytest.mark.parametrize("frame", [FRAME, FRAME.fillna(0), pl.DataFrame(FRAME.to_dict("list"))])
def test_formulas(clean, frame):
    fit = Heckman.from_formula("y ~ a", "s ~ b", frame).fit()
    assert fit.names == ("sel:Intercept", "sel:b", "out:Intercept", "out:a", "sigma", "rho")
    assert fit.parameters == pytest.approx(clean.parameters)


def test_a_formula_without_an_indicator_and_with_categories():
    frame = FRAME.assign(group=np.where(A > 0, "high", "low"))
    fit = Heckman.from_formula("y ~ group", "~ b", frame).fit()
    assert fit["out:group[T.low]"] == pytest.approx(
        Heckman(Y, np.c_[A**0, A <= 0], Z).fit()["out:x1"]
    )


def test_gaps_are_dropped_or_truncated_on_request():
    y = np.column_stack([WIDE, np.where(SEEN, RNG.normal(size=150), np.nan)])
    gapped, row = y.copy(), SEEN.argmin()
    gapped[row, 2] = 1.0
    assert Dropout(gapped, gaps="truncate").fit().loglik == Dropout(y).fit().loglik
    dropped = Dropout(gapped, gaps="drop").fit()
    assert dropped.loglik == Dropout(np.delete(y, row, axis=0)).fit().loglik
    assert "1, dropped" in repr(dropped)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Heckman(A, X, Z), "no missing value"),
        (lambda: Heckman(A * np.nan, X, Z), "no observed value"),
        (lambda: Heckman(np.nan_to_num(Y, nan=np.inf), X, Z), "y has inf at row"),
        (lambda: Heckman(Y, X[SEEN], Z), "observed or not"),
        (lambda: Heckman(Y, X, FRAME[["b", "y"]]), "z has NaN or a null at row .*'y'"),
        (lambda: Heckman(Y, np.c_[X, 2 * A - 1], Z), "column 'x2' of x is zero or a combination"),
        (lambda: Heckman(Y, np.c_[X, Y], Z), "predicts the observed y exactly"),
        (lambda: Heckman(Y, X, Z).profile("psi"), "sigma, rho"),
        (lambda: Heckman(Y, X, Z).fit(start={"rho": 1}), "inside its range"),
        (lambda: Heckman.from_formula("y ~ c", "s ~ b", FRAME), "outcome cannot be evaluated"),
        (lambda: Heckman.from_formula("y ~ a", "a ~ b", FRAME), "left side of selection"),
        (lambda: Heckman.from_formula("y ~ a", "I(a > -9) ~ b", FRAME), "selected but has no"),
        (lambda: Heckman.from_formula("y ~ a", "s ~ y", FRAME), "z has NaN or a null at row"),
        (lambda: Logistic(Y, X, Z, family="gamma"), "family is 'gamma'"),
        (lambda: Logistic(Y, X, Z, family="poisson"), "needs a count"),
        (lambda: Logistic(np.abs(np.round(Y)), X, Z, family="bernoulli"), "needs 0 or 1"),
        (lambda: Logistic(Y, X, Z, weights=A), "weights is negative at row"),
        (lambda: Logistic.from_formula("y ~ a", "s ~ b", FRAME), "takes no left side"),
        (lambda: Dropout(Y, X), "one for each visit"),
        (lambda: Dropout(WIDE[:, ::-1], X), "misses a visit and returns"),
        (lambda: Dropout(np.c_[A, B], X), "no dropout"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        call()


@pytest.mark.parametrize("model", [Heckman(Y, X, Z), Logistic(Y, X, Z), Dropout(WIDE, X)])
def test_models_and_results_pickle_and_show(model):
    table = pickle.loads(pickle.dumps(model)).sensitivity(grid=3)
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
    assert json.loads(table.to_json())["grid"] == table.grid.tolist()
    assert model.title in repr(table.profile.fit)
