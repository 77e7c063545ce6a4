"""Rules that take features."""

import json
import os
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.interpolate import RegularGridInterpolator
from scipy.special import softmax

import scorequant as sq
from exported_rules import compiled_labels, correction_labels
from feature_problems import PROBLEMS
from scorequant import _core

VERSION_2 = Path(__file__).with_name("rule_v2.json")


@cache
def fitted(name, n_bins, profiled):
    problem = PROBLEMS[name]
    sample = problem.simulate(6000, 0)
    criterion = problem.criterion if profiled else sq.DOptimality(problem.criterion.prior)
    rule = sq.fit_quantizer(sample, n_bins=n_bins, criterion=criterion).quantizer
    return rule, sample, problem.seen(problem.draw(6000, 0)[0])


RULES = [("narrow peak", 6, True), ("crossed by channel", 7, False), ("skewed, jets", 3, False)]


def by_the_manual(saved, features):
    """The bins of a version 2 file, from its description alone."""
    axes = zip(features.T, saved["axes"], strict=True)
    places = np.column_stack([np.interp(x, axis["knots"], axis["places"]) for x, axis in axes])

    def total(terms):
        found = np.zeros((len(places), 1))
        for term in terms:
            values = np.array(term["values"])
            if term["features"]:
                grid = [np.linspace(0, 1, size) for size in values.shape[:-1]]
                values = RegularGridInterpolator(grid, values)(places[:, term["features"]])
            found = found + values
        return found

    shares = softmax(total(saved["log_yields"]), axis=1)
    y = np.einsum("np,npr->nr", shares, total(saved["means"]).reshape(*shares.shape, -1))
    return (y @ np.transpose(saved["slopes"]) + saved["offsets"]).argmax(axis=1)


def close_calls(rule, features):
    """Pairs of neighbouring floats on either side of the bins' boundaries."""
    low, high = features[:1000], features[-1000:]
    bins = rule.predict(low)
    for _ in range(70):
        middle = (low + high) / 2
        same = (rule.predict(middle) == bins)[:, None]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    assert (rule.predict(low) != rule.predict(high)).mean() > 0.3
    return np.vstack([low, high])


@pytest.mark.parametrize("case", RULES, ids=str)
def test_every_form_of_the_rule_gives_the_same_bins(case, tmp_path):
    rule, sample, features = fitted(*case)
    labels = rule.predict(features)
    np.testing.assert_array_equal(labels, rule.predict_scores(sample))
    rule.save(path := tmp_path / "rule.json")
    saved = json.loads(path.read_text())
    assert saved["version"] == 2
    np.testing.assert_array_equal(by_the_manual(saved["features"], features), labels)

    bad = np.full((2, features.shape[1]), [[np.nan], [-np.inf]])
    some = np.vstack([features[::20], 1e300 * features[:20]])
    found = correction_labels(rule, np.vstack([some, bad]), "features")
    np.testing.assert_array_equal(found, [*rule.predict(some), np.nan, np.nan])

    hard = np.vstack([some, close_calls(rule, features)])
    found, _ = compiled_labels(rule, np.vstack([hard, bad]), tmp_path, "features")
    assert found.tolist() == [*rule.predict(hard, n_threads=1), -1, -1]
    for again in (sq.Quantizer.load(path), pickle.loads(pickle.dumps(rule))):
        np.testing.assert_array_equal(again.predict(hard), found[:-2])


@pytest.mark.parametrize("profiled", [True, False])
def test_a_rule_of_one_feature_is_plain_edges(profiled):
    rule, _, features = fitted("narrow peak", 6, profiled)
    cuts = rule.to_intervals(inputs="features")
    assert len(cuts.bins) > rule.n_bins
    values = np.concatenate([features[:, 0], np.linspace(-1, 20, 10**5), cuts.edges])
    values = np.append(values, np.nextafter(cuts.edges, -np.inf))
    np.testing.assert_array_equal(cuts.bins[np.digitize(values, cuts.edges)], rule.predict(values))


EVENTS = pd.DataFrame(
    {"x": [-2.0, -1.5, 0, 1.5, 1.5, 9], "channel": ["ee", "mumu", "ee", "ee", "mumu", "ee"]}
)
LABELS = [0, 2, 0, 2, 0, 2]


