"""A regression whose outcome goes missing with a logistic probability that depends on it."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, gammaln, log_expit

from .._base.arguments import Floats, check_aligned
from .binary import BinaryTable
from .data import check_rank, least_squares, read_design, read_family, read_outcome, require_both
from .formulas import FormulaData, split_formula
from .model import SIGMA, Derivatives, Evaluator, SelectionModel, sampling_columns
from .prediction import Prediction
from .quadrature import LogisticNormal, chain_hessian, log_density
from .sampling import Sampling
from .sweep import logistic_sweep

FAMILIES = ("gaussian", "bernoulli", "poisson")


class LogisticSelection(SelectionModel):
    """A generalised linear model with ``logit P(y is missing) = z @ gamma + psi * y``.

    ``psi = 0`` is missing at random. A missing Gaussian outcome is integrated out, and a binary or
    count outcome is summed out. The parameters are ``out:<column of x>``, ``sigma`` for a Gaussian
    outcome (fitted as ``ln_sigma``), ``mis:<column of z>`` and ``psi``.

    Parameters
    ----------
    y
        The outcome, with NaN where it is missing.
    x, z
        The regressors of the outcome and of missingness, for all rows, as arrays or data frames.
        No intercept is added.
    family
        ``"gaussian"`` (identity link; the default), ``"bernoulli"`` (logit) or ``"poisson"`` (log).
    weights, sampling_weights, clusters, robust
        See `SelectionModel`.
    """

    title = "Logistic selection model"

    def __init__(
        self,
        y: Any,
        x: Any,
        z: Any,
        *,
        family: str | None = None,
        weights: Any = None,
        sampling_weights: Any = None,
        clusters: Any = None,
        robust: bool = False,
    ) -> None:
        by_row = {"weights": weights, "sampling_weights": sampling_weights, "clusters": clusters}
        check_aligned({"y": y, "x": x, "z": z, **by_row})
        y, seen = read_outcome(y)
        self._sampling = Sampling(y.size, **by_row, robust=robust)
        weights = self._sampling.weights
        require_both(seen, weights)
        counts = weights > 0
        self._seen, self._unseen = seen, unseen = seen & counts, ~seen & counts
        self.family = family = read_family(family, FAMILIES, np.where(seen, y, np.nan))
        self._designs = {"x": read_design(x, "x", counts), "z": read_design(z, "z", counts)}
        (x, x_names), (z, z_names) = self._designs.values()
        check_rank(x[seen], "x", x_names, " with y observed")
        self._y, self._x, self._w = y[seen], x[seen], weights[seen]
        self._z = np.column_stack([z[seen], self._y])
        self._x0, self._z0, self._w0 = _merge_rows(x[unseen], z[unseen], weights[unseen])
        self._binary = None
        if family == "bernoulli":
            seen_rows = _merge_rows(self._x, self._z, self._w)
            self._binary = BinaryTable(*seen_rows, self._x0, self._z0, self._w0)
        self._constant = -float(self._w @ gammaln(self._y + 1)) if family == "poisson" else 0.0
        is_gaussian = family == "gaussian"
        self._n_random = 0 if is_gaussian else 2
        self._name(
            [f"out:{n}" for n in x_names],
            ["ln_sigma"] * is_gaussian,
            [f"mis:{n}" for n in z_names],
            ["psi"],
        )
        self._out, self._mis = slice(0, x.shape[1]), slice(x.shape[1] + is_gaussian, None)
        self._scales = {x.shape[1]: SIGMA} if is_gaussian else {}
        linked = {
            "gaussian": lambda y: y,
            "bernoulli": lambda y: 4 * y - 2,
            "poisson": lambda y: np.log(y + 0.5),
        }
        beta, sd = least_squares(self._x, linked[family](self._y), self._w, check=is_gaussian)
        share = weights[unseen].sum() / weights.sum()
        gamma = least_squares(
            z[counts], np.full(counts.sum(), math.log(share / (1 - share))), check=False
        )[0]
        self.working_start = np.concatenate(
            [beta, [math.log(sd)] if is_gaussian else [], gamma, [0.0]]
        )
        spread = sd if is_gaussian else math.sqrt(max(np.average(self._y, weights=self._w), 1.0))
        self._sweep = logistic_sweep(self.working_start.size - 1, spread, self._w0.sum())
        self._facts = (
            ("family", family),
            ("units", f"{weights.sum():,.10g}, of which {self._w0.sum():,.10g} missing"),
        )

    @classmethod
    def from_formula(cls, outcome: str, missingness: str, data: Any, **options: Any) -> Self:
        """Build the model from formulas, which add intercepts as usual.

        Parameters
        ----------
        outcome
            Such as ``"income ~ age + region"``. A null on the left side is a missing outcome.
        missingness
            The terms of ``z``, such as ``"~ age"``. The outcome's own term is always added.
        data
            A data frame.
        options
            The keywords of the class. Weights and clusters can be names of columns.
        """
        table = FormulaData(data)
        options, counts = sampling_columns(table, options)
        left, right = split_formula(outcome, "outcome", True)
        terms = split_formula(missingness, "missingness", False)[1]
        x, x_spec = table.design(right, "outcome", "x", counts)
        z, z_spec = table.design(terms, "missingness", "z", counts)
        model = cls(table.response(left, "outcome", counts), x, z, **options)
        model._formulas = {"x": x_spec, "z": z_spec}
        return model

    def _is_exact(self) -> bool:
        return self.family == "bernoulli"

    def _evaluator(self, resolution: int) -> Evaluator[Any]:
        if self._binary is not None:
            return Evaluator(self._binary.terms, self._binary.derivatives)
        return Evaluator(partial(self._terms, resolution), self._derivatives)

    def _log_density(self, p: Floats, eta: Floats) -> Floats:
        """Of the observed outcomes, less their factorials."""
        if self.family == "gaussian":
            ln_sigma = float(p[self._out.stop])
            return log_density((self._y - eta) * np.exp(-ln_sigma)) - ln_sigma
        cumulant = np.exp(eta) if self.family == "poisson" else np.logaddexp(0, eta)
        return np.asarray(self._y * eta - cumulant)

    def _averaged(
        self, p: Floats, eta: Floats, index: Floats, psi: float, resolution: int
    ) -> LogisticNormal | _Summed:
        """The mean over the outcome of ``expit(index + psi * y)``."""
        if self.family == "gaussian":
            variance = np.full(eta.size, (psi * np.exp(p[self._out.stop])) ** 2)
            return LogisticNormal(index + psi * eta, variance, resolution)
        if self.family == "poisson":
            return _Summed(*_poisson_window(eta, index, psi, resolution), index, psi)
        return _Summed(np.array([[0.0, 1.0]]), log_expit(np.outer(eta, [-1, 1])), index, psi)

    def _row_logliks(self, resolution: int, p: Floats) -> Floats:
        (x, _), (z, _) = self._designs.values()
        rows, x0, z0 = np.zeros(len(x)), x[self._unseen], z[self._unseen]
        stays = log_expit(-self._z @ p[self._mis])
        rows[self._seen] = self._log_density(p, self._x @ p[self._out]) + stays
        eta, index = x0 @ p[self._out], z0 @ p[self._mis][:-1]
        rows[self._unseen] = self._averaged(p, eta, index, p[-1], resolution).log
        return rows

    def _predict(self, p: Floats, designs: dict[str, Floats]) -> Prediction:
        x, z = (designs.get(role, self._designs[role][0]) for role in "xz")
        eta, index = x @ p[self._out], z @ p[self._mis][:-1]
        void = 0 * (eta + index)  # NaN on the rows with a null
        seen = self._averaged(p, np.nan_to_num(eta + void), -np.nan_to_num(index + void), -p[-1], 1)
        if isinstance(seen, LogisticNormal):  # by Stein's lemma
            shift = -p[-1] * np.exp(2 * p[self._out.stop]) * seen.derivatives()[0][0]
            return Prediction(eta, np.exp(seen.log) + void, eta + shift + void)
        mean = np.exp(eta) if self.family == "poisson" else expit(eta)
        return Prediction(mean, np.exp(seen.log) + void, seen.derivatives()[0][0] + void)

    def _terms(self, resolution: int, p: Floats) -> tuple[float, Any]:
        eta, index = self._x @ p[self._out], self._z @ p[self._mis]
        eta0, index0 = self._x0 @ p[self._out], self._z0 @ p[self._mis][:-1]
        if self.family == "poisson" and not eta0.max() < 30:
            return math.nan, None
        unseen = self._averaged(p, eta0, index0, p[-1], resolution)
        seen = self._w @ (self._log_density(p, eta) + log_expit(-index))
        return float(seen + self._w0 @ unseen.log + self._constant), (eta, index, eta0, unseen)

    def _derivatives(self, p: Floats, terms: Any) -> Derivatives:
        if terms is None:
            return Derivatives(np.full(p.size, np.nan), lambda: np.full((p.size, p.size), np.nan))
        eta, index, eta0, unseen = terms
        x, z, w, w0 = self._x, self._z, self._w, self._w0
        out, mis, psi = self._out, self._mis, p[-1]
        gradient, direct = np.zeros(p.size), np.zeros((p.size, p.size))
        chance = expit(index)
        gradient[mis] = -(w * chance) @ z
        first, second = unseen.derivatives()
        jacobians = np.zeros((len(first), w0.size, p.size))
        if self.family == "gaussian":  # the missing rows depend on a mean m and a variance v
            s, residual = out.stop, self._y - eta
            variance = np.exp(2 * p[s])
            weight = w / variance
            gradient[out], gradient[s] = (weight * residual) @ x, weight @ residual**2 - w.sum()
            jacobians[0, :, out], jacobians[0, :, s + 1 : -1] = psi * self._x0, self._z0
            jacobians[0, :, -1] = eta0
            jacobians[1, :, s], jacobians[1, :, -1] = 2 * psi**2 * variance, 2 * psi * variance
            by_v = variance * (w0 @ first[1])
            direct[s, out], direct[-1, out] = -2 * gradient[out], (w0 * first[0]) @ self._x0
            direct[-1, s] = 4 * psi * by_v
            direct += direct.T.copy()
            direct[s, s], direct[-1, -1] = 4 * psi**2 * by_v - 2 * weight @ residual**2, 2 * by_v
        else:  # they depend on the outcome's predictor, the missingness predictor and psi
            mean, mean0 = np.exp(eta), np.exp(eta0)
            weight = w * mean
            gradient[out] = (w * (self._y - mean)) @ x
            first[0] -= mean0
            second[0, 0] -= mean0
            jacobians[0, :, out], jacobians[1, :, out.stop : -1] = self._x0, self._z0
            jacobians[2, :, -1] = 1.0
        gradient += (first * w0).ravel() @ jacobians.reshape(-1, p.size)

        def hessian() -> Floats:
            matrix = direct + chain_hessian(second * w0, jacobians)
            matrix[out, out] -= (x.T * weight) @ x
            matrix[mis, mis] -= (z.T * (w * chance * (1 - chance))) @ z
            return matrix

        return Derivatives(gradient, hessian)


class _Summed:
    """The log chance of being missing, summed over ``values`` of log probability ``logs``."""

    def __init__(self, values: Floats, logs: Floats, index: Floats, psi: float) -> None:
        self._values, self._index = values, index[:, None] + psi * values
        joint = logs + log_expit(self._index)
        top = joint.max(axis=1)
        self._posterior = np.exp(joint - top[:, None])
        total = self._posterior.sum(axis=1)
        self._posterior /= total[:, None]
        self.log: Floats = top + np.log(total)

    def derivatives(self) -> tuple[Floats, Floats]:
        """Louis's identities in the two predictors and psi, less the outcome's own cumulants."""
        stays, k, posterior = expit(-self._index), self._values, self._posterior
        scores = np.array([k + 0 * stays, stays, stays * k])
        first = np.einsum("ark,rk->ar", scores, posterior)
        scores -= first[:, :, None]
        second = np.einsum("ark,brk->abr", scores * posterior, scores)
        bend = posterior * stays * (1 - stays)
        plain, linear, square = bend.sum(axis=1), (bend * k).sum(axis=1), (bend * k * k).sum(axis=1)
        second[1:, 1:] -= np.array([[plain, linear], [linear, square]])
        return first, second


def _poisson_window(
    eta: Floats, index: Floats, psi: float, resolution: int
) -> tuple[Floats, Floats]:
    """For each row, the counts that carry the sum, and their log probabilities.

    The terms are log-concave and no wider than a Poisson distribution, so a window about their
    mode holds them all. Where it spans thousands of counts, evenly spaced ones stand for the rest.
    """
    mode = np.exp(eta + max(psi, 0.0))
    if not mode.max() < 20:
        low, high = (np.clip(eta + shift, -3.0, 35.0) for shift in sorted((psi, 0.0)))
        for _ in range(24):
            middle = (low + high) / 2
            rises = eta - middle + psi * expit(-index - psi * np.exp(middle)) > 0
            low, high = np.where(rises, middle, low), np.where(rises, high, middle)
        mode = np.exp(high)
    half = (7.5 * np.sqrt(mode) + 12) * (1 + resolution / 2)
    stride = np.maximum(np.floor(np.sqrt(mode) / (20 << 2 * resolution)), 1.0)
    first = np.floor(np.maximum(mode - half, 0.0))
    steps = np.arange(np.nan_to_num((mode + half - first) / stride).max() + 1)
    # Where all windows start at zero, the rows share their factorials.
    k = first[:, None] + stride[:, None] * steps if first.any() else steps[None]
    return k, k * eta[:, None] - gammaln(k + 1) + (np.log(stride) - np.exp(eta))[:, None]


def _merge_rows(x: Floats, z: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Rows with the same regressors need only one integral."""
    rows, inverse = np.unique(np.hstack([x, z]), axis=0, return_inverse=True)
    return (
        rows[:, : x.shape[1]],
        rows[:, x.shape[1] :],
        np.bincount(inverse.ravel(), weights).astype(np.float64),
    )
