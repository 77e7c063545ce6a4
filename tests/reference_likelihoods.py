"""The reference likelihoods in plain NumPy, written as a user would and without derivatives."""

import json

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln, log_ndtr


def expected(shared):
    cases = json.loads((shared / "data/likelihoods/expected.json").read_text())["cases"]
    return {name: case["computed"] for name, case in cases.items()}


def read(shared, name):
    return pd.read_csv(shared / "data/likelihoods" / f"{name}.csv")


def design(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns]).astype(float)


def mroz(shared, specification):
    d = read(shared, "mroz87")
    wage = d.wage.where(d.lfp == 1).to_numpy()
    if specification == "greene":
        z = design(d.age, d.age**2, d.faminc, d.kids5 + d.kids618 > 0, d.educ)
        return wage, design(d.exper, d.exper**2, d.educ, d.city), z
    z = design(d.nwifeinc, d.educ, d.exper, d.exper**2, d.age, d.kids5, d.kids618)
    return np.log(wage), design(d.educ, d.exper, d.exper**2), z


def meps(shared):
    d = read(shared, "meps2001")
    x = design(d.age, d.female, d.educ, d.blhisp, d.totchr, d.ins)
    return np.log(d.ambexp.where(d.ambexp > 0).to_numpy()), x, np.column_stack([x, d.income])


def heckman(y, x, z):
    """Selection coefficients, outcome coefficients, ln sigma, atanh rho; a least-squares start."""
    seen, q = ~np.isnan(y), z.shape[1]
    y1, x1, z1, z0 = y[seen], x[seen], z[seen], z[~seen]

    def loglik(p):
        u, rho = (y1 - x1 @ p[q:-2]) / np.exp(p[-2]), np.tanh(p[-1])
        selected = log_ndtr((z1 @ p[:q] + rho * u) / np.sqrt(1 - rho**2))
        density = -0.5 * u @ u - y1.size * (p[-2] + 0.5 * np.log(2 * np.pi))
        return log_ndtr(-z0 @ p[:q]).sum() + selected.sum() + density

    beta = np.linalg.lstsq(x1, y1)[0]
    return loglik, np.r_[np.zeros(q), beta, np.log(np.std(y1 - x1 @ beta)), 0.0]


def budworm(shared):
    d = read(shared, "budworm")
    x = np.column_stack([d.sex == "F", d.sex == "M", d.ldose]).astype(float)
    dead, n = d.dead.to_numpy(), d.n.to_numpy()
    constant = np.sum(gammaln(n + 1) - gammaln(dead + 1) - gammaln(n - dead + 1))

    def loglik(p):
        return constant + dead @ (x @ p) - n @ np.logaddexp(0, x @ p)

    def gradient(p):
        return (dead - n * expit(x @ p)) @ x

    return loglik, gradient


BRD_SLOPES = {
    "BRD1": [],
    "BRD2": ["b_j"],
    "BRD3": ["a_k"],
    "BRD4": ["b_k"],
    "BRD5": ["a_j"],
    "BRD6": ["a_j", "b_j"],
    "BRD7": ["a_k", "b_k"],
    "BRD8": ["a_j", "b_k"],
    "BRD9": ["a_k", "b_j"],
    "unrestricted": ["a_j", "a_k", "a_jk", "b_j", "b_k", "b_jk"],
}


