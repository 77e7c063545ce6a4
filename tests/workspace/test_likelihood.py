"""The likelihood and its fits, against pyhf."""

import pickle

import numpy as np
import pyhf
import pytest
from scipy import optimize

import scorequant as sq
from binned_models import counting, modifier, random_workspace, sample, sparse_workspace, workspace

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")


def pyhf_model(spec):
    peer = pyhf.Workspace(spec, validate=False)
    model = peer.model(validate=False)
    return model, peer.data(model)


@pytest.mark.parametrize("seed", range(42))
def test_the_log_likelihood_and_yields_are_pyhfs(seed):
    spec, rng = random_workspace(seed), np.random.default_rng(seed)
    model, (peer, data) = sq.Workspace(spec), pyhf_model(spec)
    assert list(model.parameters) == peer.config.par_names
    start = np.array(peer.config.suggested_init())
    assert model.loglik() == pytest.approx(peer.logpdf(start, data)[0], rel=1e-9)
    for _ in range(3):
        point = start + rng.normal(size=len(start)) * np.where(start > 0.9, 0.1, 1.2)
        assert model.loglik(point) == pytest.approx(peer.logpdf(point, data)[0], rel=1e-9)
    yields = model.yields(point)
    totals = np.concatenate([sum(yields[name].values()) for name in peer.config.channels])
    np.testing.assert_allclose(totals, peer.expected_actualdata(point), rtol=1e-12)


@pytest.mark.parametrize("seed", range(24))
def test_the_fit_is_a_maximum_within_pyhfs_bounds_with_the_covariance_of_its_curvature(seed):
    spec = random_workspace(seed)
    model, config = sq.Workspace(spec), pyhf_model(spec)[0].config
    fit, (low, high) = model.fit(), np.transpose(config.suggested_bounds())
    best, fixed = fit.parameters, np.array(config.suggested_fixed())
    assert fit.converged
    assert fit.loglik == pytest.approx(model.loglik(fit), abs=1e-9)
    np.testing.assert_array_equal(best[fixed], np.array(config.suggested_init())[fixed])
    assert ((low <= best) & (best <= high)).all()
    bounds = np.where(fixed[:, None], best[:, None], np.transpose([low, high]))
    polished = optimize.minimize(lambda p: -model.loglik(p), best, bounds=bounds, tol=1e-12)
    assert -polished.fun < fit.loglik + 1e-7
    np.testing.assert_allclose(np.sqrt(np.diag(fit.covariance)), fit.standard_errors, rtol=1e-9)
    if not fit.flat:
        # Along a column of the covariance, the likelihood is a parabola of that parameter's width.
        for index in np.flatnonzero(fit.standard_errors > 0):
            step = 1e-3 * np.nan_to_num(fit.covariance[index]) / fit.standard_errors[index]
            fall = 2 * model.loglik(best) - model.loglik(best + step) - model.loglik(best - step)
            assert fall == pytest.approx(1e-6, rel=2e-3)


@pytest.mark.parametrize("seed", range(30))
def test_fits_converge_where_bins_expect_next_to_nothing(seed):
    model = sq.Workspace(sparse_workspace(seed))
    assert not [problem for problem in model.sensitivity().problems if "converge" in problem]


def test_the_better_of_two_wells_is_found():
    # Both sides raise the first bin. The second bin leans, weakly and then wrongly, to the up side.
    sides = {"hi_data": [104.0, 109.0], "lo_data": [112.0, 98.0]}
    spec = counting([0, 0], [100, 100], [135, 112], modifier("shape", "histosys", sides))
    model = sq.Workspace(spec)
    heights = [model.loglik({"shape": value}) for value in np.linspace(-3, 3, 601)]
    assert np.count_nonzero(np.diff(np.sign(np.diff(heights))) < 0) == 2
    assert model.fit().loglik == pytest.approx(max(heights), abs=1e-4)


def test_a_fit_leaves_the_saddle_of_a_variation_with_equal_sides():
    sides = {"hi_data": [120.0], "lo_data": [120.0]}
    fixed = [{"name": "mu", "fixed": True}]
    spec = counting([1], [100], [140], modifier("shape", "histosys", sides), parameters=fixed)
    model = sq.Workspace(spec)
    best = max(model.loglik({"shape": value}) for value in np.linspace(0, 3, 601))
    assert model.fit().loglik == pytest.approx(best, abs=1e-4)


def test_counts_of_a_billion_keep_their_precision():
    fit = sq.Workspace(counting([1e5], [1e9], [1e9 + 3e5])).fit()
    assert fit["mu"] == pytest.approx(3, abs=1e-8)
    assert fit.standard_errors[0] == pytest.approx(np.sqrt(1e9 + 3e5) / 1e5, rel=1e-9)


def test_a_fit_says_what_is_wrong():
    deficit = sq.Workspace(counting([5], [50], [40])).fit()
    assert [(one.label, one.slope) for one in deficit.active] == [("mu >= 0", pytest.approx(-1))]
    assert "rests on mu >= 0" in repr(deficit)
    mimic = sq.Workspace(counting([5, 1], [50, 10], [57, 11], modifier("k", "normfactor"))).fit()
    assert set(mimic.flat) == {"k", "mu"} and np.isnan(mimic.standard_errors).all()
    negative = [{"name": "mu", "bounds": [[-1, 1]]}]
    rewarded = sq.Workspace(counting([1, 6], [40, 1], [40, 0], parameters=negative))
    assert "-5 events in bin 1 of channel 'region'" in repr(rewarded.fit())
    with pytest.raises(sq.ScoreQuantError, match="bin 1 of channel 'region' has a count of 2"):
        sq.Workspace(counting([1, 0], [5, 0], [4, 2])).fit()


def test_a_parameter_of_one_bin_can_be_of_interest():
    samples = [sample("s", [4], modifier("rate", "shapefactor")), sample("b", [10])]
    fit = sq.Workspace(workspace({"c": samples}, {"c": [22]}, poi="rate")).fit()
    assert fit["rate[0]"] == pytest.approx(3)


def test_results_pickle_and_print():
    model = sq.Workspace(random_workspace(1))
    results = [model, model.fit(), model.sensitivity(), model.cls(), model.upper_limit()]
    for result in [*results, model.rank_nuisances(), model.profile(grid=3)]:
        copy = pickle.loads(pickle.dumps(result))
        assert (repr(copy), copy.to_json()) == (repr(result), result.to_json())
        assert "<table>" in result._repr_html_()
