"""Which process an event came from, as a smooth function of its features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import Floats, Labels
from .._base.threads import Call
from ..data.feature_map import Splines, Term
from .grids import Grids
from .shrinkage import Noise, Smoother, interactions


@dataclass(frozen=True)
class LogisticOptions:
    """How long Newton's method runs."""

    # A sweep that lowers the loss by less than this share of it is the last.
    tolerance: float = 1e-3
    most_sweeps: int = 10
    # Smoothing may cost some likelihood, but a step that raises the loss this much has overshot.
    overshoot: float = 1.02
    most_halvings: int = 10
    # A fold's fit starts from the whole one, about one step from its own answer.
    fold_sweeps: int = 2


OPTIONS = LogisticOptions()


class Labelled(NamedTuple):
    """Rows of known process. Those with the same number in ``events`` are not independent."""

    places: Floats
    processes: Labels
    weights: Floats
    events: Labels

    def take(self, rows: NDArray[Any], inflation: Floats | float = 1.0) -> "Labelled":
        """Some rows, with their weights raised to stand for others."""
        weights = self.weights[rows] * inflation
        return Labelled(self.places[rows], self.processes[rows], weights, self.events[rows])


class Logistic:
    """Multinomial logistic regression on splines, by Newton steps in one process at a time."""

    def __init__(
        self,
        grids: Grids,
        rows: Labelled,
        start: Sequence[Splines],
        call: Call,
    ) -> None:
        self._grids, self._rows, self._call = grids, rows, call
        self.logits = list(start)
        self._values = np.stack([self._at(logit) for logit in start])
        # Of two processes only the difference matters.
        self._free = range(len(start) if len(start) > 2 else len(start) - 1)
        self._update()

    def _at(self, logit: Splines) -> Floats:
        return _core.spline_values(logit.pruned(), self._rows.places, self._call)[:, 0]

    def _update(self) -> None:
        """Find every process's probability at each row, and the loss."""
        shifted = self._values - self._values.max(axis=0)
        true = np.take_along_axis(shifted, self._rows.processes[None], 0)[0]
        odds = np.exp(shifted)
        totals = odds.sum(axis=0)
        self._probabilities = odds / totals
        self._loss = float(self._rows.weights @ (np.log(totals) - true))

    def doubt(self) -> Floats:
        """The probability that each row is given to a wrong process."""
        right: Floats = np.take_along_axis(self._probabilities, self._rows.processes[None], 0)[0]
        return 1 - right

    def _residuals(self, process: int) -> Floats:
        found = self._rows.processes == process
        residuals: Floats = self._rows.weights * (found - self._probabilities[process])
        return residuals

    def _curvatures(self, process: int) -> tuple[Floats, Noise]:
        """The rows' weights in the Hessian, and the noise of the gradient."""
        probabilities, residuals = self._probabilities[process], self._residuals(process)
        curvatures = self._rows.weights * (probabilities * (1 - probabilities) + 1e-9)
        # A row that is surely wrong has no curvature, and Newton's step for it would be endless.
        curvatures = np.maximum(curvatures, np.abs(residuals) / 4)
        # Uneven weights and copies make rows noisier than the likelihood says.
        scatter = np.sum(np.bincount(self._rows.events, residuals) ** 2)
        dispersion = (scatter + 1) / (curvatures.sum() + 1)
        return curvatures, lambda shapes, nodes, sizes: dispersion * sizes

    def _gradient(self, terms: Sequence[Term], residuals: Floats) -> Floats:
        return _core.spline_moments(terms, self._rows.places, residuals[:, None], self._call)

    def _smoother(self, terms: Sequence[Term], curvatures: Floats, noise: Noise) -> Smoother:
        gram = _core.spline_gram(terms, self._rows.places, curvatures, self._call)
        return Smoother(self._grids, terms, gram, noise)

    def _step(self, process: int, smoother: Smoother) -> None:
        terms, values = self.logits[process]
        target = smoother.improve(values, self._gradient(terms, self._residuals(process)))
        allowed = OPTIONS.overshoot * self._loss + 1
        for _ in range(OPTIONS.most_halvings):
            self.logits[process] = Splines(terms, target)
            self._values[process] = self._at(self.logits[process])
            self._update()
            if self._loss <= allowed:
                break
            target = (values + target) / 2

    def descend(self) -> None:
        """Take Newton steps until they gain little."""
        for _ in range(OPTIONS.most_sweeps):
            before = self._loss
            for process in self._free:
                terms = self.logits[process].terms
                self._step(process, self._smoother(terms, *self._curvatures(process)))
            if abs(before - self._loss) < OPTIONS.tolerance * self._loss:
                break

    def _shown(self, process: int, trials: Sequence[Term]) -> tuple[Term, ...]:
        hessian, residuals = self._curvatures(process), self._residuals(process)

        def evidence(terms: Sequence[Term]) -> float:
            return self._smoother(terms, *hessian).evidence(self._gradient(terms, residuals))

        return interactions(self._grids, trials, evidence)

    def grow(self, trials: Sequence[Term]) -> list[Term]:
        """Fit each process with the trials that its residuals show too, and return those."""
        added: list[Term] = []
        for process in self._free if trials else ():
            logit, terms = self.logits[process], self._shown(process, trials)
            self.logits[process] = logit.on(logit.terms + terms)
            added += terms
        if added:
            self.descend()
        return added

    def without_each(self, folds: NDArray[Any], n_folds: int) -> Iterator[list[Splines]]:
        """The logits that are found without each fold, from this fit's Hessian less the fold's."""
        places, hessians = self._rows.places, {}
        for process in self._free:
            terms, (curvatures, noise) = self.logits[process].terms, self._curvatures(process)
            gram = _core.spline_gram(terms, places, curvatures, self._call)
            hessians[process] = terms, curvatures, gram, noise
        for fold in range(n_folds):
            if (out := folds == fold).all():
                yield self.logits
                continue
            smoothers = {}
            for process, (terms, curvatures, gram, noise) in hessians.items():
                own = _core.spline_gram(terms, places[out], curvatures[out], self._call)
                smoothers[process] = Smoother(self._grids, terms, gram - own, noise)
            rest = Logistic(self._grids, self._rows.take(~out), self.logits, self._call)
            for process in [*smoothers] * OPTIONS.fold_sweeps:
                rest._step(process, smoothers[process])
            yield rest.logits
