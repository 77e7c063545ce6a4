import pickle

import numpy as np
import pytest

import scorequant as sq
from search_events import NAMES, cut, simulate

CRITERION = sq.ProfiledDOptimality("mu", dict.fromkeys(NAMES[1:], 1))


def test_impacts_are_what_fixing_each_nuisance_gains():
    sample, x, _ = simulate()
    report = sq.information_report(sample, cut(x), criterion=CRITERION)
    ranking = pickle.loads(pickle.dumps(report.rank_nuisances("mu")))
    assert sorted(ranking.names) == sorted(NAMES[1:])
    assert np.all(np.diff(ranking.sigmas_if_fixed) >= 0)
    covariance = np.linalg.inv(report.information_binned)
    for name, impact, sigma in zip(
        ranking.names, ranking.impacts, ranking.sigmas_if_fixed, strict=True
    ):
        column = NAMES.index(name)
        rest = np.delete(np.delete(report.information_binned, column, 0), column, 1)
        assert sigma == pytest.approx(np.sqrt(np.linalg.inv(rest)[0, 0]))
        assert impact == pytest.approx(covariance[0, column] / np.sqrt(covariance[column, column]))
    assert ranking.names[0] in repr(report)
    with pytest.raises(sq.ScoreQuantError, match="of interest"):
        report.rank_nuisances("lumi")


def test_a_repeated_nuisance_has_no_impact():
    sample, x, _ = simulate(own_derivatives=False)
    scores = sample.scores[:, [0, 1, 1, 3]]
    report = sq.information_report(scores, cut(x), criterion=sq.ProfiledDOptimality(0))
    ranking = report.rank_nuisances()
    assert ranking.names[0] == "column 3"
    assert ranking.impacts[1:].tolist() == [0, 0]


def test_the_usual_binnings_are_what_their_names_say():
    sample, x, _ = simulate(30_000, negative_share=0.05)
    output = 1 / (1 + np.exp(1 - x))
    found = sq.compare_binnings(sample, cut(x), classifier=output, criterion=CRITERION)
    np.testing.assert_allclose(found.edges["equal width"], np.arange(1, 9) / 9)
    report = found.reports["equal signal"]
    np.testing.assert_allclose(report.yields - report.background_yields, 80 / 9, rtol=0.01)
    report = found.reports["transformation D"]
    shares = (report.yields - report.background_yields) / 80 + report.background_yields / 3600
    np.testing.assert_allclose(shares, 2 / 9, rtol=0.01)
    for name, edges in found.edges.items():
        direct = sq.information_report(sample, np.digitize(output, edges), criterion=CRITERION)
        assert found.reports[name].sigma == direct.sigma
    assert found.to_frame()["sigma(mu)"].iloc[-1] == found.report.sigma_unbinned[0]


def test_transformation_d_widens_bins_with_little_background():
    sample, x, _ = simulate(300)
    found = sq.compare_binnings(sample, cut(x), classifier=x, criterion=CRITERION)
    report = found.reports["transformation D"]
    assert np.all((report.background_errors <= 0.2 * report.background_yields)[1:])


def test_ties_share_a_bin_and_bins_that_cannot_be_fitted_are_named():
    background = [True] * 4 + [False] * 2
    sample = sq.ScoreSample([0, 0, 0.1, 0.2, 1, 1], [5, 5, 5, -1, 1, 1], background=background)
    found = sq.compare_binnings(sample, [0, 0, 1, 1, 2, 2], classifier=[0, 0, 0.1, 0.5, 1, 1])
    assert found.edges["equal signal"].tolist()[-1] == 1
    assert "equal width" not in found.reports
    assert "With equal width" in repr(found)


def test_without_a_mask_the_score_tells_signal_from_background():
    sample, x, _ = simulate(30_000, own_derivatives=False)
    plain = sq.ScoreSample(sample.scores, sample.weights, names=NAMES)
    found = [
        sq.compare_binnings(data, cut(x), classifier=x, criterion=CRITERION).edges["equal signal"]
        for data in (sample, plain)
    ]
    np.testing.assert_allclose(*found, atol=0.06)
    with pytest.raises(sq.ScoreQuantError, match="background=mask"):
        sq.compare_binnings(x, cut(x), classifier=x)