def slovenia(shared, model):
    """A Baker-Rosenberger-DerSimonian model of the plebiscite survey, and its parameters' names."""
    d = read(shared, "slovenia").fillna("?")
    order = ["yes", "no", "?"]
    table = d.pivot_table("count", "attendance", "independence", "sum").loc[order, order]
    counts = table.to_numpy(dtype=float).ravel()
    j, k = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    terms = {"j": j, "k": k, "jk": j * k}
    slopes = BRD_SLOPES[model]
    for_a, for_b = (
        np.array([terms[s[2:]] * (s[0] == side) for s in slopes]).reshape(-1, 4) for side in "ab"
    )
    cells = np.concatenate([3 * j + k, 6 + k, 3 * j + 2, np.full(4, 8)])

    def loglik(p):
        rest = np.exp([p[1], p[2], 0.0])
        joint = np.concatenate([[expit(p[0])], expit(-p[0]) * rest / rest.sum()])
        a, b = p[3] + p[6:] @ for_a, p[4] + p[6:] @ for_b
        patterns = np.exp([0 * a, a, b, a + b + p[5]])
        return counts @ np.log(np.bincount(cells, (joint * patterns / patterns.sum(0)).ravel()))

    return loglik, ["logit_theta", "l_yn", "l_ny", "a0", "b0", "gamma", *slopes]


def binary_selection(y, x, z, weights):
    """Outcome coefficients, missingness coefficients and psi, for a binary outcome."""
    p_x = x.shape[1]

    def loglik(p):
        yes, eta = expit(x @ p[:p_x]), z @ p[p_x:-1]
        cells = [(1 - yes) * expit(-eta), yes * expit(-eta - p[-1])]
        missing = (1 - yes) * expit(eta) + yes * expit(eta + p[-1])
        return weights @ np.log(np.select([y == 0, y == 1], cells, missing))

    return loglik


def slovenia_boundary(shared):
    """Secession given attendance, with the outcome coded 1 for "no"."""
    d = read(shared, "slovenia").dropna(subset="attendance")
    y = d.secession.map({"yes": 0.0, "no": 1.0}).to_numpy(dtype=float)
    x = design(d.attendance == "no")
    return y, x, x[:, :1], d["count"].to_numpy(dtype=float)


def edinburgh(shared):
    d = read(shared, "edinburgh_sos")
    female, mdv = d.gender == "female", d.faculty == "mdv"
    x = design(female, mdv, female & mdv)
    y = d.sexact.map({"yes": 1.0, "no": 0.0}).to_numpy(dtype=float)
    return y, x, x, d["count"].to_numpy(dtype=float)


def antidepressant(shared):
    d = read(shared, "antidepressant").query("patient != 3618")
    y = d.pivot(index="patient", columns="visit", values="change").to_numpy(dtype=float)
    first = d.groupby("patient").first()
    return y, design(first.basval - 18, first.therapy == "DRUG")


def dropout(y, x, n_nodes=20):
    """Means by visit, sequential regressions, log residual deviations, then the dropout model."""
    visits = y.shape[1]
    n_mean, lower = visits * x.shape[1], np.tril_indices(visits, -1)
    seen = ~np.isnan(y)
    stays, (who, when) = seen[:, 1:], np.nonzero(seen[:, :-1] & ~seen[:, 1:])
    filled = np.nan_to_num(y)
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    weights = weights / weights.sum()

    def loglik(p):
        mean, phi = x @ p[:n_mean].reshape(visits, -1).T, np.zeros((visits, visits))
        phi[lower], ln_sd = p[n_mean : -3 - visits], p[-3 - visits : -3]
        centre = mean + (filled - mean) @ phi.T
        density = -0.5 * ((filled - centre) / np.exp(ln_sd)) ** 2 - ln_sd - 0.5 * np.log(2 * np.pi)
        eta = p[-3] + p[-2] * filled[:, :-1]
        unseen = centre[who, when + 1, None] + np.exp(ln_sd[when + 1, None]) * nodes
        leaving = np.log(expit(eta[who, when, None] + p[-1] * unseen) @ weights)
        staying = -np.logaddexp(0, (eta + p[-1] * filled[:, 1:])[stays])
        return density[seen].sum() + staying.sum() + leaving.sum()

    start = np.zeros(n_mean + lower[0].size + visits + 3)
    start[-3 - visits : -3] = np.log(np.nanstd(y, axis=0))
    return loglik, start
