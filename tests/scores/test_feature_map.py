"""The map that from_variations learns, against problems whose true scores are known."""

import numpy as np
import pandas as pd
import pytest

import scorequant as sq
from feature_problems import PROBLEMS, Problem, gaussian


def true_sigma(problem, truth, labels):
    return sq.information_report(truth, labels, criterion=problem.criterion).sigma[0]


@pytest.mark.parametrize(
    "name",
    [
        "narrow peak",
        "rare, squashed",
        "ridge",
        "crossed by channel",
        "skewed, jets",
        "six, four of noise",
    ],
)
def test_bins_on_the_map_are_nearly_those_on_the_true_scores(name):
    problem = PROBLEMS[name]
    features, truth = problem.truth(45_000, seed=1)
    options = {"n_bins": 8, "criterion": problem.criterion}
    best = sq.fit_quantizer(truth, **options).train_report.sigma[0]
    # The truth's weights choose these cuts too, so that only the map is on trial.
    sample = problem.simulate(30_000, seed=0)
    seen = problem.seen(problem.draw(30_000, seed=0)[0])
    scores = sq.scores.for_new_events(sample, seen, features).scores
    slopes = truth.weights[:, None] * truth.scores
    mapped = sq.ScoreSample(scores, truth.weights, names=truth.names, derivatives=slopes)
    assert sq.fit_quantizer(mapped, **options).train_report.sigma[0] < 1.05 * best


def test_the_printed_figure_allows_for_the_map():
    """Few rows in four dimensions: the map flatters its own rows by far more than the cuts do."""
    problem = PROBLEMS["three spots"]
    features, truth = problem.truth(40_000, seed=99)
    logs = []
    for seed in range(12):
        fit = sq.fit_quantizer(problem.simulate(3000, seed), n_bins=4, criterion=problem.criterion)
        true = true_sigma(problem, truth, fit.predict(features))
        logs.append(np.log([fit.sigma[0] / true, fit.train_report.sigma[0] / true]))
    (printed, trained), errors = np.mean(logs, axis=0), np.std(logs, axis=0, ddof=1) / 12**0.5
    assert trained < -3 * errors[1] and abs(printed) < 3 * errors[0]


def two_channels(n_rows, seed):
    x, weights, process = PROBLEMS["opposite sides"].draw(n_rows, seed)
    frame = pd.DataFrame({"x": x[:, 0], "channel": np.where(x[:, 1], "mumu", "ee")})
    tilt = {"tilt": (weights * (1 + 0.03 * frame.x), None)}
    return frame, weights, {"process": process, "signal": 0, "variations": tilt}


def test_validation_events_are_scored_by_the_training_map():
    frame, weights, model = two_channels(6000, 0)
    sample = sq.scores.from_variations(frame, weights, **model)
    # These lack a category, so their own map numbers the other one differently.
    frame, weights, model = two_channels(3000, 1)
    frame["channel"] = "mumu"
    other = sq.scores.from_variations(frame[["channel", "x"]], weights, **model)
    criterion = sq.ProfiledDOptimality("mu", {"tilt": 1})
    fit = sq.fit_quantizer(sample, n_bins=4, criterion=criterion, validation=other)
    expected = sq.information_report(other, fit.predict(frame), criterion=criterion)
    np.testing.assert_array_equal(fit.validation_report.counts, expected.counts)
    np.testing.assert_allclose(fit.sigma, expected.sigma)


