"""Arguments, errors and results."""

import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds

import scorequant as sq


def bowl(p):
    return -0.5 * (p[0] - 1) ** 2 - 0.5 * (p[1] - p[0]) ** 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"loglik": 3}, "loglik is 3"),
        ({"loglik": lambda p: p}, r"returned shape \(2,\)"),
        ({"loglik": lambda p: None}, "returned None"),
        ({"loglik": lambda p: math.nan}, "NaN or infinite at the start, at x0=0.0, x1=0.5"),
        ({"loglik": lambda p: -bowl(p)}, "not the negative log likelihood"),
        ({"loglik": lambda p: p[0] - p[1] ** 2}, "unbounded"),
        ({"start": [0, np.nan]}, "start has NaN"),
        ({"start": []}, "start has 0 parameters"),
        ({"names": ["a"]}, "names has 1 entries"),
        ({"names": ["a", "a"]}, "two columns named 'a'"),
        ({"interest": 2}, "interest is 2"),
        ({"interest": "mu"}, "one of the names x0, x1"),
        ({"interest": [0, 1]}, "profile_contour"),
        ({"interest": 0, "bounds": [(1, 1), None]}, "which bounds fixes"),
        ({"grid": [0, np.inf]}, "grid has inf"),
        ({"grid": 10**9}, "grid must be from"),
        ({"level": 95}, "level is 95"),
        ({"n_starts": 0}, "n_starts must be"),
        ({"bounds": [(0, 1)]}, "bounds has 1 entries for 2"),
        ({"bounds": [(1, 0), None]}, "bounds for x0"),
        ({"bounds": (0, 1)}, "bounds for x0"),
        ({"constraints": "x0 > 0"}, r"constraints\[0\] is"),
        ({"constraints": [lambda p: p[0] - 1, lambda p: -p[0]]}, "cannot be met"),
        ({"gradient": lambda p: [1, 2, 3]}, r"must return shape \(2,\)"),
        (
            {"gradient": lambda p: [1 - 2 * p[0] + p[1], p[1] - p[0]]},
            "disagrees with loglik in x1 ",
        ),
        ({"hessian": lambda p: [[2, -1], [-1, 1]]}, "hessian disagrees"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.profile_likelihood(**{"loglik": bowl, "start": [0, 0.5], **arguments})


def test_an_exception_comes_with_the_parameter_values():
    def loglik(p):
        if p[0] > 2:
            raise KeyError("no table")
        return bowl(p)

    with pytest.raises(sq.LikelihoodError, match=r"KeyError\('no table'\) at a=") as caught:
        sq.profile_likelihood(loglik, {"a": 0, "b": 0})
    assert isinstance(caught.value.__cause__, KeyError)
    assert pickle.loads(pickle.dumps(caught.value)).parameters[0] > 2


@pytest.mark.parametrize("n_threads", [1, 2])
def test_an_interrupt_passes_through(n_threads):
    calls = []

    def loglik(p):
        calls.append(None)
        if len(calls) == 200:
            raise KeyboardInterrupt
        return bowl(p)

    with pytest.raises(KeyboardInterrupt):
        sq.profile_likelihood(loglik, [0, 0], n_threads=n_threads)
    assert len(calls) < 300


def test_calls_are_counted_and_inputs_left_alone():
    calls, start = [], np.zeros(2)

    def vandal(p):
        calls.append(value := bowl(p) if p[1] < 4 else np.nan)
        p[:] = np.nan
        return np.array([value])

    result = sq.profile_likelihood(vandal, start, grid=5)
    assert result.fit.calls["loglik"] == len(calls)
    assert result.fit.n_nonfinite == np.isnan(calls).sum() > 0
    assert result.estimate == pytest.approx(1)
    assert not start.any()


@pytest.mark.parametrize(
    "arguments",
    [
        {"start": {"a": 0, "b": 0}, "interest": "b", "bounds": {"a": (None, 0.5)}},
        {
            "start": pd.Series({"b": 0, "a": 0}),
            "names": ["a", "b"],
            "interest": np.int64(1),
            "bounds": [(None, 0.5), None],
        },
        {
            "start": np.array([9, 0], dtype=">i4"),
            "interest": [-1],
            "bounds": Bounds(-np.inf, [0.5, np.inf]),
        },
    ],
)
def test_parameters_in_any_notation(arguments):
    assert sq.profile_likelihood(bowl, grid=[3], **arguments).profile == pytest.approx([-3.25])


def test_one_parameter_and_no_nuisance():
    result = sq.profile_likelihood(lambda p: 3 * np.log(p[0]) - p[0], 1.0, bounds=[(0, None)])
    assert result.profile[1:] == pytest.approx(result.slice[1:])
    assert result.nuisance.shape == (41, 0)
    assert [3 * math.log(end) - end for end in result.interval] == pytest.approx(
        [result.threshold] * 2
    )


def test_threads_change_nothing():
    def loglik(p):
        return np.cos(3 * p[1]) - 0.1 * p[1] ** 2 + bowl(p)

    one, two = (sq.profile_likelihood(loglik, [5, 5], grid=7, n_threads=n) for n in (1, 2))
    assert one.profile.tolist() == two.profile.tolist()
    assert one.interval == two.interval


def test_results_show_pickle_and_serialise(capsys):
    start = {"<b>": 0, "b": 0}
    profile = sq.profile_likelihood(bowl, start, grid=[-1, 1], bounds={0: (0, None)}, progress=True)
    assert "profile" in capsys.readouterr().err
    assert "[0, 2.95996]" in repr(profile)
    assert profile.to_frame().flag.tolist() == ["infeasible", ""]
    for result in (profile, profile.fit, sq.profile_contour(bowl, start, grid=3)):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert "&lt;b&gt;" in result._repr_html_()
        assert json.loads(result.to_json())["loglik"] == result.loglik


def test_fixed_parameters():
    result = sq.profile_likelihood(bowl, {"a": 0, "b": 0}, fixed={"b": 3}, grid=0)
    assert (result.estimate, result.fit["b"]) == pytest.approx((2, 3))
    assert result.fit.standard_errors == pytest.approx([0.5**0.5, np.nan], nan_ok=True)
    assert result.fit.aic == pytest.approx(2 + 2)
    with pytest.raises(sq.ScoreQuantError, match="outside its bounds"):
        sq.fit_likelihood(bowl, [0, 0], fixed={1: 3}, bounds={1: (0, 1)})


def test_functions_use_names_and_can_be_labelled():
    def loglik(p):
        return bowl(p) - p[2] ** 2

    start, z = {"a": 0, "b": 0, "c": 0}, 1.959963984540054
    table = sq.profile_intervals(loglik, start, interest={"gap": lambda p: p["b"] - p["a"], "A": 0})
    assert [*table["gap"], *table["A"]] == pytest.approx([-z, z, 1 - z, 1 + z], abs=1e-6)
    unnamed = sq.profile_likelihood(loglik, start, interest=lambda p: p[:2].sum(), grid=0)
    assert unnamed.interest == "f(a, b)"
    with pytest.raises(sq.LikelihoodError, match="one of the names a, b, c"):
        sq.profile_likelihood(loglik, start, interest=lambda p: p["d"])


def test_all_intervals_and_the_whole_table():
    scales = np.arange(1.0, 21)
    table = sq.profile_intervals(
        lambda p: -0.5 * np.sum((p / scales) ** 2), np.ones(20), fixed={3: 0}, level=0.682689492137
    )
    assert table.to_frame().high.tolist() == pytest.approx(np.delete(scales, 3), abs=1e-6)
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)
    assert "..." not in repr(table) + repr(table.fit)
    assert "AIC" in repr(table.fit)