def test_a_version_2_file_keeps_its_meaning(tmp_path):
    rule, saved = sq.Quantizer.load(VERSION_2), json.loads(VERSION_2.read_text())
    assert rule.features == ("x", "channel") and rule.predict(EVENTS).tolist() == LABELS
    rng = np.random.default_rng(0)
    features = np.column_stack([2 * rng.normal(size=5000), rng.integers(2, size=5000)])
    assert np.array_equal(rule.predict(features), by_the_manual(saved["features"], features))
    rule.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == saved


def test_features_come_in_any_kind_of_table():
    rule = sq.Quantizer.load(VERSION_2)
    codes = np.column_stack([EVENTS.x, EVENTS.channel == "mumu"])
    turned = EVENTS.assign(note=None).iloc[:, ::-1]
    for table in [
        turned,
        turned.astype({"channel": "category"}),
        pl.DataFrame(EVENTS.to_dict("list")),
        EVENTS.to_dict("list"),
        codes.astype(np.float32),
    ]:
        assert rule.predict(table).tolist() == LABELS
    for lazy in (dd.from_pandas(turned, npartitions=2), da.from_array(codes, (4, 1))):
        assert rule.predict(lazy).compute().tolist() == LABELS


def test_refusals():
    rule = sq.Quantizer.load(VERSION_2)
    for call, message in [
        (lambda: rule.predict(EVENTS.assign(channel="emu")), "'emu' at row 0.*'ee', 'mumu'"),
        (lambda: rule.predict(EVENTS.assign(x=[0, 0, np.nan, 0, 0, 0])), "row 2, column 'x'"),
        (lambda: rule.predict(EVENTS[["x"]]), "lacks the columns"),
        (lambda: rule.predict(np.ones(3)), "give the 2 features"),
        (lambda: rule.predict(sq.ScoreSample(np.ones((3, 2)))), "predict_scores"),
        (lambda: rule.to_intervals(inputs="features"), "takes 2 features"),
        (lambda: rule.to_cpp(inputs="feature"), "'scores' or 'features'"),
        (lambda: sq.Quantizer([0], [[1]], [0, 1], [0, 0]).predict([1]), "from_variations"),
    ]:
        with pytest.raises(sq.ScoreQuantError, match=message):
            call()


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ([], None),
        (["names"], ["x"]),
        (["axes"], []),
        (["axes", 0, "knots", 1], -1e9),
        (["axes", 0, "places", 1], 2),
        (["axes", 1, "categories"], [1, 2]),
        (["log_yields"], []),
        (["log_yields", 1, "features"], [2]),
        (["log_yields", 1, "values"], [[0, 0]]),
        (["log_yields", 1, "values", 0], [0]),
        (["means", 0, "values"], [10**400, 0]),
        (["means", 0, "values", 0], "0"),
        (["offsets"], [0]),
    ],
    ids=str,
)
def test_a_damaged_map_is_refused(path, value, tmp_path):
    entry = saved = json.loads(VERSION_2.read_text())
    *keys, last = ["features", *path]
    for key in keys:
        entry = entry[key]
    entry[last] = value
    (tmp_path / "rule.json").write_text(json.dumps(saved))
    with pytest.raises(sq.ScoreQuantError, match=r"rule\.json"):
        sq.Quantizer.load(tmp_path / "rule.json")


def test_every_instruction_set_gives_the_same_bins(tmp_path):
    rule, _, features = fitted(*RULES[2])
    rule.save(tmp_path / "rule.json")
    np.save(tmp_path / "rows.npy", rows := close_calls(rule, features))
    code = "import numpy, scorequant; rule = scorequant.Quantizer.load('rule.json'); "
    code += "print(*rule.predict(numpy.load('rows.npy')))"
    for level in _core.simd_levels()[:-1]:
        environment = os.environ | {"SCOREQUANT_SIMD": level}
        output = subprocess.check_output(
            [sys.executable, "-c", code], cwd=tmp_path, env=environment
        )
        assert list(map(int, output.split())) == rule.predict(rows).tolist()
