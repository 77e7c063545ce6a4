"""Heckman's sample-selection model."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr, ndtri

from .._base.arguments import Floats, read_labels
from .._base.errors import ScoreQuantError
from ..likelihood.problem import Saturation
from ..likelihood.starts import Sweep
from ..likelihood.task import Scale
from .data import Table, check_aligned, least_squares, read_design, read_outcome, require_both
from .model import SIGMA, Derivatives, Evaluator, SelectionModel

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
_Terms = tuple[Floats, Floats, Floats]  # standardised residuals, probit indices, their log Phi


def _tanh_slope(a: Any) -> Any:
    return np.cosh(a) ** -2.0


def _arcsin_rho(a: Any) -> Any:
    return 2 * np.arctan(np.tanh(a / 2))


class Heckman(SelectionModel):
    """An outcome that is seen only when a correlated probit index is positive.

    ``y = x @ beta + sigma * e`` is observed when ``z @ gamma + u > 0``, where ``e`` and ``u`` are
    standard normal with correlation ``rho``. The parameters are ``sel:<column of z>``,
    ``out:<column of x>``, ``sigma`` and ``rho``; the last two are fitted as ``ln_sigma`` and
    ``atanh_rho``.

    Parameters
    ----------
    y
        The outcome, with NaN where it was not observed.
    x
        The outcome's regressors, as an array or a data frame. Unobserved rows are not read.
    z
        The regressors of selection. No intercept is added to either.
    """

    title = "Heckman selection model"
    # At fixed rho the likelihood is concave in gamma, beta / sigma and 1 / sigma (Olsen), so a
    # sweep along rho finds every maximum and random starts add nothing.
    _n_starts = (1, 1, 1)

    def __init__(self, y: Any, x: Any, z: Any) -> None:
        check_aligned(y, x=x, z=z)
        y, seen = read_outcome(y)
        require_both(seen, np.ones(y.size))
        x, x_names = read_design(x, "x", seen)
        z, z_names = read_design(z, "z", np.ones(y.size, dtype=bool))
        self._y, self._x = y[seen], np.asfortranarray(x[seen])
        self._z = np.asfortranarray(np.vstack([z[seen], -z[~seen]]))
        self._gram = self._x.T @ self._x
        self._name(
            [f"sel:{n}" for n in z_names], [f"out:{n}" for n in x_names], ["ln_sigma", "atanh_rho"]
        )
        beta, sd = least_squares(self._x, self._y)
        share = seen.mean()
        index = ndtri(share) + (seen - share) / math.exp(-0.5 * ndtri(share) ** 2 - _LOG_ROOT_2PI)
        self.start = np.concatenate(
            [least_squares(z, index, check=False)[0], beta, [math.log(sd), 0.0]]
        )
        last = self.start.size - 1
        self._scales = {last - 1: SIGMA, last: Scale("rho", np.tanh, np.arctanh, _tanh_slope)}
        self._facts = (("rows", f"{y.size:,}, of which {self._y.size:,} observed"),)
        # Only rows near the selection margin can make the profile rise again, and they thin out.
        steps = np.array([0.6, 1.2, 1.8, 2.4, 3.1, 4.0, 5.5, 7.5, 9.5, 12.0])
        self._saturation = Saturation(last, steps[-1], _arcsin_rho)
        self._sweep = Sweep(last, steps, 10 + self._y.size / np.cosh(steps))

    @classmethod
    def from_formula(cls, outcome: str, selection: str, data: Any) -> Self:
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
        """
        table = Table(data)
        indicator, z = table.evaluate(selection, "selection")
        if indicator is None:
            seen = read_outcome(table.response_and_design(outcome, "outcome")[0])[1]
        else:
            seen = read_labels(indicator, "the left side of selection", len(z), 2) == 1
        y, x = table.response_and_design(outcome, "outcome", seen)
        if (is_lost := seen & ~read_outcome(y)[1]).any():
            raise ScoreQuantError(
                f"row {int(is_lost.argmax())} is selected but has no outcome; fix or remove it"
            )
        return cls(y, x, z)

    def _evaluator(self, resolution: int) -> Evaluator[_Terms]:
        return Evaluator(self._terms, self._derivatives)

    def _terms(self, p: Floats) -> tuple[float, _Terms]:
        n, q = self._y.size, self._z.shape[1]
        u = (self._y - self._x @ p[q:-2]) * np.exp(-p[-2])
        index = self._z @ p[:q]
        # (index + rho u) / sqrt(1 - rho^2), in a form that stays exact as rho nears one.
        index[:n] = np.cosh(p[-1]) * index[:n] + np.sinh(p[-1]) * u
        logs = log_ndtr(index)
        return float(logs.sum() - 0.5 * u @ u - n * (p[-2] + _LOG_ROOT_2PI)), (u, index, logs)

    def _derivatives(self, p: Floats, terms: _Terms) -> Derivatives:
        u, index, logs = terms
        x, z, n, q = self._x, self._z, self._y.size, self._z.shape[1]
        cosh, sinh, precision = np.cosh(p[-1]), np.sinh(p[-1]), np.exp(-p[-2])
        mills = np.exp(-0.5 * index * index - _LOG_ROOT_2PI - logs)
        bend = mills * (mills + index)
        if index.min() < -100:  # the formulas above cancel there
            far = index < -100
            mills[far], bend[far] = -index[far] - 1 / index[far], 1 - index[far] ** -2.0
        jacobian = np.zeros((index.size, p.size), order="F")
        jacobian[:, :q] = z
        jacobian[:n, :q] *= cosh
        jacobian[:n, q:-2] = -sinh * precision * x
        jacobian[:n, -2] = -sinh * u
        jacobian[:n, -1] = (sinh * index[:n] + u) / cosh
        gradient = mills @ jacobian
        x_u, u_u = precision * (u @ x), u @ u
        gradient[q:-2] += x_u
        gradient[-2] += u_u - n

        def hessian() -> Floats:
            seen = mills[:n]
            x_m, u_m = precision * (seen @ x), seen @ u
            mixed = np.zeros((p.size, p.size))
            mixed[-1, :q] = sinh * (seen @ z[:n])
            mixed[-1, q:-2], mixed[-2, q:-2] = -cosh * x_m, sinh * x_m - 2 * x_u
            mixed[-1, -2] = -cosh * u_m
            matrix: Floats = mixed + mixed.T - (jacobian.T * bend) @ jacobian
            matrix[q:-2, q:-2] -= precision**2 * self._gram
            matrix[-2, -2] += sinh * u_m - 2 * u_u
            matrix[-1, -1] += seen @ index[:n]
            return matrix

        return Derivatives(gradient, hessian)
