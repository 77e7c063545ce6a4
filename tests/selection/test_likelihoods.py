"""The models' likelihoods, derivatives and maxima on simulated data, against SciPy."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit, log_expit, logsumexp

import reference_likelihoods as models
import scorequant as sq
from scorequant.selection import quadrature

selection = sq.selection


def simulate(kind, n=200, seed=0, level=1.0):
    rng = np.random.default_rng(seed)
    x = models.design(rng.normal(size=n))
    z, eta, noise = models.design(x[:, 1], rng.normal(size=n)), x @ [level, 0.5], rng.normal(size=n)
    if kind in ("heckman", "probit"):
        seen = z @ [0.3, 0.5, 1] + 0.8 * noise + 0.6 * rng.normal(size=n) > 0
        y = eta + noise if kind == "heckman" else eta + noise > level
        return np.where(seen, y, np.nan), x, z
    if kind == "dropout":
        y = eta[:, None] + rng.normal(size=(n, 3)).cumsum(axis=1)
        stays = rng.random((n, 3)) > expit(-2 + 0.4 * y) * [0, 1, 1]
        return np.where(np.logical_and.accumulate(stays, axis=1), y, np.nan), x
    y = {
        "gaussian": eta + noise,
        "bernoulli": rng.random(n) < expit(eta),
        "poisson": rng.poisson(np.exp(eta)),
    }[kind]
    return np.where(rng.random(n) < expit(z[:, 2] - 1 + (y - y.mean()) / y.std()), np.nan, y), x, z


def build(kind, *data, **options):
    if kind in ("heckman", "dropout"):
        return getattr(selection, kind.title())(*data, **options)
    if kind == "probit":
        return selection.Heckman(*data, family="bernoulli", **options)
    return selection.LogisticSelection(*data, family=kind, **options)


KINDS = ["heckman", "probit", "gaussian", "bernoulli", "poisson", "dropout"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("effect", [0.0, -0.7, 4.0])
def test_derivatives_match_differences(kind, effect):
    model = build(kind, *simulate(kind))
    p = model.start + 0.1 * np.sin(np.arange(model.start.size))
    p[-1] = np.tanh(effect / 2) if kind in ("heckman", "probit") else effect
    steps = 1e-6 * np.eye(p.size)
    for function, derivative in ((model.loglik, model.gradient), (model.gradient, model.hessian)):
        differences = np.array([function(p + step) - function(p - step) for step in steps]) / 2e-6
        assert derivative(p) == pytest.approx(differences, abs=1e-7 * np.abs(differences).max())


@pytest.mark.parametrize("sd", [0, 0.35, 0.75, 1.25, 1.9, 1.91, 5, 40])
def test_the_logistic_normal_integral(sd):
    m = np.array([-800, -30, -3, 0, 0.7, 8, 50])
    t = np.linspace(-60, 60, 120_001)
    exact = logsumexp(log_expit(m[:, None] + sd * t) + stats.norm.logpdf(t), axis=1) + np.log(1e-3)
    assert quadrature.LogisticNormal(m, np.full(m.size, sd**2), 0).log == pytest.approx(
        exact, abs=2e-11
    )


@pytest.mark.parametrize(
    ("kind", "level"), [("gaussian", 1), ("bernoulli", 1), ("poisson", 1), ("poisson", 8)]
)
@pytest.mark.parametrize("effect", [-3, 0.4, 6])
def test_logistic_selection_against_brute_force(kind, level, effect):
    y, x, z = simulate(kind, 25, level=level)
    model = build(kind, y, x, z)
    p = model.working_start.copy()
    p[-1] = psi = effect / np.nanstd(y)
    p[-4] -= psi * np.nanmean(y)
    total = 0.0
    for value, eta, index in zip(y, x @ p[:2], z @ p[-4:-1], strict=True):
        law = {
            "gaussian": stats.norm(eta, np.exp(p[2])),
            "bernoulli": stats.bernoulli(expit(eta)),
            "poisson": stats.poisson(np.exp(eta)),
        }[kind]
        density = law.logpdf if kind == "gaussian" else law.logpmf
        if not np.isnan(value):
            total += density(value) + log_expit(-index - psi * value)
        elif kind == "gaussian":
            t = np.linspace(eta - 15, eta + 15, 6001)
            total += np.log(integrate.trapezoid(law.pdf(t) * expit(index + psi * t), t))
        else:
            k = np.arange(30_000)
            total += logsumexp(density(k) + log_expit(index + psi * k))
    assert model.loglik(p, working=True) == pytest.approx(total, abs=1e-8)


def test_heckman_and_dropout_against_plain_versions():
    for kind, plain in (("heckman", models.heckman), ("dropout", models.dropout)):
        data = simulate(kind)
        model = build(kind, *data, **({"z": 1} if kind == "dropout" else {}))
        p = model.working_start + 0.2 * np.cos(np.arange(model.start.size))
        assert model.loglik(p, working=True) == pytest.approx(plain(*data)[0](p), abs=1e-9)


def test_nodes_are_added_until_they_change_nothing(monkeypatch):
    model = build("gaussian", *simulate("gaussian"))
    fine = model.profile(grid=5)
    monkeypatch.setattr(quadrature, "_HERMITE_LADDER", ((1.9, 8),))
    assert abs(model.loglik(fine.parameters) - fine.loglik) > 5e-7
    refined = model.profile(grid=fine.grid)
    assert refined.fit.integration_error < 1e-7
    assert refined.profile == pytest.approx(fine.profile, abs=2e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_interval_ends_against_bfgs(kind):
    model = build(kind, *simulate(kind, 600, seed=1))
    result = model.profile(model.working_names[-1], grid=0)
    ends = [end for end in result.interval if np.isfinite(end)]
    assert ends
    for end in ends:
        peer = optimize.minimize(
            lambda q, end=end: (
                -model.loglik([*q, end], working=True),
                -model.gradient([*q, end], working=True)[:-1],
            ),
            model.working_start[:-1],
            jac=True,
        )
        assert -peer.fun == pytest.approx(result.threshold, abs=1e-6)


@pytest.mark.parametrize("seed", [0, 4, 6])
def test_two_models_share_their_limit_of_certain_selection(seed):
    # As rho -> 1 and psi -> -inf, both hide exactly the outcomes below a linear threshold.
    data = simulate("heckman", 60, seed)
    heckman, logistic = build("heckman", *data).profile(grid=5), build("gaussian", *data).fit()
    assert heckman.loglik == pytest.approx(logistic.loglik, abs=1e-6)
    assert (heckman.estimate, heckman.attained, heckman.interval_kinds[1]) == (1, False, "bound")
    assert logistic.diverging["psi"] == -np.inf


@pytest.mark.parametrize("kind", ["heckman", "gaussian", "dropout"])
def test_units_of_the_data_do_not_matter(kind):
    y, x, *z = simulate(kind, 400)
    plain = build(kind, y, x, *z).profile(grid=0)
    scaled = build(
        kind, 1e5 * y + 3e6, x * [1, 1e-7] + [0, 2e-4], *(1e6 * one for one in z)
    ).profile(grid=0)
    factor = 1 if kind == "heckman" else 1e5
    assert factor * np.array(scaled.interval) == pytest.approx(plain.interval, abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_are_repeats(kind):
    data = simulate(kind)
    counts = np.arange(200) % 3
    repeated = build(kind, *(np.repeat(one, counts, axis=0) for one in data)).fit()
    weighted = build(kind, *data, weights=counts).fit()
    assert weighted.loglik == pytest.approx(repeated.loglik, abs=1e-7)


def test_sensitivity_at_zero_is_least_squares():
    y, x, z = simulate("heckman")
    table = selection.Heckman(y, x, z).sensitivity(
        {"slope": "out:x1", "sum": lambda p: p[3] + p[4]}, grid=[0, 0.5]
    )
    seen = ~np.isnan(y)
    beta, squares = np.linalg.lstsq(x[seen], y[seen])[:2]
    covariance = squares / seen.sum() * np.linalg.inv(x[seen].T @ x[seen])
    assert table.to_frame().loc[
        0, ["slope", "se(slope)", "sum", "se(sum)"]
    ].tolist() == pytest.approx(
        [beta[1], covariance[1, 1] ** 0.5, beta.sum(), covariance.sum() ** 0.5], abs=1e-6
    )


def test_a_contour_touches_the_profile():
    model = build("heckman", *simulate("heckman"))
    profile = model.profile(grid=[0.5])
    sigma = profile.nuisance[0, -1]
    contour = model.contour(("rho", "sigma"), grid=([0.5, 2], [-1, sigma, 1.1 * sigma]))
    assert (
        contour.profile[0, 1]
        == contour.profile.max()
        == pytest.approx(profile.profile[0], abs=1e-7)
    )
    assert (contour.status == "infeasible").sum() == 4
