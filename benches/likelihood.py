"""Profile likelihoods beside iminuit: a fit, a 95% interval and a 41-point profile.

Run from a clone that has ../shared/data beside it: python benches/likelihood.py
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from iminuit import Minuit
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, log_expit
from scipy.stats import chi2

import scorequant as sq
from harness import header, row

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
sys.path.insert(0, str(ROOT / "tests"))
import reference_likelihoods as models  # noqa: E402


class Counted:
    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, p):
        self.calls += 1
        return -self.function(p)


def minuit(loglik, start, grid, gradient=None):
    """MIGRAD, MINOS and mnprofile for the last parameter, with iminuit's defaults."""
    cost, slope = Counted(loglik), Counted(gradient)
    fit = Minuit(cost, start, grad=slope if gradient else None)
    fit.errordef = Minuit.LIKELIHOOD
    name, interval = fit.parameters[-1], np.full(2, np.nan)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if fit.migrad().valid:
            error = fit.minos(name, cl=0.95).merrors[name]
            interval = fit.values[name] + np.array([error.lower, error.upper])
        if len(grid):
            fit.mnprofile(name, grid=grid)
    return interval, cost.calls + slope.calls


def error_of(interval, exact):
    exact = np.array(exact, dtype=float)
    with np.errstate(invalid="ignore"):
        return f"{np.where(exact == interval, 0, np.abs(exact - interval)).max():.0e}"


def best_time(job, repeats):
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = job()
        times.append(time.process_time() - started)
    return min(times), result


def logistic_gaussian(y, x, z, n_nodes=20):
    seen, k = ~np.isnan(y), x.shape[1]
    y1, x1, z1, x0, z0 = y[seen], x[seen], z[seen], x[~seen], z[~seen]
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    weights = weights / weights.sum()

    def loglik(p):
        sigma, gamma, psi = np.exp(p[k]), p[k + 1 : -1], p[-1]
        u = (y1 - x1 @ p[:k]) / sigma
        missing = expit((z0 @ gamma + psi * (x0 @ p[:k]))[:, None] + psi * sigma * nodes) @ weights
        density = -0.5 * u @ u - y1.size * (p[k] + 0.5 * np.log(2 * np.pi))
        return density + log_expit(-(z1 @ gamma) - psi * y1).sum() + np.log(missing).sum()

    return loglik


def count_calls(expected):
    mroz, trial = models.mroz(SHARED, "wooldridge"), models.antidepressant(SHARED)
    budworm, budworm_gradient = models.budworm(SHARED)
    brd2 = models.slovenia(SHARED, "BRD2")[0]
    cases = [
        ("budworm", budworm, np.zeros(3), budworm_gradient, expected["budworm"]["ci95"]["ldose"]),
        ("Slovenia, BRD2", brd2, np.zeros(7), None, expected["slovenia_brd"]["BRD2"]["ci95_psi"]),
        (
            "Mroz",
            *models.heckman(*mroz),
            partial(sq.selection.Heckman(*mroz).gradient, working=True),
            expected["mroz_wooldridge"]["ci95_atanh_rho"],
        ),
        (
            "antidepressant",
            *models.dropout(*trial),
            sq.selection.Dropout(*trial, z=1).gradient,
            expected["antidepressant_dk"]["mnar"]["ci95_psi"],
        ),
    ]
    cases.append(("100 groups, some separated", *separated_groups()))
    header(
        "likelihood",
        "parameters",
        "gradient",
        "iminuit",
        "default",
        "ratio",
        "`n_starts=1`",
        "iminuit's error",
        "our error",
    )
    for name, loglik, start, known, exact in cases:
        for gradient in [None, known] if known else [None]:
            grid = np.linspace(*exact, 41 if start.size < 100 else 0)
            profile = partial(sq.profile_likelihood, interest=-1, grid=grid, gradient=gradient)
            single, default = profile(loglik, start, n_starts=1), profile(loglik, start)
            interval, calls = minuit(loglik, start, grid, gradient)
            least, ours = (sum(result.fit.calls.values()) for result in (single, default))
            counts = f"{calls:,}", f"{ours:,}", f"{ours / calls:.2f}", f"{least:,}"
            errors = error_of(interval, exact), error_of(default.interval, exact)
            row(name, start.size, "yes" if gradient else "no", *counts, *errors)


