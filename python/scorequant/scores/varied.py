"""A variation that comes as events of its own, turned into weights for the nominal events.

Two samples differ by their noise too, and bins would take that noise for a shape which measures
the nuisance. So the ratio of their densities is smoothed, with all that noise can explain left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import Floats, Labels, Names, check_aligned, read_vector
from .._base.errors import ScoreQuantError
from ..data.feature_map import node_ranges, read_features_like
from ..data.processes import process_index, read_processes
from ..data.sample import read_groups
from .learning import Simulation
from .regression import Regression


@dataclass(frozen=True)
class ClosureOptions:
    """How far the reweighted events may be from the varied ones, in any feature's distribution."""

    # Smoothing may cost this share of the variation.
    share: float = 0.2
    # Kolmogorov's statistic passes this by chance 1 time in 100,000.
    noise: float = 2.5


OPTIONS = ClosureOptions()


@dataclass(frozen=True, eq=False, repr=False)
class VariedEvents:
    """One side of a variation that moves the features, or that comes from another sample.

    Parameters
    ----------
    features
        The varied events' features.
    weights
        Their expected yields. By default those of the nominal events.
    process
        Their processes, for another sample. It replaces the processes that it holds, and leaves
        the others as they are. Without it, the rows are the nominal events, in the same order.
    groups
        Their event numbers, if they are the nominal events again after another selection. The
        noise that the two share then cancels.
    """

    features: Any
    weights: Any = None
    process: Any = None
    groups: Any = None


class _Rows(NamedTuple):
    places: Floats
    weights: Floats
    batches: NDArray[np.uint8]


def _distributions(simulation: Simulation, rows: _Rows) -> Floats:
    """The cumulative weight at each node of each feature."""
    terms = simulation.grids.main_terms()
    sums = _core.spline_moments(terms, rows.places, rows.weights[:, None], simulation.call)
    return np.concatenate([np.cumsum(sums[nodes]) for nodes in node_ranges(terms)])


def _closes(simulation: Simulation, nominal: _Rows, varied: _Rows, reweighted: Floats) -> bool:
    wanted = _distributions(simulation, varied)
    effect = np.abs(wanted - _distributions(simulation, nominal)).max()
    miss = np.abs(wanted - _distributions(simulation, nominal._replace(weights=reweighted))).max()
    noise = np.hypot(np.linalg.norm(nominal.weights), np.linalg.norm(varied.weights))
    return bool(miss <= OPTIONS.share * effect + OPTIONS.noise * noise)


def _ratios(simulation: Simulation, rows: Labels, nominal: _Rows, sides: Sequence[_Rows]) -> Floats:
    """Return each side's relative change of density, at one process's nominal rows.

    Two sides are smoothed as their mean and half their difference. The difference is what a fit
    feels most, and it has a quarter of the variance that one side has against the nominal.
    """
    parts = [nominal, *sides]
    contrasts = np.array([[-1], [1]] if len(sides) == 1 else [[-1, 0], [0.5, 0.5], [0.5, -0.5]])
    values = np.vstack(list(map(np.outer, (part.weights for part in parts), contrasts)))
    weights = np.zeros(len(values))
    weights[: len(rows)] = simulation.sizes[rows] / simulation.sizes[rows].sum()
    places, _, batches = map(np.concatenate, zip(*parts, strict=True))
    fit = Regression(simulation.grids, places, weights, values, batches, simulation.call).fit()
    changes = _core.spline_values(fit, nominal.places, simulation.call) @ np.sign(contrasts[1:]).T
    ratios: Floats = simulation.signs[rows] * changes.T
    return ratios


def _reweighted(
    simulation: Simulation, rows: Labels, sides: Sequence[_Rows], title: str
) -> list[Floats]:
    """Return weights under which one process's rows follow each side's events."""
    refusal = ScoreQuantError(
        f"process {title!r} moves to where it has few nominal events, so no weights can stand "
        "for the variation. Give a smaller one; or leave it out here, bin its events with the "
        "rule, and pass their histograms to Workspace.from_histograms"
    )
    if not (unit := simulation.sizes[rows].sum()):
        raise refusal
    nominal = _Rows(
        simulation.places[rows], simulation.weights[rows] / unit, simulation.batches[rows]
    )
    sides = [side._replace(weights=side.weights / unit) for side in sides]
    found = []
    for side, ratios in zip(sides, _ratios(simulation, rows, nominal, sides), strict=True):
        weights = nominal.weights * np.maximum(1 + ratios, 0)
        if gross := np.abs(weights).sum():
            weights += np.abs(weights) * ((side.weights.sum() - weights.sum()) / gross)
        if not _closes(simulation, nominal, side, weights):
            raise refusal
        found.append(unit * weights)
    return found


def _by_process(
    events: VariedEvents, simulation: Simulation, titles: Names, processes: Labels
) -> dict[int, _Rows]:
    check_aligned(vars(events))
    features = read_features_like(
        events.features, "features", simulation.names, simulation.grids.axes
    )
    if events.process is None:
        if len(features) != len(processes):
            raise ScoreQuantError(
                f"features has {len(features):,} rows for {len(processes):,} nominal events; give "
                "one for each, or weights and process too"
            )
        # An event and its moved self share a batch, so that the noise which they share cancels.
        own, batches = processes, simulation.batches
    elif events.weights is None:
        raise ScoreQuantError("process is given without weights; give each event's expected yield")
    else:
        names, numbers = read_processes(events.process, len(features))
        own = np.array([process_index(name, titles, "process") for name in names], int)[numbers]
        groups = None if events.groups is None else read_groups(events.groups, len(features))
        batches = simulation.batches_of(len(features), groups)
        if groups is None and np.array_equal(own, processes):
            batches = simulation.batches
    given = simulation.weights if events.weights is None else events.weights
    places, weights = simulation.place(features), read_vector(given, "weights", len(features))
    members = {process: own == process for process in np.unique(own).tolist()}
    return {p: _Rows(places[rows], weights[rows], batches[rows]) for p, rows in members.items()}


def as_weights(
    sides: Sequence[VariedEvents], simulation: Simulation, titles: Names, processes: Labels
) -> list[Floats]:
    """Return the nominal events' weights under one or both sides of a variation.

    ``processes`` has each nominal event's place among ``titles``.
    """
    held = [_by_process(side, simulation, titles, processes) for side in sides]
    found = [simulation.weights.copy() for _ in sides]
    for process in sorted(set().union(*held)):
        rows, moved = np.flatnonzero(processes == process), {}
        for side, theirs in enumerate(held):
            if process not in theirs:
                continue
            if np.array_equal(theirs[process].places, simulation.places[rows]):
                found[side][rows] = theirs[process].weights
            else:
                moved[side] = theirs[process]
        if moved:
            weights = _reweighted(simulation, rows, list(moved.values()), titles[process])
            for side, own in zip(moved, weights, strict=True):
                found[side][rows] = own
    return found
