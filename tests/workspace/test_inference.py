"""Sensitivities, limits, profiles and rankings, against closed forms, pyhf and published values."""

import json

import numpy as np
import pyhf
import pytest
from scipy import optimize, stats

import scorequant as sq
from binned_models import counting, large_workspace, modifier, random_workspace

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")

RATE = modifier("rate", "normsys", {"hi": 1.1, "lo": 0.88})
ERRORS = modifier("stat", "staterror", [4.0, 2.0, 1.5])


def deviance(count, expected):
    return 2 * (expected - count + count * np.log(count / expected))


def search(observed=(110, 38, 15), **options):
    return counting([2, 5, 7], [100, 40, 12], observed, RATE, ERRORS, **options)


def fixed_at(spec, name, value):
    spec = json.loads(json.dumps(spec))
    settings = spec["measurements"][0]["config"]["parameters"]
    settings[:] = [one for one in settings if one["name"] != name]
    settings.append({"name": name, "inits": [value], "fixed": True})
    return sq.Workspace(spec).fit()


def test_one_bin_has_the_closed_forms():
    found = sq.Workspace(counting([20], [50], [0])).sensitivity()
    assert found.sigma == pytest.approx(np.sqrt(70) / 20)
    assert found.significance == pytest.approx(np.sqrt(deviance(70, 50)))
    assert deviance(70, 50 + 20 * np.array(found.interval)) == pytest.approx([1, 1], rel=1e-6)
    roots, shifts = np.sqrt(deviance(50, 50 + 20 * found.limit_band)), np.arange(-2, 3)
    assert stats.norm.sf(roots - shifts) / stats.norm.cdf(shifts) == pytest.approx(0.05, rel=1e-6)
    assert (found.limit, found.problems) == (found.limit_band[2], ())


@pytest.mark.parametrize("observed", [(110, 38, 15), (85, 25, 4), (100, 55, 30)])
def test_cls_and_limits_are_pyhfs(observed):
    model, peer = sq.Workspace(search(observed)), pyhf.Workspace(search(observed), validate=False)
    built = peer.model(validate=False)

    def hypotest(mu):
        return pyhf.infer.hypotest(mu, peer.data(built), built, return_expected_set=True)

    found, (value, expected) = model.cls(1.0), hypotest(1.0)
    np.testing.assert_allclose([found.observed, *found.expected], [value, *expected], rtol=2e-3)
    limit = model.upper_limit(0.9)
    assert hypotest(limit.observed)[0] == pytest.approx(0.1, rel=2e-3)
    assert hypotest(limit.expected[3])[1][3] == pytest.approx(0.1, rel=2e-3)


@pytest.mark.parametrize("seed", [*range(20), 39, 102])
def test_cls_is_five_percent_at_each_limit(seed):
    model = sq.Workspace(random_workspace(seed))
    limit = model.upper_limit()
    assert model.cls(limit.observed).observed == pytest.approx(0.05, rel=1e-4)
    for place, value in enumerate(limit.expected):
        assert model.cls(value).expected[place] == pytest.approx(0.05, rel=1e-4)


@pytest.mark.parametrize("signal", [1e-7, 1e-2, 1e6])
def test_a_limit_is_found_wherever_it_lies(signal):
    usual = sq.Workspace(counting([1], [50], [55], RATE)).upper_limit()
    model = sq.Workspace(counting([signal], [50], [55], RATE))
    limit = model.upper_limit()
    assert limit.observed * signal == pytest.approx(usual.observed, rel=1e-6)
    np.testing.assert_allclose(limit.expected * signal, usual.expected, rtol=1e-6)
    assert ("beyond the bound mu <= 10" in repr(limit)) == (signal < 1)


def test_far_tails_and_the_null():
    model = sq.Workspace(counting([1000], [1e4], [5000]))
    assert 0 < model.cls(0.1).observed < 1e-20
    assert model.cls(0).observed == 1
    assert model.cls(model.upper_limit().observed).observed == pytest.approx(0.05, rel=1e-5)


def test_low_yields_and_hidden_signals_are_named():
    free_of_background = sq.Workspace(counting([3, 0.1], [0, 900], [0, 900]))
    assert free_of_background.upper_limit().expected[2] == pytest.approx(1.96**2 / 6, rel=1e-3)
    assert sq.Workspace(counting([3], [0], [0])).sensitivity().significance == np.inf
    assert "-2 events in bin 1" in repr(
        sq.Workspace(counting([3, 1], [9, -2], [9, 0])).sensitivity()
    )
    for result in (free_of_background.sensitivity(), free_of_background.upper_limit()):
        assert "too few for the asymptotic" in repr(result)
    found = sq.Workspace(counting([5], [50], [50], modifier("k", "normfactor"))).sensitivity()
    assert found.sigma == np.inf and found.significance < 1e-4 and "can mimic mu" in repr(found)
    # The background can stand down until its factor reaches zero.
    assert deviance(50, 5 * found.limit) == pytest.approx(1.959964**2, rel=1e-5)
    no_signal = sq.Workspace(counting([0], [50], [50])).upper_limit()
    assert no_signal.observed == np.inf and "is infinite" in repr(no_signal)


