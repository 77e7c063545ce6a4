"""Heckman's sample-selection model."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from .._base.arguments import Floats, check_aligned, read_labels
from .._base.errors import ScoreQuantError
from ..likelihood.interest import Scale
from .data import least_squares, read_design, read_family, read_outcome, require_both
from .formulas import FormulaData, split_formula
from .model import SIGMA, Derivatives, Evaluator, SelectionModel, sampling_columns
from .prediction import Prediction
from .probit import ProbitOutcome, log_bivariate
from .quadrature import log_density
from .sampling import Sampling
from .sweep import correlation_sweep

_Terms = tuple[Floats, Floats, Floats]  # standardised residuals, probit indices, their log Phi


def _tanh_slope(a: Any) -> Any:
    return np.cosh(a) ** -2.0


class Heckman(SelectionModel):
    """An outcome that is seen only when a correlated probit index is positive.

    ``y = x @ beta + sigma * e`` is observed when ``z @ gamma + u > 0``, where ``e`` and ``u`` are
    standard normal with correlation ``rho``. The parameters are ``sel:<column of z>``,
    ``out:<column of x>``, ``sigma`` and ``rho``; the last two are fitted as ``ln_sigma`` and
    ``atanh_rho``. A binary outcome is 1 when ``x @ beta + e > 0``, and has no ``sigma``.

    Parameters
    ----------
    y
        The outcome, with NaN where it was not observed.
    x
        The outcome's regressors, as an array or a data frame. Unobserved rows are not read.
    z
        The regressors of selection. No intercept is added to either.
    family
        ``"gaussian"``, the default, or ``"bernoulli"``.
    weights, sampling_weights, clusters, robust
        See `SelectionModel`.
    """

    title = "Heckman selection model"
    # At fixed rho the likelihood is concave in gamma, beta / sigma and 1 / sigma (Olsen), so a
    # sweep along rho finds every maximum and random starts add nothing.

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
        w = self._sampling.weights
        require_both(seen, w)
        seen, unseen = seen & (w > 0), ~seen & (w > 0)
        self.family = read_family(family, ("gaussian", "bernoulli"), np.where(seen, y, np.nan))
        self._designs = {"x": read_design(x, "x", seen), "z": read_design(z, "z", w > 0)}
        (x, x_names), (z, z_names) = self._designs.values()
        self._order = np.concatenate([np.flatnonzero(seen), np.flatnonzero(unseen)])
        self._y, self._x, self._w = y[seen], np.asfortranarray(x[seen]), w[self._order]
        self._z = np.asfortranarray(np.vstack([z[seen], -z[unseen]]))
        self._gram = (self._x.T * w[seen]) @ self._x
        self._probit, ln_sigma = None, []
        if self.family == "bernoulli":
            self._probit = ProbitOutcome(self._y, self._x, self._z, self._w)
            beta = _probit_start(self._x, self._y, w[seen])
        else:
            beta, sd = least_squares(self._x, self._y, w[seen])
            ln_sigma = [math.log(sd)]
        gamma = _probit_start(z[self._order], seen[self._order], self._w)
        self.working_start = np.concatenate([gamma, beta, ln_sigma, [0.0]])
        self._name(
            [f"sel:{n}" for n in z_names],
            [f"out:{n}" for n in x_names],
            ["ln_sigma"] * len(ln_sigma) + ["atanh_rho"],
        )
        last = self.working_start.size - 1
        self._scales = {last: Scale("rho", np.tanh, np.arctanh, _tanh_slope)}
        self._scales |= {last - 1: SIGMA} if ln_sigma else {}
        self._facts = (("rows", f"{self._order.size:,}, of which {self._y.size:,} observed"),)
        self._sweep = correlation_sweep(last, w[seen].sum())

    @classmethod
    def from_formula(cls, outcome: str, selection: str, data: Any, **options: Any) -> Self:
        """Build the model from formulas, which add intercepts as usual.

        Parameters
        ----------
        outcome
            Such as ``"log(wage) ~ educ + exper"``.
        selection
            Such as ``"works ~ age + kids"``, where ``works`` is 1 for an observed row. Without a
            left side, the rows with an outcome are the observed ones.
        data
            A data frame.
        options
            The keywords of the class. Weights and clusters can be names of columns.
        """
        table = FormulaData(data)
        options, counts = sampling_columns(table, options)
        (left, right), (indicator, terms) = (
            split_formula(outcome, "outcome", True),
            split_formula(selection, "selection", None),
        )
        seen = counts
        if indicator:
            chosen = table.response(indicator, "selection", table.all_rows)
            seen = counts & (read_labels(chosen, "the left side of selection", seen.size, 2) == 1)
        y = table.response(left, "outcome", seen)
        has_outcome = read_outcome(y)[1]
        if indicator and (is_lost := seen & ~has_outcome).any():
            raise ScoreQuantError(
                f"row {int(is_lost.argmax())} is selected but has no outcome; fix or remove it"
            )
        z, z_spec = table.design(terms, "selection", "z", counts)
        x, x_spec = table.design(right, "outcome", "x", has_outcome)
        model = cls(y, x.fillna(table.apply(x_spec, "outcome")), z, **options)
        model._formulas = {"x": x_spec, "z": z_spec}
        return model

    def _evaluator(self, resolution: int) -> Evaluator[Any]:
        if self._probit is not None:
            return Evaluator(self._probit.terms, self._probit.derivatives)
        return Evaluator(self._terms, self._derivatives)

    def _row_logliks(self, resolution: int, p: Floats) -> Floats:
        rows = np.zeros(self._sampling.weights.size)
        if self._probit is not None:
            rows[self._order] = self._probit.terms(p)[1]
        else:
            u, _, rows[self._order] = self._terms(p)[1]
            rows[self._order[: u.size]] += log_density(u) - p[-2]
        return rows

    def _predict(self, p: Floats, designs: dict[str, Floats]) -> Prediction:
        x, z = (designs.get(role, self._designs[role][0]) for role in "xz")
        index, linear = z @ p[: z.shape[1]], x @ p[z.shape[1] :][: x.shape[1]]
        if self._probit is not None:
            both = log_bivariate(linear, index, np.full(index.size, p[-1]))
            return Prediction(ndtr(linear), ndtr(index), np.exp(both - log_ndtr(index)))
        mills = np.exp(log_density(index) - log_ndtr(index))
        return Prediction(linear, ndtr(index), linear + np.tanh(p[-1]) * np.exp(p[-2]) * mills)

    def _terms(self, p: Floats) -> tuple[float, _Terms]:
        n, q = self._y.size, self._z.shape[1]
        u = (self._y - self._x @ p[q:-2]) * np.exp(-p[-2])
        index = self._z @ p[:q]
        # (index + rho u) / sqrt(1 - rho^2), in a form that stays exact as rho nears one.
        index[:n] = np.cosh(p[-1]) * index[:n] + np.sinh(p[-1]) * u
        logs = log_ndtr(index)
        return float(self._w @ logs + self._w[:n] @ (log_density(u) - p[-2])), (u, index, logs)

    def _derivatives(self, p: Floats, terms: _Terms) -> Derivatives:
        u, index, logs = terms
        x, z, w, n, q = self._x, self._z, self._w, self._y.size, self._z.shape[1]
        cosh, sinh, precision = np.cosh(p[-1]), np.sinh(p[-1]), np.exp(-p[-2])
        mills = np.exp(log_density(index) - logs)
        bend = mills * (mills + index)
        if index.min() < -100:  # the formulas above cancel there
            far = index < -100
            mills[far], bend[far] = -index[far] - 1 / index[far], 1 - index[far] ** -2.0
        mills *= w
        jacobian = np.zeros((index.size, p.size), order="F")
        jacobian[:, :q] = z
        jacobian[:n, :q] *= cosh
        jacobian[:n, q:-2] = -sinh * precision * x
        jacobian[:n, -2] = -sinh * u
        jacobian[:n, -1] = (sinh * index[:n] + u) / cosh
        gradient, weighted = mills @ jacobian, w[:n] * u
        x_u, u_u = precision * (weighted @ x), weighted @ u
        gradient[q:-2] += x_u
        gradient[-2] += u_u - w[:n].sum()

        def hessian() -> Floats:
            seen = mills[:n]
            x_m, u_m = precision * (seen @ x), seen @ u
            mixed = np.zeros((p.size, p.size))
            mixed[-1, :q] = sinh * (seen @ z[:n])
            mixed[-1, q:-2], mixed[-2, q:-2] = -cosh * x_m, sinh * x_m - 2 * x_u
            mixed[-1, -2] = -cosh * u_m
            matrix: Floats = mixed + mixed.T - (jacobian.T * (w * bend)) @ jacobian
            matrix[q:-2, q:-2] -= precision**2 * self._gram
            matrix[-2, -2] += sinh * u_m - 2 * u_u
            matrix[-1, -1] += seen @ index[:n]
            return matrix

        return Derivatives(gradient, hessian)


def _probit_start(x: Floats, y: Any, weights: Floats) -> Floats:
    """One scoring step from the probit with a constant alone."""
    share = np.clip(np.average(y, weights=weights), 1e-3, 1 - 1e-3)
    index = ndtri(share) + (y - share) / np.exp(log_density(ndtri(share)))
    return least_squares(x, index, weights, check=False)[0]