def test_scores_do_not_depend_on_how_the_features_are_held():
    frame, weights, model = two_channels(4000, 0)
    expected = sq.scores.from_variations(frame, weights, **model, n_threads=1).scores
    assert np.array_equal(sq.scores.from_variations(frame, weights, **model).scores, expected)
    for features, tolerance in [
        (frame.astype({"channel": "category"}), 0),
        (np.column_stack([1e-30 * frame.x, 7 * (frame.channel == "mumu")]), 1e-6),
        (frame[["channel", "x"]], 1e-3),
    ]:
        found = sq.scores.from_variations(features, weights, **model).scores
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
    model["variations"] = {"tilt": (1e200 * model["variations"]["tilt"][0], None)}
    found = sq.scores.from_variations(frame, 1e200 * weights, **model).scores
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("copies", [1, 10])
def test_features_of_pure_noise_are_left_out(copies):
    problem, varying = Problem([gaussian(10, np.zeros(3)), gaussian(100, np.zeros(3))]), 0
    for seed in range(10):
        x, weights, process = (np.repeat(part, copies, axis=0) for part in problem.draw(1200, seed))
        sample = sq.scores.from_variations(x, weights, process=process, signal=0)
        varying += np.ptp(sample.scores) > 1e-9
    # Six terms at 1 in 100 each: four of ten samples or more would happen 2 times in 1000.
    assert varying < 4


def test_negative_weights_that_gather_in_one_region():
    rng = np.random.default_rng(0)
    x, process = rng.normal(size=60_000), rng.integers(2, size=60_000)
    negative = 0.4 / (1 + np.exp(-2 * x))
    weights = np.where((rng.random(60_000) < negative) & (process == 1), -1.0, 1.0)
    sample = sq.scores.from_variations(x, weights, process=process, signal=0)
    assert np.std(sample.scores[:, 0] - 1 / (2 - 2 * negative)) < 0.015


def test_a_process_that_interferes_destructively_lowers_the_score():
    rng = np.random.default_rng(0)
    x, process = rng.normal(size=30_000), rng.integers(2, size=30_000)
    weights = np.where(process, 1, 0.01 * np.sign(x))
    sample = sq.scores.from_variations(x, weights, process=process, signal=0)
    labels = sq.fit_quantizer(sample, n_bins=2).predict(x)
    # The ideal cut is at 0, where the interference changes its sign.
    assert (labels == (x > 0))[np.abs(x) > 0.05].all()


def test_many_processes_are_pooled_and_keep_their_rates():
    rng = np.random.default_rng(0)
    process = rng.integers(14, size=14_000)
    x, weights = rng.normal(process / 4), 1.0 + (process < 6)
    sample = sq.scores.from_variations(
        x, weights, process=process, signal=13, rates={"rate": {9: 1}}
    )
    yields = np.exp(-0.5 * (x[:, None] - np.arange(14) / 4) ** 2) * (1 + (np.arange(14) < 6))
    shares = yields[:, [13, 9]] / yields.sum(axis=1, keepdims=True)
    assert (np.std(sample.scores - shares, axis=0) < 0.2 * np.std(shares, axis=0)).all()


@pytest.mark.parametrize("n_rows", [1, 2, 7, 40])
@pytest.mark.parametrize("gap", [0, 100])
def test_tiny_and_separated_samples_give_shares(n_rows, gap):
    process = np.arange(n_rows) % 2
    x = np.random.default_rng(0).normal(gap * process[:, None], size=(n_rows, 2))
    weights = np.append(1.0, np.arange(1, n_rows) % 5)
    scores = sq.scores.from_variations(x, weights, process=process, signal=0).scores[:, 0]
    assert scores.min() >= 0 and scores.max() <= 1 + 1e-12
    assert weights @ scores == pytest.approx(weights @ (process == 0), rel=0.02)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (np.ones((40, 65)), "past the limit of 64"),
        ({"run": np.arange(40).astype(str)}, "'run'.*40 categories"),
        ({"channel": np.array(["a", None] * 20)}, "'channel'.*None at row 1"),
        (np.append(np.arange(39), np.nan), "NaN.*row 39"),
        (pd.Series(np.arange(40), index=np.arange(40)[::-1]), "in another order"),
    ],
)
def test_bad_features_are_refused(features, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.scores.from_variations(features, pd.Series(np.ones(40)), process=[0, 1] * 20, signal=0)
