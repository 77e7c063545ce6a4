"""Which process an event came from, as a smooth function of its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import Floats, Labels
from .._base.threads import Call
from ..data.feature_map import Splines, Term
from .grids import Grids
from .shrinkage import Linearised, Smoother, interacting_pairs


@dataclass(frozen=True)
class LogisticOptions:
    """How long Newton's method runs."""

    # A sweep that lowers the loss by less than this share of it is the last.
    tolerance: float = 1e-3
    most_sweeps: int = 10
    # Smoothing may cost some likelihood, but a step that raises the loss this much has overshot.
    overshoot: float = 1.02
    most_halvings: int = 10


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

    def _at(self, logit: Splines) -> Floats:
        return _core.spline_values(logit.pruned(), self._rows.places, self._call)[:, 0]

    def _softmax(self) -> tuple[Floats, Floats]:
        """Every process's probability at each row, and minus the log of the true one."""
        shifted = self._values - self._values.max(axis=0)
        true = np.take_along_axis(shifted, self._rows.processes[None], 0)[0]
        odds = np.exp(shifted)
        totals = odds.sum(axis=0)
        return odds / totals, np.log(totals) - true

    def doubt(self) -> Floats:
        """The probability that each row is given to a wrong process."""
        return -np.expm1(-self._softmax()[1])

    def _linearised(self, process: int, probabilities: Floats) -> Linearised:
        """The least-squares problem of one process's Newton step."""
        probabilities = probabilities[process]
        places, processes, weights, events = self._rows
        residuals = weights * ((processes == process) - probabilities)
        # A row that is surely wrong has no curvature, and Newton's step for it would be endless.
        curvatures = weights * (probabilities * (1 - probabilities) + 1e-9)
        curvatures = np.maximum(curvatures, np.abs(residuals) / 4)
        # Uneven weights and copies make rows noisier than the likelihood says.
        dispersion = (np.sum(np.bincount(events, residuals) ** 2) + 1) / (curvatures.sum() + 1)

        def on(terms: Sequence[Term]) -> tuple[Smoother, Floats]:
            gram = _core.spline_gram(terms, places, curvatures, self._call)
            smoother = Smoother(self._grids, terms, gram, lambda _, __, sizes: dispersion * sizes)
            return smoother, _core.spline_moments(terms, places, residuals[:, None], self._call)

        return on

    def add_pairs(self) -> bool:
        """Give each process the pairs that its residuals show, and say whether any is new."""
        probabilities, grown = self._softmax()[0], False
        for process in self._free:
            logit = self.logits[process]
            if pairs := interacting_pairs(self._grids, self._linearised(process, probabilities)):
                self.logits[process] = logit.on(logit.terms + self._grids.refined(pairs))
                grown = True
        return grown

    def descend(self, most_sweeps: int = OPTIONS.most_sweeps) -> None:
        """Take Newton steps until they gain little."""
        probabilities, losses = self._softmax()
        loss = self._rows.weights @ losses
        for _ in range(most_sweeps):
            before = loss
            for process in self._free:
                terms, values = self.logits[process]
                smoother, gradient = self._linearised(process, probabilities)(terms)
                target = smoother.improve(values, gradient)
                allowed = OPTIONS.overshoot * loss + 1
                for _ in range(OPTIONS.most_halvings):
                    self.logits[process] = Splines(terms, target)
                    self._values[process] = self._at(self.logits[process])
                    probabilities, losses = self._softmax()
                    if (loss := self._rows.weights @ losses) <= allowed:
                        break
                    target = (values + target) / 2
            if abs(before - loss) < OPTIONS.tolerance * loss:
                break
