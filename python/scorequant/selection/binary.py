"""The likelihood of a binary outcome with logistic missingness, in a few array operations."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, log_expit

from .._base.arguments import Floats
from .model import Derivatives

_Terms = tuple[Floats, Floats]  # the cells' logistic indices; each missing row's log odds of y = 1


class BinaryTable:
    """A cell of complete data has the chance ``expit(a @ p) * expit(b @ p)``.

    An observed row is one cell, and a missing row is the sum of its cells for 0 and for 1. The last
    column of ``z`` is the observed outcome; ``x0``, ``z0`` and ``w0`` belong to the missing rows.
    """

    def __init__(self, x: Floats, z: Floats, w: Floats, x0: Floats, z0: Floats, w0: Floats) -> None:
        outcome = np.vstack([(2 * z[:, -1:] - 1) * x, -x0, x0])
        response = np.vstack([-z, *(np.column_stack([z0, np.full(w0.size, y)]) for y in (0, 1))])
        self._rows = np.zeros((2, len(outcome), x.shape[1] + z.shape[1]))
        self._rows[0, :, : x.shape[1]], self._rows[1, :, x.shape[1] :] = outcome, response
        self._flat = self._rows.reshape(2 * len(outcome), -1)
        self._w, self._w0 = w, w0
        self._zero, self._one = slice(w.size, w.size + w0.size), slice(w.size + w0.size, None)

    def terms(self, p: Floats) -> tuple[float, _Terms]:
        indices = self._rows @ p
        logs = log_expit(indices)
        cells = logs[0] + logs[1]
        zero, one = cells[self._zero], cells[self._one]
        value = self._w @ cells[: self._w.size] + self._w0 @ np.logaddexp(zero, one)
        return float(value), (indices, one - zero)

    def derivatives(self, p: Floats, terms: _Terms) -> Derivatives:
        """Louis's identities, with each missing row shared between its two cells."""
        indices, odds = terms
        to_zero, chance_of_one = self._w0 * expit(-odds), expit(odds)
        slopes = expit(-indices)
        pulls = slopes * np.concatenate([self._w, to_zero, self._w0 * chance_of_one])

        def hessian() -> Floats:
            scores = np.einsum("ar,arp->rp", slopes, self._rows)
            gap, bends = scores[self._one] - scores[self._zero], (pulls * expit(indices)).ravel()
            matrix: Floats = (gap.T * (to_zero * chance_of_one)) @ gap
            matrix -= (self._flat.T * bends) @ self._flat
            return matrix

        return Derivatives(pulls.ravel() @ self._flat, hessian)
