"""The chance that a Gaussian outcome goes missing: ``E expit(m + sqrt(v) Z)`` for standard Z.

Gauss-Hermite quadrature needs nodes in proportion to ``v``, because the logistic curve turns into a
step. Past ``v`` of about 4 the roles are swapped: the same probability is the mean of
``Phi((m - L) / sqrt(v))`` over a logistic L, which grows smoother with ``v``, so that the
trapezoidal rule takes over. The integral solves the heat equation, so derivatives in ``v`` are
derivatives in ``m``.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import expit, ndtr, roots_hermitenorm

from .._base.arguments import Floats

# The largest standard deviation that each number of nodes integrates to about 1e-13.
_HERMITE_LADDER = ((0.35, 12), (0.75, 24), (1.25, 48), (1.9, 96))
_Integral = tuple[Floats, Callable[[], Floats]]  # the value; its first four derivatives in m


def log_density(u: Floats) -> Floats:
    """Of the standard normal."""
    return -0.5 * (u * u + math.log(2 * math.pi))


@cache
def _hermite_rule(n_nodes: int) -> tuple[Floats, Floats]:
    nodes, weights = roots_hermitenorm(n_nodes)
    kept = weights > 1e-30
    return nodes[kept], weights[kept] / weights.sum()


@cache
def _logistic_rule(resolution: int) -> tuple[Floats, Floats]:
    nodes = np.arange(-56.0, 32.0, 0.5 / 2**resolution)
    weights = expit(nodes) * expit(-nodes)
    return nodes, weights / weights.sum()


def _over_normal(m: Floats, sd: Floats, resolution: int) -> _Integral:
    largest = sd.max()
    n_nodes = next((n for limit, n in _HERMITE_LADDER if largest <= limit), 96)
    nodes, weights = _hermite_rule(n_nodes << resolution)
    p = expit(m[:, None] + sd[:, None] * nodes)

    def derivatives() -> Floats:
        first = p * (1 - p)
        second = first * (1 - 2 * p)
        terms = (first, second, first * (1 - 6 * first), second * (1 - 12 * first))
        return np.array([term @ weights for term in terms])

    return p @ weights, derivatives


def _over_logistic(m: Floats, sd: Floats, resolution: int) -> _Integral:
    nodes, weights = _logistic_rule(resolution)
    u = (m[:, None] - nodes) / sd[:, None]

    def derivatives() -> Floats:
        square = u * u
        density = np.exp(-0.5 * square) / math.sqrt(2 * math.pi)
        terms = (density, -u * density, (square - 1) * density, u * (3 - square) * density)
        return np.array([term @ weights / sd ** (k + 1) for k, term in enumerate(terms)])

    return ndtr(u) @ weights, derivatives


class LogisticNormal:
    """The logarithm of the integral for each row, and its derivatives on request."""

    def __init__(self, m: Floats, v: Floats, resolution: int) -> None:
        # F(m) = exp(m + v/2) F(-m - v) moves the far tail to where the nodes are.
        self._is_mirrored = m < -v / 2
        near, sd = np.where(self._is_mirrored, -m - v, m), np.sqrt(v)
        is_wide = sd > _HERMITE_LADDER[-1][0]
        self._integral, self._parts = np.empty(m.size), []
        for rows, rule in ((~is_wide, _over_normal), (is_wide, _over_logistic)):
            if rows.any():
                self._integral[rows], derivatives = rule(near[rows], sd[rows], resolution)
                self._parts.append((rows, derivatives))
        self.log: Floats = np.log(self._integral) + np.where(self._is_mirrored, m + v / 2, 0.0)

    def derivatives(self) -> tuple[Floats, Floats]:
        """The gradient (2 by rows) and Hessian (2 by 2 by rows) of `log` in ``m`` and ``v``."""
        ratios = np.empty((4, self._integral.size))
        for rows, derivatives in self._parts:
            ratios[:, rows] = derivatives()
        r1, r2, r3, r4 = ratios / self._integral
        m, v, mm, mv, vv = r1, r2 / 2, r2 - r1 * r1, (r3 - r1 * r2) / 2, (r4 - r2 * r2) / 4
        mirrored = (1 - m, 0.5 - m + v, mm - mv, mm - 2 * mv + vv)
        m, v, mv, vv = np.where(self._is_mirrored, mirrored, (m, v, mv, vv))
        return np.array([m, v]), np.array([[mm, mv], [mv, vv]])


def chain_hessian(second: Floats, jacobians: Floats) -> Floats:
    """Sum ``J_a.T diag(second[a, b]) J_b`` over the intermediate quantities a and b."""
    width = jacobians.shape[-1]
    weighted = np.einsum("abr,brp->arp", second, jacobians)
    return np.asarray(jacobians.reshape(-1, width).T @ weighted.reshape(-1, width))
