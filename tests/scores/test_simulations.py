import hist
import numpy as np
import pandas as pd
import pytest

import scorequant as sq
from search_events import NAMES, PROCESSES, cut, simulate

RATES = {"rate": {"top": 0.2}, "lumi": dict.fromkeys(PROCESSES, 0.03)}
CRITERION = sq.ProfiledDOptimality("mu", dict.fromkeys(NAMES[1:], 1), mc_uncertainty=True)


def varied_weights(truth):
    return {
        name: (truth.weights + slope, truth.weights - slope)
        for name, slope in zip(NAMES[3:], truth.derivatives.T[3:], strict=True)
    }


def from_variations(features, truth, process, **options):
    model = {"signal": "signal", "rates": RATES, "variations": varied_weights(truth)}
    return sq.scores.from_variations(features, truth.weights, process=process, **model | options)


@pytest.mark.parametrize("negative_share", [0, 0.2])
def test_variations_give_true_derivatives_and_scores_near_the_ideal(negative_share):
    truth, x, process = simulate(60_000, negative_share=negative_share)
    sample = from_variations(x, truth, process)
    assert sample.names == NAMES
    np.testing.assert_allclose(sample.derivatives, truth.derivatives, atol=1e-14)
    np.testing.assert_array_equal(sample.background, truth.background)
    misses = np.abs(sample.scores - truth.scores).mean(axis=0) / np.abs(truth.scores).mean(axis=0)
    assert misses.max() < 0.08


def test_scores_depend_on_the_features_alone_and_extend_to_new_events():
    truth, x, process = simulate()
    features = pd.DataFrame({"x": x.round(1), "flag": x > 1, "same": 3.0, "twice": 2 * x.round(1)})
    sample = from_variations(features, truth, process)
    together = np.column_stack([features.to_numpy(float), sample.scores])
    assert len(np.unique(together, axis=0)) == len(features.drop_duplicates())
    new = sq.scores.for_new_events(sample, features, features.iloc[:50, ::-1])
    np.testing.assert_allclose(new.scores, sample.scores[:50], atol=1e-9)
    with pytest.raises(sq.ScoreQuantError, match="not made from these"):
        sq.scores.for_new_events(sample, features[::-1], features)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"signal": "higgs"}, "'higgs'"),
        ({"rates": {"rate": 0.1}}, r"rates\['rate'\] must be"),
        ({"variations": {"jes": np.ones(4000)}}, "a pair"),
        ({"variations": {"lumi": ([1], [1])}}, "two columns named 'lumi'"),
    ],
)
def test_bad_variations_are_refused(options, message):
    truth, x, process = simulate()
    with pytest.raises(sq.ScoreQuantError, match=message):
        from_variations(x, truth, process, **options)


def templates_of(truth, x, process):
    def fill(weights, name):
        rows = process == name
        return hist.Hist.new.Reg(160, -8, 8).Weight().fill(x[rows], weight=weights[rows])

    variations = {
        parameter: {name: (fill(up, name), fill(down, name)) for name in PROCESSES}
        for parameter, (up, down) in varied_weights(truth).items()
    }
    nominal = {name: fill(truth.weights, name) for name in PROCESSES}
    return {"templates": nominal, "signal": "signal", "rates": RATES, "variations": variations}


@pytest.mark.parametrize("negative_share", [0, 0.2])
def test_templates_are_worth_what_their_events_are(negative_share):
    truth, x, process = simulate(negative_share=negative_share)
    model = templates_of(truth, x, process)
    fine = sq.scores.from_templates(**model, rows="bins")
    sample = sq.scores.from_templates(**model)
    rule = sq.Quantizer(np.zeros(5), [[1, 0, 0, 0, 0]], [0, 1, 2, 3], [0, -0.01, -0.05, -0.15])
    labels = rule.predict_scores(fine)[model["templates"]["top"].axes[0].index(x)]
    expected = sq.information_report(truth, labels, criterion=CRITERION)
    found = sq.information_report(sample, rule.predict_scores(sample), criterion=CRITERION)
    for field in ("sigma", "yields", "yield_errors", "slopes", "background_errors"):
        np.testing.assert_allclose(getattr(found, field), getattr(expected, field), atol=1e-9)


def test_one_row_for_each_fine_bin_is_a_plain_table():
    truth, x, process = simulate()
    model = templates_of(truth, x, process)
    fine = sq.scores.from_templates(**model, rows="bins")
    assert fine.derivatives is None
    criterion = sq.ProfiledDOptimality("mu", CRITERION.prior)
    found = sq.information_report(fine, cut(np.arange(-7.95, 8, 0.1)), criterion=criterion)
    assert found.sigma == pytest.approx(
        sq.information_report(truth, cut(x), criterion=criterion).sigma
    )


def test_arrays_of_two_dimensions_with_a_variation_in_an_empty_bin():
    templates = {"s": [[1.0, 0], [3, 0]], "b": [[9.0, 5], [1, 0]]}
    model = {"signal": "s", "variations": {"v": {"b": ([[9, 4], [1, 1]], [[9, 6], [1, 0]])}}}
    fine = sq.scores.from_templates(templates, **model, rows="bins")
    np.testing.assert_allclose(fine.scores, [[0.1, 0], [0, -0.2], [0.75, 0], [0, 0]])
    for sample in (fine, sq.scores.from_templates(templates, **model)):
        np.testing.assert_allclose(sample.derivatives.sum(axis=0), [4, -0.5])
        assert sample.weights.sum() == pytest.approx(19)


def test_templates_that_would_lose_events_or_do_not_match_are_refused():
    first = hist.Hist.new.Reg(4, 0, 1).Double().fill([0.5])
    for other, message in [
        (hist.Hist.new.Reg(4, 0, 2).Double(), "binned unlike"),
        (first.copy().fill([7.0]), "overflow"),
        (hist.Hist(*first.axes, data=np.full(4, 1e9)), "past the limit"),
    ]:
        with pytest.raises(sq.ScoreQuantError, match=message):
            sq.scores.from_templates({"s": first, "b": other}, signal="s")
