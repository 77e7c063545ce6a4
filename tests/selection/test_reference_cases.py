"""The built-in models on real data, from their default starts."""

import numpy as np
import pytest

import reference_likelihoods as models
import scorequant as sq

selection = sq.selection


@pytest.fixture(scope="module")
def expected(shared):
    return models.expected(shared)


def close(values, tolerance=1e-6):
    return pytest.approx(np.array(values, dtype=float), abs=tolerance)


def test_mroz_with_a_formula(shared, expected):
    case = expected["mroz_wooldridge"]
    model = selection.Heckman.from_formula(
        "log(wage) ~ educ + exper + I(exper**2)",
        "lfp ~ nwifeinc + educ + exper + I(exper**2) + age + kids5 + kids618",
        models.read(shared, "mroz87"),
    )
    rho, profile = np.array(case["profile_rho_loglik"]).T
    result = model.profile("rho", grid=[*rho, 1, -1.5])
    assert result.loglik == close(case["loglik"])
    assert result.interval == close(case["ci95_rho"])
    assert result.profile == close([*profile, -np.inf, -np.inf])
    assert model.profile("atanh_rho", grid=0).interval == close(case["ci95_atanh_rho"])
    fit, errors = model.fit(), list(case["se"].values())
    assert fit.parameters == close(
        [*list(case["estimates"].values())[:-2], case["sigma"], case["rho"]]
    )
    assert fit.standard_errors[:-2] == close(errors[:-2])
    assert fit.standard_errors[-2:] == close(
        errors[-2:] * np.array([fit["sigma"], 1 - fit["rho"] ** 2])
    )


def test_greenes_specification(shared, expected):
    case = expected["mroz_greene"]
    model = selection.Heckman(*models.mroz(shared, "greene"))
    rho, profile = np.array(case["profile_rho_loglik"]).T
    result = model.profile("rho", grid=rho)
    assert result.loglik == model.fit().loglik == close(case["global_mode"]["loglik"])
    assert result.interval == close(case["global_mode"]["ci95_rho"])
    assert result.profile == close(profile)
    assert model.fit(n_starts=1).loglik == close(case["local_mode"]["loglik"])
    assert model.fit(n_starts=1, start={"rho": 0.9}).loglik == close(result.loglik)


def test_greenes_profile_comes_back_above_the_threshold_next_to_one(shared):
    data = models.mroz(shared, "greene")
    result = selection.Heckman(*data).profile("atanh_rho", grid=[5, 8])
    assert (result.profile > result.threshold).tolist() == [False, True]
    plain = models.heckman(*data)[0]
    witness = [*result.nuisance[1, :-1], np.log(result.nuisance[1, -1]), 8]
    assert plain(np.array(witness)) == close(result.profile[1])
    assert (result.pieces[1].low, result.pieces[1].high) == close([7.004349, np.inf], 1e-5)


def test_meps_against_the_general_profiler(shared):
    data = models.meps(shared)
    general = sq.profile_likelihood(*models.heckman(*data), interest=-1, grid=0, n_starts=1)
    assert selection.Heckman(*data).profile(grid=0).interval == close(np.tanh(general.interval))


def test_the_unattained_slovenian_supremum(shared, expected):
    case = expected["slovenia_boundary"]
    y, x, z, weights = models.slovenia_boundary(shared)
    model = selection.LogisticSelection(y, x, z, family="bernoulli", weights=weights)
    psi, profile = np.array(case["profile_psi_loglik"]).T
    result = model.profile("psi", grid=psi)
    assert result.loglik == close(case["sup_loglik"])
    assert result.profile == close(profile)
    assert result.interval == close(case["ci95_psi"])
    assert (result.estimate, result.interval_kinds) == (np.inf, ("crossing", "open"))
    assert model.fit().diverging == {"mis:z0": -np.inf, "psi": np.inf}


def test_the_edinburgh_ridge_and_its_sensitivity(shared, expected):
    case = expected["edinburgh_ridge"]
    data = models.read(shared, "edinburgh_sos")
    data = data.assign(
        y=data.sexact.map({"yes": 1, "no": 0}),
        female=1 * (data.gender == "female"),
        mdv=1 * (data.faculty == "mdv"),
    )
    model = selection.LogisticSelection.from_formula(
        "y ~ female * mdv", "~ female * mdv", data, family="bernoulli", weights="count"
    )
    psi, intercept = np.array(case["out_const_along_profile"]).T
    table = model.sensitivity(grid=[*psi, -1e-3, 1e-3])
    assert table.profile.profile == close([case["mar"]["loglik"]] * 9)
    assert table.profile.interval == table.profile.flat_range == (-np.inf, np.inf)
    assert table.estimates["out:Intercept"][:-2] == close(intercept, 1e-5)
    slopes = [(values[-1] - values[-2]) / 2e-3 for values in table.estimates.values()]
    assert slopes == close(list(case["dlambda_dpsi_at_0"].values()), 1e-4)
    assert "out:Intercept" in table.profile.ridge


def test_the_antidepressant_trial(shared, expected):
    case = expected["antidepressant_dk"]
    data = models.read(shared, "antidepressant").eval("drug = 1 * (therapy == 'DRUG')")
    arguments = {"subject": "patient", "visit": "visit"}
    with pytest.raises(sq.ScoreQuantError, match="patient 3618 misses a visit and returns"):
        selection.Dropout.from_formula("change ~ drug", data, **arguments)
    model = selection.Dropout.from_formula(
        "change ~ I(basval - 18) + drug", data, dropout="~ 1", gaps="drop", **arguments
    )
    psi, profile = np.array(case["profile_psi_loglik_100_nodes"]).T
    table = model.sensitivity("v7:drug", grid=psi)
    fit, mnar = table.profile.fit, case["mnar"]
    assert fit.loglik == close(mnar["loglik"])
    assert fit.parameters == close(list(mnar["estimates"].values()))
    assert fit.standard_errors == close(list(mnar["se"].values()))
    assert fit.names[12:] == tuple(mnar["estimates"])[12:]
    assert fit.integration_error < 1e-9
    assert model.covariance(fit.parameters) == close(mnar["covariance"], 1e-5)
    assert table.profile.interval == close(mnar["ci95_psi"])
    assert table.profile.profile == close(profile, 1e-5)  # the reference has 100 fixed nodes
    assert table.estimates["v7:drug"] == close(np.array(case["v7_drug_along_profile"])[:, 1], 1e-5)
    assert model.profile("v7:drug", grid=0).interval == close(mnar["ci95_v7_drug"])
