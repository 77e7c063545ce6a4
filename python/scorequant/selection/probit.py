"""The likelihood of a binary outcome under probit selection: a bivariate normal probability."""

from __future__ import annotations

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtr, owens_t

from .._base.arguments import Floats
from .model import Derivatives
from .quadrature import chain_hessian, log_density

_SMALL = 1e-4  # Owen's formula has an absolute error of 1e-16, so below this it is replaced
_SPACING = 0.25
_DEPTHS = np.exp(np.arange(-40.0, 3.0, _SPACING))


def log_bivariate(a: Floats, b: Floats, t: Floats) -> Floats:
    """``log P(U < a, V < b)`` for standard normals with correlation ``tanh(t)``."""
    a, b = (np.where(one == 0, 1e-100, one) for one in (np.minimum(a, b), np.maximum(a, b)))
    cosh, sinh = np.cosh(t), np.sinh(t)
    chance = (ndtr(a) + ndtr(b) - ((a < 0) != (b < 0))) / 2
    chance -= owens_t(a, b / a * cosh - sinh) + owens_t(b, a / b * cosh - sinh)
    logs: Floats = np.log(np.maximum(chance, _SMALL))
    if (rare := chance < _SMALL).any():  # the trapezoidal rule in the log of the depth below a
        u = a[rare, None] - _DEPTHS
        terms = log_density(u) + log_ndtr((b * cosh)[rare, None] - u * sinh[rare, None])
        logs[rare] = logsumexp(terms + np.log(_SPACING * _DEPTHS), axis=1)
    return logs


class ProbitOutcome:
    """``z`` has the observed rows first, and the others with their signs changed."""

    def __init__(self, y: Floats, x: Floats, z: Floats, weights: Floats) -> None:
        n, q = y.size, z.shape[1]
        self._jacobians = np.zeros((3, n, q + x.shape[1] + 1))
        self._jacobians[0, :, q:-1], self._jacobians[1, :, :q] = (2 * y - 1)[:, None] * x, z[:n]
        self._jacobians[2, :, -1] = 2 * y - 1
        self._z0, self._weights = z[n:], weights

    def terms(self, p: Floats) -> tuple[float, Floats]:
        unseen = log_ndtr(self._z0 @ p[: self._z0.shape[1]])
        logs = np.concatenate([log_bivariate(*(self._jacobians @ p)), unseen])
        return float(self._weights @ logs), logs

    def derivatives(self, p: Floats, logs: Floats) -> Derivatives:
        (a, b, t), z0, q = self._jacobians @ p, self._z0, self._z0.shape[1]
        (w, w0), (seen, unseen) = np.split(self._weights, [a.size]), np.split(logs, [a.size])
        cosh, sinh = np.cosh(t), np.sinh(t)
        given_a, given_b = b * cosh - a * sinh, a * cosh - b * sinh
        by_a = np.exp(log_density(a) + log_ndtr(given_a) - seen)
        by_b = np.exp(log_density(b) + log_ndtr(given_b) - seen)
        both = np.exp(log_density(a) + log_density(given_a) - seen)
        first, index = np.array([by_a, by_b, both / cosh]), z0 @ p[:q]
        mills = np.exp(log_density(index) - unseen)
        gradient = (first * w).ravel() @ self._jacobians.reshape(-1, p.size)
        gradient[:q] += (w0 * mills) @ z0

        def hessian() -> Floats:
            by_tt = (given_a * given_b - sinh / cosh) / cosh
            rows = [[-sinh, cosh, -given_b], [cosh, -sinh, -given_a], [-given_b, -given_a, by_tt]]
            second = both * np.array(rows) - first * first[:, None]
            second[0, 0] -= a * by_a
            second[1, 1] -= b * by_b
            matrix = chain_hessian(second * w, self._jacobians)
            matrix[:q, :q] -= (z0.T * (w0 * mills * (mills + index))) @ z0
            return matrix

        return Derivatives(gradient, hessian)
