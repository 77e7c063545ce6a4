"""Small data sets for each selection model, and a many-start profile by SciPy to judge them by."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

import scorequant as sq

KINDS = ("heckman", "probit", "gaussian", "bernoulli", "poisson", "dropout")


def small_model(kind, seed):
    """60 to 300 rows, heavy tails and no instrument; and the name of the treatment's effect."""
    rng, n = np.random.default_rng(seed), (60, 120, 300)[seed % 3]
    a, treated = rng.normal(size=n), rng.integers(2, size=n)
    x, error = np.column_stack([np.ones(n), a, treated]), rng.standard_t(5, size=n)
    if kind in ("heckman", "probit"):
        seen = 0.4 + 0.7 * a + 0.5 * error + rng.normal(size=n) > 0
        y = 1 + a + treated + error if kind == "heckman" else (a + treated) / 2 + error > 0.5
        family = "gaussian" if kind == "heckman" else "bernoulli"
        return sq.selection.Heckman(np.where(seen, y, np.nan), x, x, family=family), "out:x2"
    if kind == "dropout":
        y = rng.standard_t(5, size=(n, 3)).cumsum(axis=1) - np.outer(treated, [0, 0.5, 1])
        stays = np.logical_and.accumulate(rng.random((n, 3)) > expit(0.4 * y - 1.7) * [0, 1, 1], 1)
        return sq.selection.Dropout(np.where(stays, y, np.nan), x[:, ::2]), "v2:x1"
    y = {
        "gaussian": 1 + a + treated + error,
        "bernoulli": rng.random(n) < expit(a + treated - 0.5),
        "poisson": rng.poisson(np.exp(0.5 + 0.4 * a + 0.3 * treated)),
    }[kind]
    y = np.where(rng.random(n) < expit(0.4 * y + 0.3 * a - 1.3), np.nan, y)
    return sq.selection.LogisticSelection(y, x, x[:, :2], family=kind), "out:x2"


def climb(model, start, held):
    """BFGS on the working parameters, with those in ``held`` left as they start."""
    free, p = np.delete(np.arange(start.size), held), start.copy()

    def loss(z):
        p[free] = np.clip(z, -1e6, 1e6)
        value, slope = model.loglik(p, working=True), model.gradient(p, working=True)[free]
        return (-value, -slope) if np.isfinite(value + slope.sum()) else (1e10, np.zeros(z.size))

    found = minimize(loss, start[free], jac=True, options={"maxiter": 100, "gtol": 1e-3})
    p[free] = found.x
    return -found.fun, p


def many_start_profile(model, index=None, value=None):
    """The best point with one parameter held, or none, from ten effects and two random starts."""
    rng, start, held = np.random.default_rng(0), model.working_start.copy(), []
    if index is not None:
        start[index], held = value, [index]
    effects = (0.4, 1, 2, 3.5, 6) if "rho" in model.names else (0.4, 1.2, 3, 8, 30)
    ends = [
        climb(model, start + rng.normal(size=start.size) * ~np.isin(range(start.size), held), held)
        for _ in range(2)
    ]
    for side in (-1, 1):
        p = start
        for effect in effects:
            p = climb(model, np.append(p[:-1], side * effect), [*held, -1])[1]
            ends.append(climb(model, p, held))
    return max(ends, key=lambda end: end[0])


def left_out(model, result):
    """How far the likelihood rises above the threshold just outside the set, in deviance."""
    index = model.names.index(result.interest)
    ends = [(piece.low, -1) for piece in result.pieces] + [(p.high, 1) for p in result.pieces]
    outside = [end + side * 1e-3 for end, side in ends if not np.isinf(end)]
    if np.isnan(outside).any():
        return np.inf
    heights = [many_start_profile(model, index, value)[0] for value in outside]
    return 2 * (max(heights, default=-np.inf) - result.threshold)
