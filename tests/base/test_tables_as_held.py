"""Tables in the forms and the orders that users hold them in."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest

import scorequant as sq

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
WEIGHTS = np.exp(TABLE.a)
LABELS = (TABLE.a > 0) + 2 * (TABLE.b > 0)
TURNED = TABLE.sort_values("b")
DENSITIES = np.exp(TURNED)


@pytest.mark.parametrize(
    "call",
    [
        lambda: sq.ScoreSample(TURNED, WEIGHTS),
        lambda: sq.ScoreSample(TURNED.to_numpy(), WEIGHTS, derivatives=TURNED),
        lambda: sq.ScoreSample({"a": TABLE.a, "b": TURNED.b}),
        lambda: sq.information_report(TURNED, LABELS),
        lambda: sq.information_report(sq.ScoreSample(TURNED), LABELS),
        lambda: sq.fit_quantizer(TURNED, weights=WEIGHTS, n_bins=3),
        lambda: sq.fit_quantizer(sq.ScoreSample(TURNED), weights=WEIGHTS, n_bins=3),
        lambda: sq.scan_bins(TURNED, weights=WEIGHTS, n_bins=[3]),
        lambda: sq.fit_edges(TURNED, TABLE.a, n_bins=3),
        lambda: sq.optimize_partition(TURNED, n_bins=4, initial_labels=LABELS),
        lambda: sq.efficient_score_bound(TURNED, weights=WEIGHTS, interest=0, n_bins=3),
        lambda: sq.interval_partition(TURNED.a, weights=WEIGHTS, n_bins=3),
        lambda: sq.certify_geometry(TURNED, LABELS),
        lambda: sq.certify_partition(TURNED, weights=WEIGHTS, n_bins=3),
        lambda: sq.export.fill_templates(TURNED, LABELS.to_numpy(), process=LABELS),
        lambda: sq.scores.from_components(DENSITIES, yields=[1, 2], weights=WEIGHTS),
        lambda: sq.information_report(sq.scores.from_components(DENSITIES, yields=[1, 2]), LABELS),
        lambda: sq.scores.from_log_density(lambda x, t: -t * x**2, TURNED.a, [1], weights=WEIGHTS),
    ],
)
def test_an_index_in_another_order_is_refused(call):
    with pytest.raises(sq.ScoreQuantError, match="in another order"):
        call()


def test_an_index_of_other_labels_is_paired_by_position():
    kept = TABLE[TABLE.a > -1]
    labels = LABELS[kept.index].reset_index(drop=True)
    found = sq.information_report(kept, labels, weights=WEIGHTS[kept.index])
    expected = sq.information_report(kept.values, labels.values, weights=np.exp(kept.a.values))
    assert np.array_equal(found.sigma, expected.sigma)


@pytest.mark.parametrize("form", [dict, ak.zip, ak.Array])
def test_dicts_and_awkward_records_are_tables(form):
    columns = {name: TABLE[name].to_numpy() for name in TABLE}
    fit = sq.fit_quantizer(form(columns), weights=ak.Array(WEIGHTS.to_numpy()), n_bins=4)
    expected = sq.fit_quantizer(TABLE, weights=WEIGHTS, n_bins=4)
    assert fit.quantizer.to_json() == expected.quantizer.to_json()
    jets = ak.unflatten(np.arange(300), np.tile([2, 0], 150))
    wider = ak.Array({"jets": jets, "b": columns["b"], "a": columns["a"]})
    assert np.array_equal(fit.predict_scores(wider), fit.predict_scores(TABLE))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"a": [1, 2], "b": [1, 2, 3]}, r"shape \(3,\) in column 'b'"),
        ({"a": [1, 2], "b": 1}, "column 'b'"),
        ({}, "0 columns"),
        (ak.Array({"a": [1, None], "b": [1, 2]}), "masked entry at row 1, column 'a'"),
        (ak.Array([1.0, None]), "masked entry at row 1"),
        (ak.Array({"a": [[1], [2, 3]], "b": [1, 2]}), "column 'a'.*ragged"),
    ],
)
def test_columns_that_are_no_table_are_refused(table, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.ScoreSample(table)
