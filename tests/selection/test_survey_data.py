"""Survey tables as people hold them: labelled rows, text answers and population weights."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import scorequant as sq

ANSWERS = pd.DataFrame({"answer": ["yes", "no", None], "count": [300, 100, 200]})


def answers():
    return sq.selection.LogisticSelection.from_formula(
        "I(answer == 'yes') ~ 1", "~ 1", ANSWERS, family="bernoulli", weights="count"
    )


def test_a_comparison_keeps_a_null_answer_missing():
    at_random = answers().profile(grid=[0])
    assert expit(at_random.nuisance[0]) == pytest.approx([300 / 400, 200 / 600])


def test_sensitivity_on_a_ridge_spans_what_the_data_allow():
    estimates = answers().sensitivity().estimates["out:Intercept"]
    extremes = logit([300 / 600, 500 / 600])  # every missing answer is no, or yes
    assert [estimates.min(), estimates.max()] == pytest.approx(extremes, abs=0.03)


@pytest.mark.parametrize("model", ["Heckman", "LogisticSelection", "Dropout"])
def test_frames_in_different_orders_are_refused(model):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["x", "a", "b"])
    frame.loc[:9, "b"] = np.nan
    x = frame[["x"]].sort_values("x")
    arguments = (frame[["a", "b"]], x) if model == "Dropout" else (frame.b, x, frame[["x"]])
    with pytest.raises(sq.ScoreQuantError, match="x has the index of y in another order"):
        getattr(sq.selection, model)(*arguments)


def test_rounding_under_large_weights_is_not_blamed_on_the_quadrature():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(200), rng.normal(size=200)])
    y = x[:, 1] + rng.normal(size=200)
    y[rng.logistic(size=200) < y - 1] = np.nan
    plain, heavy = (
        sq.selection.LogisticSelection(y, x, x[:, :1], weights=np.full(200, weight))
        for weight in (1.0, 1e8)
    )
    result = heavy.profile(grid=21)
    assert result.estimate == pytest.approx(plain.fit()["psi"], abs=1e-5)
    assert not result.fit.problems


def test_the_default_grid_resolves_an_interval_next_to_a_correlation_of_one():
    a, b, error = np.random.default_rng(0).normal(size=(3, 60))
    z = np.column_stack([np.ones(60), a, b])
    y = np.where(a + b + error > 0, a + error, np.nan)
    result = sq.selection.Heckman(y, z[:, :2], z).profile(grid=11)
    assert result.estimate == 1
    assert (result.profile >= result.threshold).sum() >= 6
