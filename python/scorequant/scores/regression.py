"""A ratio of weights as a smooth function of features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import Floats
from .._base.threads import Call
from ..data.feature_map import Splines, Term
from .grids import Grids
from .shrinkage import Smoother, interactions

# Rows are dealt into batches, whose scatter measures the noise. Every fifth batch makes a fold.
N_BATCHES = 30
N_FOLDS = 5
# Residuals this small are rounding, beside values whose sizes add up to 1.
_ROUNDING = 1e-10


class Regression:
    """Fits ``values ≈ weights * f(places)``, with one ``f`` for each column of values.

    Only sums are compared, so a row may have values and no weight. The weights add up to about 1.
    """

    def __init__(
        self,
        grids: Grids,
        places: Floats,
        weights: Floats,
        values: Floats,
        batches: NDArray[Any],
        call: Call,
    ) -> None:
        order = np.argsort(batches, kind="stable")
        self._grids, self._call = grids, call
        self._places, self._weights, values = places[order], weights[order], values[order]
        self._bounds = np.searchsorted(batches[order], np.arange(N_BATCHES + 1)).tolist()
        self._weighted = np.flatnonzero(self._weights)
        self._units = np.abs(values).sum(axis=0)
        self._values = values / np.where(self._units > 0, self._units, 1)

        self._take(Splines(((),), self._values.sum(axis=0, keepdims=True) / weights.sum()))
        # Rates alone are constant within a process.
        if np.abs(self._residuals).sum(axis=0).max() < _ROUNDING:
            return
        self._refit(grids.main_terms())
        if pairs := interactions(grids, grids.trial_pairs(), self._evidence):
            self._refit(grids.main_terms() + pairs)

    def _take(self, fit: Splines) -> None:
        self._fit = fit
        fitted = _core.spline_values(fit, self._places, self._call)
        self._residuals = self._values - self._weights[:, None] * fitted

    def _smoother(self, terms: Sequence[Term], repeats: int = 1) -> tuple[Smoother, Floats]:
        """Return a smoother of some copies of the functions, and each batch's residual moments."""
        places, call = self._places, self._call
        moments = _core.spline_moments(terms, places, self._residuals, call, self._bounds)
        moments = moments.reshape(N_BATCHES, -1, moments.shape[1])
        rows = self._weighted
        gram = _core.spline_gram(terms, places[rows], self._weights[rows], call)
        centred = moments - (gram[0] / gram[0, 0])[:, None] * moments[:, :1]

        def noise(shapes: Floats, nodes: slice, sizes: Floats) -> Floats:
            variances = N_BATCHES * np.var(shapes.T @ centred[:, nodes], axis=0, ddof=1)
            return np.tile(variances + _ROUNDING**2 * sizes, repeats)

        return Smoother(self._grids, terms, gram, noise), moments

    def _evidence(self, terms: Sequence[Term]) -> float:
        smoother, moments = self._smoother(terms)
        return smoother.evidence(moments.sum(axis=0))

    def _refit(self, terms: tuple[Term, ...]) -> None:
        smoother, moments = self._smoother(terms)
        values = smoother.improve(self._fit.on(terms).values, moments.sum(axis=0))
        self._take(Splines(terms, values))

    def fit(self) -> Splines:
        """The functions."""
        return Splines(self._fit.terms, self._fit.values * self._units)

    def with_folds(self) -> list[Splines]:
        """The functions, and then those that are found without each fold."""
        terms, values = self._fit
        smoother, moments = self._smoother(terms, N_FOLDS + 1)
        whole = moments.sum(axis=0)
        others = [whole - moments[fold::N_FOLDS].sum(axis=0) for fold in range(N_FOLDS)]
        residuals = np.hstack([whole, *(rest * N_FOLDS / (N_FOLDS - 1) for rest in others)])
        found = smoother.improve(np.tile(values, N_FOLDS + 1), residuals)
        return [Splines(terms, part * self._units) for part in np.hsplit(found, N_FOLDS + 1)]
