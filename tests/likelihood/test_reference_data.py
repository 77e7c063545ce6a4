"""Real data through the general profiler, from plain starts and without derivatives."""

import numpy as np
import pytest
from scipy.special import expit

import reference_likelihoods as models
import scorequant as sq


@pytest.fixture(scope="module")
def expected(shared):
    return models.expected(shared)


def close(values):
    return pytest.approx(np.array(values, dtype=float), abs=1e-6)


@pytest.mark.parametrize("name", ["sexF", "sexM", "ldose"])
def test_budworm(shared, expected, name):
    case = expected["budworm"]
    result = sq.profile_likelihood(
        models.budworm(shared)[0], dict.fromkeys(case["se"], 0), interest=name
    )
    assert result.loglik == close(case["loglik"])
    assert result.interval == close(case["ci95"][name])
    assert result.fit.standard_errors == close(list(case["se"].values()))


def test_mroz_in_half_the_calls_of_minuit(shared, expected):
    case = expected["mroz_wooldridge"]
    result = sq.profile_likelihood(
        *models.heckman(*models.mroz(shared, "wooldridge")), interest=-1, n_starts=1
    )
    assert result.loglik == close(case["loglik"])
    assert result.interval == close(case["ci95_atanh_rho"])
    assert result.fit.standard_errors == pytest.approx(list(case["se"].values()), rel=1e-4)
    assert result.fit.calls["loglik"] < (1335 + 4588) / 2


def test_greenes_specification_leaves_the_textbook_maximum(shared, expected):
    case = expected["mroz_greene"]
    rho, profile = np.array(case["profile_rho_loglik"]).T
    loglik, start = models.heckman(*models.mroz(shared, "greene"))
    result = sq.profile_likelihood(
        loglik, start, interest=lambda p: np.tanh(p[-1]), grid=rho, n_starts=1
    )
    assert result.fit.start_loglik == close(case["local_mode"]["loglik"])
    assert result.loglik == close(case["global_mode"]["loglik"])
    assert result.interval == close(case["global_mode"]["ci95_rho"])
    assert result.profile == close(profile)
    assert sq.fit_likelihood(loglik, start).loglik == close(result.loglik)


@pytest.mark.parametrize("model", [f"BRD{k}" for k in range(1, 10)])
def test_the_slovenian_models(shared, expected, model):
    case = expected["slovenia_brd"][model]
    loglik, names = models.slovenia(shared, model)
    start = dict.fromkeys(names, 0)
    search = {} if model in ("BRD2", "BRD4") else {"n_starts": 1}
    theta = sq.profile_likelihood(loglik, start, interest=lambda p: expit(p[0]), grid=0, **search)
    assert theta.loglik == close(case["loglik"])
    assert theta.interval == close(case["ci95_theta"])
    assert theta.attained
    assert theta.fit.standard_errors == pytest.approx(list(case["se"].values()), rel=1e-2)
    if "psi_name" in case:
        psi = sq.profile_likelihood(loglik, start, interest=case["psi_name"], grid=0, n_starts=1)
        assert psi.interval == close(case["ci95_psi"])


def test_the_overparametrised_slovenian_model(shared, expected):
    case = expected["slovenia_unrestricted"]
    loglik, names = models.slovenia(shared, "unrestricted")
    result = sq.profile_likelihood(loglik, dict.fromkeys(names, 0), grid=[0.75, 1.5], n_starts=1)
    assert result.loglik == close(case["loglik"])
    assert expit(result.interval) == close(case["ci95_theta"])
    assert expit(result.flat_range) == close(case["flat_theta"])
    assert [point.flag for point in result.points] == ["not attained", "flat"]


def test_the_unattained_slovenian_supremum(shared, expected):
    case = expected["slovenia_boundary"]
    psi, profile = np.array(case["profile_psi_loglik"]).T
    loglik = models.binary_selection(*models.slovenia_boundary(shared))
    result = sq.profile_likelihood(loglik, np.zeros(4), interest=3, grid=psi)
    assert (result.estimate, result.attained) == (np.inf, False)
    assert result.loglik == close(case["sup_loglik"])
    assert result.interval == close(case["ci95_psi"])
    assert result.profile == close(profile)


def test_the_edinburgh_ridge(shared, expected):
    case = expected["edinburgh_ridge"]
    psi, intercept = np.array(case["out_const_along_profile"]).T
    loglik = models.binary_selection(*models.edinburgh(shared))
    result = sq.profile_likelihood(loglik, np.zeros(9), interest=8, grid=psi)
    assert result.profile == close([case["mar"]["loglik"]] * psi.size)
    assert result.interval == result.flat_range == (-np.inf, np.inf)
    assert result.nuisance[:, 0] == pytest.approx(intercept, abs=1e-5)
    assert "x0" in result.ridge


def test_the_antidepressant_trial(shared, expected):
    case = expected["antidepressant_dk"]["mnar"]
    result = sq.profile_likelihood(
        *models.dropout(*models.antidepressant(shared)), interest=-1, grid=0, n_starts=1
    )
    assert result.loglik == close(case["loglik"])
    assert result.interval == close(case["ci95_psi"])
