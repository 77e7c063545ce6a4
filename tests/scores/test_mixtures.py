import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scorequant as sq

MEANS, YIELDS = np.array([2.0, 0.0, -1.0]), {"peak": 100.0, "flat": 600.0, "low": 300.0}
FRACTIONS = np.array([0.1, 0.6, 0.3])
RNG = np.random.default_rng(0)
PROCESS = RNG.choice(3, size=20_000, p=FRACTIONS)
X = MEANS[PROCESS] + RNG.normal(size=len(PROCESS))
DENSITIES = stats.norm.pdf(X[:, None], MEANS)
PRIORS = np.array([0.5, 0.2, 0.3])
POSTERIORS = DENSITIES * PRIORS / (DENSITIES @ PRIORS)[:, None]
LABELS = np.digitize(X, [-1.5, -0.5, 0.5, 1.5, 2.5])


def test_yields_and_fractions_match_differences_of_the_log_density():
    found = sq.scores.from_components(DENSITIES, yields=YIELDS)
    expected = sq.scores.from_log_density(lambda p, t: np.log(p @ t), DENSITIES, YIELDS)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-8)
    assert found.names == tuple(YIELDS)
    assert found.weights.sum() == pytest.approx(1000)
    strengths = sq.scores.from_components(DENSITIES, yields=YIELDS, relative=True)
    np.testing.assert_allclose(strengths.scores, found.scores * [100, 600, 300])

    found = sq.scores.from_components(DENSITIES / DENSITIES[:, [1]], fractions=FRACTIONS)
    expected = sq.scores.from_log_density(
        lambda p, t: np.log(p @ [*t, 1 - t.sum()]), DENSITIES, FRACTIONS[:2]
    )
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)


def test_a_classifier_gives_the_scores_of_its_components_matched_by_name():
    frame = pd.DataFrame(POSTERIORS[:, ::-1], columns=list(YIELDS)[::-1])
    priors = {"flat": 2, "peak": 5, "low": 3}
    found = sq.scores.from_classifier(frame, priors, yields=YIELDS)
    np.testing.assert_allclose(
        found.scores, sq.scores.from_components(DENSITIES, yields=YIELDS).scores
    )


def test_priors_in_a_list_follow_the_yields():
    output = DENSITIES[:, 0] / DENSITIES[:, :2].sum(axis=1)
    found = sq.scores.from_classifier(output, [1, 1], yields=[5, 9], tolerance=np.inf)
    expected = sq.scores.from_components(DENSITIES[:, :2], yields=[5, 9])
    np.testing.assert_allclose(found.scores, expected.scores)


def test_wrong_priors_fail_the_closure_check():
    closure = sq.scores.check_closure(POSTERIORS, PRIORS, fractions=FRACTIONS)
    assert closure.closes
    assert np.all(np.abs(closure.integrals - 1) < 3 * closure.errors)
    with pytest.raises(sq.ScoreQuantError, match=r"closure.*'peak' integrates"):
        sq.scores.from_classifier(POSTERIORS, [1, 1, 1], yields=YIELDS)


@pytest.mark.parametrize("point", [{"yields": YIELDS}, {"fractions": FRACTIONS}])
def test_the_true_process_keeps_an_overconfident_classifier_honest(point):
    exact = sq.information_report(sq.scores.from_components(DENSITIES, **point), LABELS)
    sharp = POSTERIORS**4 / (POSTERIORS**4).sum(axis=1, keepdims=True)
    process = np.array(list(YIELDS))[PROCESS] if "yields" in point else PROCESS
    sample = sq.scores.from_classifier(sharp, PRIORS, process=process, **point)
    np.testing.assert_allclose(sq.information_report(sample, LABELS).sigma, exact.sigma, rtol=0.05)
    assert sample.weights[~sample.background].sum() == pytest.approx(0.1 * sample.weights.sum())


def test_shifted_classifiers_recover_a_location_score():
    steps, priors = {"a": 0.5, "b": -0.1}, {"b": 0.7, "a": 0.4}
    up, down = (stats.norm.pdf(X[:, None], [sign * 0.5, sign * -0.1]) for sign in (1, -1))
    outputs = up * [0.4, 0.7] / (up * [0.4, 0.7] + down * [0.6, 0.3])
    sample = sq.scores.from_shifted_classifiers(outputs, steps, priors=priors)
    np.testing.assert_allclose(sample.scores, np.column_stack([X, X]), atol=1e-9)
    with pytest.raises(sq.ScoreQuantError, match="row 1, column 'a'"):
        sq.scores.from_shifted_classifiers([0.5, 1.0], {"a": 1})


@pytest.mark.parametrize(
    ("densities", "options", "message"),
    [
        ([[1, 2]], {}, "either yields or fractions"),
        ([[1, 2]], {"fractions": [0.5, 0.6]}, "sum must be 1"),
        ([[1, 2]], {"yields": [1, 2, 3]}, "3 entries"),
        ([[1, -2]], {"yields": [1, 2]}, "row 0, column 1"),
        ([[1, 2], [0, 0]], {"yields": [1, 2]}, "row 1"),
        ([[1, 2]], {"yields": {"a": 1, "b": 2}, "process": ["c"]}, "'c'"),
        ([[1, 2]], {"yields": {"a": 1, "b": 2}, "process": ["a"]}, "'b' needs events"),
    ],
)
def test_bad_mixtures_are_refused(densities, options, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        sq.scores.from_components(densities, **options)
