"""Scores from the components of a mixture, or from classifiers that tell them apart."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.arguments import (
    Floats,
    Labels,
    Names,
    check_aligned,
    column_title,
    read_matrix,
    read_vector,
)
from .._base.display import Result, Summary
from .._base.errors import ScoreQuantError
from ..data.processes import process_index, read_processes
from ..data.sample import ScoreSample, indexed
from .named import read_columns, read_named

# A miss counts only if it is this many standard errors, and more than the tolerance.
_SIGNIFICANT = 4.0
_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Closure(Result):
    """Whether each component, as a classifier sees it, integrates to one over the events.

    Attributes
    ----------
    closes
        False if an integral misses 1 by more than the tolerance and by over four errors.
    names, integrals, errors
        Each component, its integral, and that integral's statistical error.
    """

    closes: bool
    names: Names
    integrals: Floats
    errors: Floats

    def summary(self) -> Summary:
        worst = int(np.argmax(np.abs(self.integrals - 1)))
        problem = (
            f"Component {self.names[worst]!r} integrates to {self.integrals[worst]:.3g}, not 1. "
            "Check that priors are the class shares of the training and that the events follow "
            "the mixture; then calibrate the classifier."
        )
        facts = [("closes", self.closes), ("largest miss", self.integrals[worst] - 1)]
        return Summary("Closure of a classifier", facts, [] if self.closes else [problem])

    def table(self) -> Mapping[str, Any]:
        return {"component": list(self.names), "integral": self.integrals, "error": self.errors}


def _refuse_entry(bad: Any, values: Floats, names: Names | None, argument: str, why: str) -> None:
    if bad.any():
        row, column = np.argwhere(bad)[0]
        place = f"row {row}, {column_title(names, column)}"
        raise ScoreQuantError(f"{argument} has {values[row, column]:g} at {place}; {why}")


class _Mixture:
    """Components with their yields or fractions. ``ratios`` is each one over the mixture."""

    def __init__(self, table: Any, argument: str, yields: Any, fractions: Any, priors: Any = None):
        if (yields is None) == (fractions is None):
            raise ScoreQuantError("give either yields or fractions, one for each component")
        self.extended = yields is not None
        given, title = (yields, "yields") if self.extended else (fractions, "fractions")
        densities, self.amounts, self.names = read_columns(table, argument, given, title)
        self.titles = self.names or tuple(map(str, range(len(self.amounts))))
        total = self.amounts.sum()
        if self.amounts.min() < 0 or not (total > 0 if self.extended else abs(total - 1) < 1e-6):
            raise ScoreQuantError(
                f"{title} is {self.amounts.tolist()}; none may be negative, and their sum must be "
                f"{'positive' if self.extended else 1}"
            )
        _refuse_entry(densities < 0, densities, self.names, argument, "pass values, not their logs")
        if priors is not None:
            densities = densities / self._read_priors(priors)
        mixture = densities @ self.amounts
        if not mixture.all():
            raise ScoreQuantError(
                f"{argument} gives row {mixture.argmin()} no density in the mixture; remove it"
            )
        self.ratios = densities / mixture[:, None]

    def _read_priors(self, priors: Any) -> Floats:
        shares, names = read_named(priors, "priors")
        matched = not (names and self.names) or set(names) == set(self.names)
        if len(shares) != len(self.amounts) or shares.min() <= 0 or not matched:
            raise ScoreQuantError(f"priors must give a positive share to each of {self.titles}")
        return (
            shares[[names.index(name) for name in self.names]] if names and self.names else shares
        )

    def read_places(self, process: Any) -> Labels:
        """Each event's component, from its name or else its position."""
        labels, places = read_processes(process, len(self.ratios))
        positions = tuple(map(str, range(len(self.titles))))
        by_position = set(labels) <= set(positions) and not set(labels) <= set(self.titles)
        known = positions if by_position else self.titles
        return np.array([process_index(label, known, "process") for label in labels])[places]

    def weights(self, weights: Any, places: Labels | None) -> Floats:
        """The weights, scaled so that they add up to what the model expects."""
        n_rows = len(self.ratios)
        given = np.ones(n_rows) if weights is None else read_vector(weights, "weights", n_rows)
        expected = self.amounts * (1 if self.extended else given.sum())
        if places is None:
            places, expected = np.zeros(n_rows, np.int64), expected.sum(keepdims=True)
        sums = np.bincount(places, given, len(expected))
        if (empty := (sums <= 0) | (expected <= 0)).any():
            which = f"process {self.titles[empty.argmax()]!r}" if len(sums) > 1 else "the sample"
            raise ScoreQuantError(f"{which} needs events of positive total weight, and a yield")
        return given * (expected / sums)[places]

    def columns(self, ratios: Floats, relative: bool) -> Floats:
        if self.extended:
            return ratios * self.amounts if relative else ratios
        differences = ratios[:, :-1] - ratios[:, -1:]
        return differences * self.amounts[:-1] if relative else differences

    def sample(self, weights: Any, process: Any, relative: bool) -> ScoreSample:
        places = None if process is None else self.read_places(process)
        scaled = self.weights(weights, places)
        derivatives = background = None
        if places is not None:
            own = self.columns(np.diag(1 / self.amounts), relative)
            derivatives, background = scaled[:, None] * own[places], places != 0
        scores = self.columns(self.ratios, relative)
        names = self.names and self.names[: scores.shape[1]]
        return ScoreSample(
            scores, scaled, names=names, derivatives=derivatives, background=background
        )

    def closure(self, weights: Any, tolerance: float) -> Closure:
        scaled = self.weights(weights, None)
        shares, ratios = scaled / scaled.sum(), self.ratios * self.amounts.sum()
        integrals = shares @ ratios
        errors = np.sqrt(shares**2 @ (ratios - integrals) ** 2)
        misses = np.abs(integrals - 1) > np.maximum(tolerance, _SIGNIFICANT * errors)
        return Closure(not misses.any(), self.titles, integrals, errors)


