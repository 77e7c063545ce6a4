"""Formulas read the data as they are declared, whichever library holds them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import scorequant as sq

heckman = sq.selection.Heckman.from_formula
logistic = sq.selection.LogisticSelection.from_formula
LEVELS = ["low", "mid", "high"]
RNG = np.random.default_rng(0)
E, K, U, V = RNG.normal(size=(4, 200))
GROUP = RNG.choice(LEVELS, 200)
WORKS = 0.3 + 0.5 * E - K + 0.6 * U + 0.8 * V > 0
WAGE = np.where(WORKS, 3 + 0.5 * E + (GROUP == "mid") + U, np.nan)
DATA = pd.DataFrame({"wage": WAGE, "works": WORKS, "e": E, "k": K.round(1), "g": GROUP})
ORDERED = DATA.astype({"g": pd.CategoricalDtype(LEVELS)})
POLARS = pl.DataFrame(DATA.to_dict("list"))


def same(model, other):
    return model.names == other.names and model.loglik(other.start) == pytest.approx(
        other.loglik(other.start), abs=1e-9
    )


@pytest.mark.parametrize(
    ("frame", "plain"),
    [
        (DATA.convert_dtypes(), DATA),
        (DATA.convert_dtypes(dtype_backend="pyarrow"), DATA),
        (DATA.astype(object), DATA),
        (DATA.to_dict("list"), DATA),
        (POLARS.cast({"k": pl.Decimal(10, 1), "g": pl.Categorical}), DATA),
        (POLARS.cast({"k": pl.Decimal(10, 1)}).to_pandas(), DATA),
        (POLARS.cast({"k": pl.Decimal(10, 1)}).to_arrow(), DATA),
        (POLARS.cast({"g": pl.Enum(LEVELS)}), ORDERED),
        (pa.Table.from_pandas(ORDERED), ORDERED),
        (pa.Table.from_pandas(ORDERED).to_pandas(types_mapper=pd.ArrowDtype), ORDERED),
    ],
)
def test_dtypes(frame, plain):
    formulas = "wage ~ e + g", "works ~ e + k"
    assert same(heckman(*formulas, frame), heckman(*formulas, plain))


def test_a_level_seen_only_among_the_unselected():
    data = DATA.assign(job=np.where(WORKS, GROUP, "none"))
    model = heckman("wage ~ job", "works ~ k", data.astype({"job": "category"}))
    assert same(model, heckman("wage ~ job", "works ~ k", data))
    assert np.isnan(model.predict(model.start).mean).tolist() == (~WORKS).tolist()


def test_a_stateful_transform_of_the_outcome_uses_the_observed_rows():
    centred = DATA.assign(wage=WAGE - np.nanmean(WAGE))
    assert same(logistic("center(wage) ~ e", "~ k", DATA), logistic("wage ~ e", "~ k", centred))


NULL = DATA.assign(k=DATA.k.mask(DATA.index == 7)).rename(columns={"e": "a b"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: heckman("wage ~ 1", "works ~ I(k > 0)", NULL), "row 7, column 'k'"),
        (lambda: heckman("wage ~ 1", "works ~ `a b` + poly(k, 2)", NULL), "row 7, column 'k'"),
        (lambda: logistic("wage ~ center(`a b`):Q('k')", "~ 1", NULL), "row 7, column 'k'"),
        (
            lambda: logistic("np.log(wage - 3) ~ e", "~ k", DATA),
            r"log\(wage - 3\) .* is nan at row",
        ),
        (lambda: heckman("np.log(wage - 3) ~ e", "~ k", DATA), "the data have no null"),
        (lambda: heckman("wage ~ e", "~ np.log(k)", DATA), "the data have no null"),
        (lambda: heckman("wage ~ e +", "~ k", DATA), "outcome cannot be evaluated"),
        (lambda: heckman("I(wage > 3) ~ e", "~ k", DATA), "family='bernoulli'"),
        (lambda: logistic("I(wage > 3) ~ e", "~ k", DATA), "family='bernoulli'"),
        (lambda: logistic("wage ~ e", "~ k", DATA, weights=DATA.e[::-1] ** 2), "another order"),
        (lambda: heckman("wage ~ e", "~ k", DATA, clusters=NULL.k), "null at row 7"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        call()


def test_predictions_for_new_rows_use_the_fitted_transforms():
    model = pickle.loads(pickle.dumps(heckman("wage ~ scale(e) + C(g)", "works ~ k", DATA)))
    whole = model.predict(model.start)
    new = model.predict(model.start, POLARS[:4].with_columns(g=pl.Series([*GROUP[:2], "?", None])))
    assert new.mean == pytest.approx([*whole.mean[:2], np.nan, np.nan], nan_ok=True)
    assert new.probability == pytest.approx(whole.probability[:4])


def trial(labels):
    y = np.random.default_rng(1).normal(size=(150, 3)).cumsum(axis=1)
    stays = np.logical_and.accumulate(np.sin(np.arange(450)).reshape(150, 3) < [2, 0.9, 0.8], 1)
    who, when = np.nonzero(stays)
    long = {"id": who, "visit": np.array(labels)[when], "arm": who % 2, "y": y[stays]}
    return pd.DataFrame(long).sample(frac=1, random_state=0), np.where(stays, y, np.nan)


def dropout(data, **options):
    return sq.selection.Dropout.from_formula(
        "y ~ arm", data, subject="id", visit="visit", **options
    )


def test_text_visits_need_a_declared_order():
    weeks = ["base", "week4", "week12"]
    data = trial(weeks)[0]
    polars = pl.DataFrame(data.to_dict("list"))
    arrow = data.convert_dtypes(dtype_backend="pyarrow")
    for text in (data, arrow, data.astype({"visit": "category"}), polars):
        with pytest.raises(sq.ScoreQuantError, match="no order in time"):
            dropout(text, gaps="truncate")
    declared = data.astype({"visit": pd.CategoricalDtype(weeks)})
    for frame in (declared, pa.Table.from_pandas(declared), polars.cast({"visit": pl.Enum(weeks)})):
        assert dropout(frame).visits == tuple(weeks)


def test_the_hazard_by_default_by_formula_and_by_array():
    data, y = trial([0, 4, 12])
    x = np.column_stack([np.ones(150), np.arange(150) % 2])
    default = dropout(data)
    assert default.names[-5:] == ("mis:v4", "mis:v12", "mis:arm", "g_prev", "psi")
    at_random = {"fixed": {"psi": 0}}
    spelt_out = dropout(data, dropout="~ C(visit) + arm").fit(**at_random)
    assert spelt_out.loglik == pytest.approx(default.fit(**at_random).loglik)
    for formula, z in (
        ("~ 1", 1),
        ("~ arm", x),
        ("~ visit", np.tile([[1, 4], [1, 12]], (150, 1, 1))),
    ):
        model = dropout(data, dropout=formula)
        p = model.start + 0.01
        assert model.loglik(p) == pytest.approx(sq.selection.Dropout(y, x, z).loglik(p))
    weighted = dropout(data.assign(w=data.arm + 1), weights="w")
    p = default.start
    assert weighted.loglik(p) == pytest.approx(
        sq.selection.Dropout(y, x, weights=x.sum(1)).loglik(p)
    )
