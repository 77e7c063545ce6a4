"""A regression whose outcome goes missing with a logistic probability that depends on it."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import expit, gammaln, log_expit

from .._base.arguments import Floats
from .._base.errors import ScoreQuantError
from .binary import BinaryTable
from .data import (
    Table,
    check_aligned,
    check_rank,
    least_squares,
    read_design,
    read_outcome,
    read_weights,
    require_both,
)
from .model import SIGMA, Derivatives, Evaluator, SelectionModel, logistic_sweep
from .quadrature import LogisticNormal, chain_hessian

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
        ``"gaussian"`` (identity link), ``"bernoulli"`` (logit) or ``"poisson"`` (log).
    weights
        How many units each row stands for.
    """

    title = "Logistic selection model"
    _n_starts = (3, 2, 1)

    def __init__(
        self, y: Any, x: Any, z: Any, *, family: str = "gaussian", weights: Any = None
    ) -> None:
        if family not in FAMILIES:
            raise ScoreQuantError(f"family is {family!r}; give one of {FAMILIES}")
        check_aligned(y, x=x, z=z, weights=weights)
        y, seen = read_outcome(y)
        weights = read_weights(weights, y.size)
        require_both(seen, weights)
        counts = weights > 0
        seen, unseen = seen & counts, ~seen & counts
        x, x_names = read_design(x, "x", counts)
        z, z_names = read_design(z, "z", counts)
        check_rank(x[seen], "x", x_names, " with y observed")
        _check_support(np.where(seen, y, 0.0), family)
        self.family = family
        self._y, self._x, self._w = y[seen], x[seen], weights[seen]
        self._z = np.column_stack([z[seen], self._y])
        self._x0, self._z0, self._w0 = _merge_rows(x[unseen], z[unseen], weights[unseen])
        self._binary = None
        if family == "bernoulli":
            seen_rows = _merge_rows(self._x, self._z, self._w)
            self._binary = BinaryTable(*seen_rows, self._x0, self._z0, self._w0)
        self._constant = -float(self._w @ gammaln(self._y + 1)) if family == "poisson" else 0.0
        is_gaussian = family == "gaussian"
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
        self.start = np.concatenate([beta, [math.log(sd)] if is_gaussian else [], gamma, [0.0]])
        spread = sd if is_gaussian else math.sqrt(max(np.average(self._y, weights=self._w), 1.0))
        self._sweep = logistic_sweep(self.start.size - 1, spread, self._w0.sum())
        self._facts = (
            ("family", family),
            ("units", f"{weights.sum():,.10g}, of which {self._w0.sum():,.10g} missing"),
        )

    @classmethod
    def from_formula(
        cls,
        outcome: str,
        missingness: str,
        data: Any,
        *,
        family: str = "gaussian",
        weights: Any = None,
    ) -> Self:
        """Build the model from formulas, which add intercepts as usual.

        Parameters
        ----------
        outcome
            Such as ``"income ~ age + region"``. A null on the left side is a missing outcome.
        missingness
            The terms of ``z``, such as ``"~ age"``. The outcome's own term is always added.
        data
            A data frame.
        weights
            A column's name, or values.
        """
        table = Table(data)
        y, x = table.response_and_design(outcome, "outcome")
        if y.notna().all(axis=None):  # a comparison turns a null into False, but it is missing
            y[table.null_outcomes(outcome)] = np.nan
        left, z = table.evaluate(missingness, "missingness")
        if left is not None:
            raise ScoreQuantError(
                "missingness takes no left side: nulls in the outcome mark the missing rows"
            )
        return cls(y, x, z, family=family, weights=table.column(weights, "weights"))

    def _is_exact(self) -> bool:
        return self.family == "bernoulli"

    def _evaluator(self, resolution: int) -> Evaluator[Any]:
        if self._binary is not None:
            return Evaluator(self._binary.terms, self._binary.derivatives)
        return Evaluator(partial(self._terms, resolution), self._derivatives)

    def _terms(self, resolution: int, p: Floats) -> tuple[float, Any]:
        y, w, psi = self._y, self._w, p[-1]
        eta, index = self._x @ p[self._out], self._z @ p[self._mis]
        eta0, index0 = self._x0 @ p[self._out], self._z0 @ p[self._mis][:-1]
        unseen: LogisticNormal | _Summed
        if self.family == "gaussian":
            ln_sigma = p[self._out.stop]
            u = (y - eta) * np.exp(-ln_sigma)
            density = -0.5 * u * u - ln_sigma - 0.5 * math.log(2 * math.pi)
            variance = np.full(eta0.size, (psi * np.exp(ln_sigma)) ** 2)
            unseen = LogisticNormal(index0 + psi * eta0, variance, resolution)
        else:
            density = y * eta - np.exp(eta)
            if not eta0.max() < 30:
                return math.nan, None
            unseen = _Summed(*_poisson_window(eta0, index0, psi, resolution), index0, psi)
        value = w @ (density + log_expit(-index)) + self._w0 @ unseen.log + self._constant
        return float(value), (eta, index, eta0, unseen)

    def _derivatives(self, p: Floats, terms: Any) -> Derivatives:
        if terms is None:
            return Derivatives(np.full(p.size, np.nan), lambda: np.full((p.size, p.size), np.nan))
        eta, index, eta0, unseen = terms
        x, z, w, w0, out, mis, psi = (
            self._x,
            self._z,
            self._w,
            self._w0,
            self._out,
            self._mis,
            p[-1],
        )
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
            jacobians[0, :, out], jacobians[0, :, s + 1 : -1], jacobians[0, :, -1] = (
                psi * self._x0,
                self._z0,
                eta0,
            )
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
            jacobians[0, :, out], jacobians[1, :, out.stop : -1], jacobians[2, :, -1] = (
                self._x0,
                self._z0,
                1.0,
            )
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
        low, high = eta + min(psi, 0.0), np.minimum(eta + max(psi, 0.0), 35.0)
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


def _check_support(y: Floats, family: str) -> None:
    is_wrong = (y < 0) | (y != np.floor(y)) | ((y > 1) & (family == "bernoulli"))
    if family != "gaussian" and is_wrong.any():
        row, wanted = int(is_wrong.argmax()), "0 or 1" if family == "bernoulli" else "a count"
        raise ScoreQuantError(
            f"y has {y[row]:g} at row {row}; family={family!r} needs {wanted}, or NaN where missing"
        )