@pytest.mark.parametrize("name", ["mu", "rate"])
def test_a_profile_crosses_where_conditional_fits_do(name):
    spec = search((100, 55, 30))
    result = sq.Workspace(spec).profile(None if name == "mu" else name, grid=5)
    assert (result.interest, result.loglik) == (
        name,
        pytest.approx(sq.Workspace(spec).fit().loglik),
    )
    for end in result.interval:
        assert fixed_at(spec, name, end).loglik == pytest.approx(result.threshold, abs=1e-5)


def test_a_bins_own_factor_and_a_function_are_profiled():
    model = sq.Workspace(search((100, 55, 30)))
    own, fit = model.profile("stat[2]", grid=0), model.fit()

    def loss(rest):
        return -model.loglik([*rest, own.interval[1]])

    assert -optimize.minimize(loss, fit.parameters[:-1]).fun == pytest.approx(
        own.threshold, abs=1e-5
    )
    doubled = model.profile(lambda p: 2 * p["mu"], grid=0).interval
    np.testing.assert_allclose(doubled, 2 * np.array(model.profile(grid=0).interval), rtol=1e-4)


def test_impacts_are_those_of_refits():
    spec = search((100, 55, 30))
    model = sq.Workspace(spec)
    fit, ranking = model.fit(), model.rank_nuisances()
    assert sorted(ranking.names) == ["rate", "stat[0]", "stat[1]", "stat[2]"]
    assert (np.diff(np.maximum(abs(ranking.impacts), abs(ranking.impacts_down))) <= 0).all()
    place, error = ranking.names.index("rate"), fit.standard_errors[fit.names.index("rate")]
    for sign, impacts in ((1, ranking.impacts), (-1, ranking.impacts_down)):
        moved = fixed_at(spec, "rate", fit["rate"] + sign * error)["mu"] - fit["mu"]
        assert impacts[place] == pytest.approx(moved, abs=1e-6)
    assert ranking.pulls[ranking.names.index("stat[1]")] == pytest.approx((fit["stat[1]"] - 1) * 20)


def test_a_bound_on_the_estimate_does_not_hide_impacts():
    deficit = sq.Workspace(counting([5], [50], [40], RATE))
    assert deficit.fit()["mu"] == 0
    assert deficit.rank_nuisances().impacts == pytest.approx([-1], rel=1e-5)


def test_limits_hold_where_free_factors_can_mimic_the_signal():
    model = sq.Workspace(random_workspace(357)).merged({"Z": [0, 1, 2, 4]})
    assert "converge" not in " ".join(model.upper_limit().problems + model.sensitivity().problems)
    assert model.cls(model.upper_limit().observed).observed == pytest.approx(0.05, rel=1e-4)


def test_channels_longer_than_a_block_add_up_like_short_ones():
    spec = large_workspace(n_channels=2, n_bins=300, n_parameters=12)
    model, peer = sq.Workspace(spec), pyhf.Workspace(spec, validate=False)
    fit, built = model.fit(), peer.model(validate=False)
    assert fit.loglik == pytest.approx(built.logpdf(fit.parameters, peer.data(built))[0], rel=1e-11)
    step = fit.covariance[fit.names.index("mu")] / fit.standard_errors[fit.names.index("mu")] / 100
    falls = [fit.loglik - model.loglik(fit.parameters + side * step) for side in (1, -1)]
    assert falls == pytest.approx([5e-5, 5e-5], rel=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.cls(-1), "zero or more"),
        (lambda m: m.cls(np.nan), "mu has NaN"),
        (lambda m: m.upper_limit(95), "such as 0.95"),
        (lambda m: m.profile("nu"), "a name from .parameters"),
        (lambda m: m.loglik({"nu": 1}), "no parameter 'nu'"),
        (lambda m: m.yields([1, 2]), "2 values; the model has 5"),
        (lambda _: sq.Workspace(search(parameters=[{"name": "mu", "fixed": True}])).cls(), "fixed"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sq.ScoreQuantError, match=message):
        call(sq.Workspace(search()))


def test_published_models(shared):
    folder = shared / "data" / "workspaces"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        model = sq.Workspace(folder / f"{name}.json.gz")
        found, fit, limit = model.sensitivity(), model.fit(), model.upper_limit()
        assert "converge" not in " ".join(found.problems + fit.problems + limit.problems)
        for figure, value in expected["as_given"].items():
            assert getattr(found, figure) == pytest.approx(value, rel=5e-5), name
        figures = {
            "estimate": (fit[model.interest], 1e-5),
            "twice_nll": (-2 * fit.loglik, 1e-8),
            "limit": (limit.observed, 1e-3),
            "expected_limit": (limit.expected[2], 1e-3),
            "cls_at_1": (model.cls(1).observed, 2e-5),
            "expected_cls_at_1": (model.cls(1).expected, 2e-5),
        }
        for figure, value in expected.get("observed", {}).items():
            np.testing.assert_allclose(figures[figure][0], value, rtol=figures[figure][1])
        peer = pyhf.Workspace(model.spec, validate=False)
        built = peer.model(validate=False)
        assert fit.loglik == pytest.approx(built.logpdf(fit.parameters, peer.data(built))[0], 1e-9)