def from_components(
    densities: Any,
    *,
    yields: Any = None,
    fractions: Any = None,
    relative: bool = False,
    weights: Any = None,
    process: Any = None,
) -> ScoreSample:
    """Return the scores of a mixture's yields or fractions.

    Parameters
    ----------
    densities
        N by C: each component's normalised density at each event, or its ratio to any one density.
    yields, fractions
        The reference point, as ``{name: value}`` or a list. Yields give C columns. Fractions give
        one for each component but the last, which takes up the rest.
    relative
        Make each parameter a factor on its reference value, like a signal strength.
    weights
        Weights under which the events follow the mixture. They are scaled to add up to the yields.
    process
        Each simulated event's true component, by name or position. Each component's weights are
        then scaled to its own yield, and the truth decides what bins are worth. All components but
        the first are marked as background.
    """
    sample = _Mixture(densities, "densities", yields, fractions).sample(weights, process, relative)
    return indexed(sample, densities=densities, weights=weights, process=process)


def _classified(posteriors: Any, priors: Any, yields: Any, fractions: Any) -> _Mixture:
    matrix, names = read_matrix(posteriors, "posteriors")
    _refuse_entry((matrix < 0) | (matrix > 1), matrix, names, "posteriors", "pass probabilities")
    if priors is None:
        raise ScoreQuantError("priors is None; give each class's share of the training weight")
    if matrix.shape[1] == 1:
        posteriors = np.column_stack([matrix, 1 - matrix])
    return _Mixture(posteriors, "posteriors", yields, fractions, priors)


def check_closure(
    posteriors: Any,
    priors: Any,
    *,
    yields: Any = None,
    fractions: Any = None,
    weights: Any = None,
    tolerance: float = _TOLERANCE,
) -> Closure:
    """Check that a classifier's density ratios are normalised. See `from_classifier`."""
    check_aligned({"posteriors": posteriors, "weights": weights})
    return _classified(posteriors, priors, yields, fractions).closure(weights, tolerance)


def from_classifier(
    posteriors: Any,
    priors: Any,
    *,
    yields: Any = None,
    fractions: Any = None,
    relative: bool = False,
    weights: Any = None,
    process: Any = None,
    tolerance: float = _TOLERANCE,
) -> ScoreSample:
    """Return the scores of a mixture's yields or fractions, from a classifier of its components.

    Parameters
    ----------
    posteriors
        N by C class probabilities. A single column is the probability of the first of two. They
        must be out-of-fold, or for events that the classifier was not trained on: on its own
        training events bins look better than they are, with or without ``process``.
    priors
        Each class's share of the total weight in training.
    yields, fractions, relative, weights, process
        As for `from_components`. Give ``process`` if you can: without it, a badly calibrated
        classifier misstates what bins are worth.
    tolerance
        Without ``process``, refuse if `check_closure` misses by more than this. Use ``inf`` for
        events that need not follow the mixture, such as those you only want to bin.
    """
    mixture = _classified(posteriors, priors, yields, fractions)
    if process is None and not (closure := mixture.closure(weights, tolerance)).closes:
        raise ScoreQuantError(
            f"posteriors fail the closure check. {closure.summary().problems[0]} "
            "Or pass process, or a wider tolerance"
        )
    sample = mixture.sample(weights, process, relative)
    return indexed(sample, posteriors=posteriors, weights=weights, process=process)


def from_shifted_classifiers(
    outputs: Any, steps: Any, *, priors: Any = 0.5, weights: Any = None
) -> ScoreSample:
    """Return scores from classifiers trained on either side of the reference point.

    Parameters
    ----------
    outputs
        N by d: for each parameter, the probability that an event comes from the sample at
        ``+step`` rather than the one at ``-step``.
    steps
        Each parameter's step, as ``{name: step}`` or a list.
    priors
        The share of the training weight at ``+step``: one number, or one for each parameter. If
        you trained on expected yields, leave it at 0.5, and the scores include the rate.
    weights
        Each event's expected yield.
    """
    matrix, sizes, names = read_columns(outputs, "outputs", steps, "steps")
    why = "a probability must lie strictly between 0 and 1, so train with a smaller step"
    _refuse_entry((matrix <= 0) | (matrix >= 1), matrix, names, "outputs", why)
    shares, own_names = read_named(priors, "priors")
    if own_names and names:
        by_name = dict(zip(own_names, shares, strict=True))
        shares = np.array([by_name.get(name, np.nan) for name in names])
    if len(shares) not in (1, len(sizes)) or not np.all((shares > 0) & (shares < 1)):
        raise ScoreQuantError("priors must be between 0 and 1: one, or one for each parameter")
    if not sizes.all():
        raise ScoreQuantError(
            "steps has a zero; give the shift that each classifier was trained on"
        )
    log_ratios = np.log(matrix / shares) - np.log((1 - matrix) / (1 - shares))
    sample = ScoreSample(log_ratios / (2 * sizes), weights, names=names)
    return indexed(sample, outputs=outputs, weights=weights)