def separated_groups():
    """A logistic regression with an effect for each group, and its interval by nested searches."""
    rng = np.random.default_rng(0)
    treated = np.tile([0, 1], 4)
    chances = expit(rng.normal(0, 0.6, (100, 1)) - 0.7 + 0.5 * treated)
    y = rng.random((100, 8)) < chances

    def loglik(p, y=y):
        index = p[:-1, None] + p[-1] * treated
        return np.sum(y * index - np.logaddexp(0, index))

    def profile(effect):  # the separated groups add nothing in the limit
        mixed = y[y.any(axis=1) & ~y.all(axis=1)]
        levels = [
            brentq(lambda a, k=k: expit(a + effect * treated).sum() - k, -20, 20)
            for k in mixed.sum(axis=1)
        ]
        return loglik(np.array([*levels, effect]), mixed)

    top = minimize_scalar(lambda effect: -profile(effect))
    threshold = -top.fun - chi2.ppf(0.95, 1) / 2
    exact = [brentq(lambda v: profile(v) - threshold, top.x, top.x + far) for far in (-1, 1)]
    return loglik, np.zeros(101), None, exact


def time_model(name, build, data, loglik, exact=None):
    model = build(*data)
    interest = model.working_names[-1]
    grid = np.linspace(*np.clip(model.profile(interest, grid=0).interval, -6, 12), 41)
    ours, result = best_time(lambda: build(*data).profile(interest, grid=grid), 5)
    theirs, (interval, _) = best_time(lambda: minuit(loglik, model.working_start, grid), 2)
    times = f"{theirs * 1e3:,.0f} ms", f"{ours * 1e3:,.0f} ms", f"{theirs / ours:.1f}"
    ours_error = error_of(result.interval, exact) if exact else "-"
    row(name, *times, error_of(interval, exact or result.interval), ours_error)


def time_models(expected):
    header("model", "iminuit", "ours", "ratio", "iminuit's error", "our error")
    heckman, logistic = sq.selection.Heckman, sq.selection.LogisticSelection
    for name, case in [
        ("wooldridge", expected["mroz_wooldridge"]),
        ("greene", expected["mroz_greene"]["global_mode"]),
    ]:
        data = models.mroz(SHARED, name)
        time_model(
            f"`Heckman`, Mroz ({name.title()})",
            heckman,
            data,
            models.heckman(*data)[0],
            case["ci95_atanh_rho"],
        )
    data = models.meps(SHARED)
    time_model("`Heckman`, MEPS", heckman, data, models.heckman(*data)[0])
    time_model("`LogisticSelection`, MEPS", logistic, data, logistic_gaussian(*data))
    data, exact = models.antidepressant(SHARED), expected["antidepressant_dk"]["mnar"]["ci95_psi"]
    time_model(
        "`Dropout`, antidepressant",
        partial(sq.selection.Dropout, z=1),
        data,
        models.dropout(*data)[0],
        exact,
    )
    for name, key, read in [
        ("Slovenia", "slovenia_boundary", models.slovenia_boundary),
        ("Edinburgh", "edinburgh_ridge", models.edinburgh),
    ]:
        *data, weights = read(SHARED)
        build = partial(logistic, family="bernoulli", weights=weights)
        time_model(
            f"`LogisticSelection`, {name}",
            build,
            data,
            models.binary_selection(*data, weights),
            expected[key]["ci95_psi"],
        )


if __name__ == "__main__":
    if not (SHARED / "data").is_dir():
        sys.exit("this benchmark needs the reference data in ../shared/data")
    reference = models.expected(SHARED)
    count_calls(reference)
    time_models(reference)
