"""The binned Poisson likelihood of a report."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import xlogy

import scorequant as sq

ONE_SIGMA = stats.chi2.cdf(1, 1)


def report_for(total, n_rows=3000, **options):
    x = np.random.default_rng(0).uniform(-1, 1, n_rows)
    scores = np.column_stack([np.exp(-8 * x**2), x, x**2, 0.05 + 0 * x])
    sample = sq.ScoreSample(scores, np.full(n_rows, total / n_rows), names=["mu", "a", "b", "lumi"])
    criterion = sq.ProfiledDOptimality("mu", prior={"b": 3 / total**0.5, "lumi": 1}, **options)
    return sq.information_report(
        sample, np.digitize(x, np.linspace(-1, 1, 7)[1:-1]), criterion=criterion
    )


@pytest.mark.parametrize("fixed_total", [False, True])
@pytest.mark.parametrize("mc_uncertainty", [False, True])
def test_the_asimov_interval_is_the_reports_sigma_at_high_yield(fixed_total, mc_uncertainty):
    report = report_for(1e6, 300_000, fixed_total=fixed_total, mc_uncertainty=mc_uncertainty)
    result = sq.profile_bins(report, level=ONE_SIGMA, reference={"mu": 1})
    assert (result.interest, result.estimate) == ("mu", pytest.approx(1, abs=1e-8))
    assert np.ptp(result.interval) / 2 == pytest.approx(report.sigma[0], rel=2e-3)
    assert result.fit.standard_errors[0] == pytest.approx(report.sigma[0], rel=1e-6)


@pytest.mark.parametrize("observed", [[9, 4, 15, 11, 6, 8], [0, 4, 15, 11, 6, 0]])
def test_low_counts_against_a_fit_with_one_factor_for_each_bin(observed):
    report = report_for(50, 200, mc_uncertainty=True)
    errors = report.yield_errors / report.yields

    def templates(q, mu):
        return report.yields + report.slopes @ np.r_[mu, q[:3]]

    def loss(q, mu):
        expected = q[3:] * np.maximum(templates(q, mu), 1e-12)
        pulls = np.r_[q[1] * 50**0.5 / 3, q[2], (q[3:] - 1) / errors]
        return (
            np.sum(expected - observed - xlogy(observed, expected) + xlogy(observed, observed))
            + pulls @ pulls / 2
        )

    result = sq.profile_bins(report, observed=observed, grid=0)
    for mu in result.interval:
        positive = {"type": "ineq", "fun": templates, "args": (mu,)}
        peer = optimize.minimize(
            loss, np.r_[0, 0, 0, np.ones(6)], (mu,), "SLSQP", constraints=positive, tol=1e-12
        )
        assert -peer.fun == pytest.approx(result.threshold, abs=1e-5)


def test_a_partition_is_profiled_in_one_call():
    scores = np.random.default_rng(1).normal(size=(500, 2))
    partition = sq.optimize_partition(scores, n_bins=5, weights=np.full(500, 1e4))
    result = sq.profile_bins(partition, interest=1, level=ONE_SIGMA)
    assert np.ptp(result.interval) / 2 == pytest.approx(partition.report.sigma[1], rel=1e-4)


def test_refusals():
    with pytest.raises(sq.ScoreQuantError, match="observed must be 6 counts"):
        sq.profile_bins(report_for(50), observed=[1, 2])
    with pytest.raises(sq.ScoreQuantError, match="reference names column 'nu'"):
        sq.profile_bins(report_for(50), reference={"nu": 1})
    with pytest.raises(sq.ScoreQuantError, match="holds no bin yields"):
        sq.profile_bins([1, 2])


@pytest.mark.parametrize("prior", [None, {1: 0.002}])
def test_a_fitted_rule_is_profiled_in_one_call(prior):
    scores = np.random.default_rng(0).normal(size=(4000, 2)) @ [[1.0, 0.5], [0.0, 1.0]]
    criterion = sq.ProfiledDOptimality(0, prior=prior)
    fit = sq.fit_quantizer(scores, n_bins=5, weights=np.full(4000, 250.0), criterion=criterion)
    low, high = sq.profile_bins(fit, level=0.682689492).interval
    assert (high - low) / 2 == pytest.approx(fit.train_report.sigma[0], rel=1e-4)
