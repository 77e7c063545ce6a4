"""A variation that comes as events of its own, turned into weights for the nominal events.

Two samples differ by their noise too, and bins would take that noise for a shape which measures
the nuisance. So the ratio of their densities is smoothed, with all that noise can explain left out.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import Floats, Labels, Names, check_aligned, read_vector
from .._base.errors import ScoreQuantError
from ..data.feature_map import Splines, node_ranges, read_features_like
from ..data.processes import process_index, read_processes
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
    """

    features: Any
    weights: Any = None
    process: Any = None


class _Rows(NamedTuple):
    places: Floats
    weights: Floats


def _distributions(simulation: Simulation, rows: _Rows) -> Floats:
    """The cumulative weight at each node of each feature."""
    terms = simulation.grids.main_terms()
    sums = _core.spline_moments(terms, rows.places, rows.weights[:, None], simulation.call)
    return np.concatenate([np.cumsum(sums[nodes]) for nodes in node_ranges(terms)])


def _closes(simulation: Simulation, nominal: _Rows, varied: _Rows, reweighted: Floats) -> bool:
    wanted = _distributions(simulation, varied)
    effect = np.abs(wanted - _distributions(simulation, nominal)).max()
    miss = np.abs(wanted - _distributions(simulation, _Rows(nominal.places, reweighted))).max()
    noise = np.hypot(np.linalg.norm(nominal.weights), np.linalg.norm(varied.weights))
    return bool(miss <= OPTIONS.share * effect + OPTIONS.noise * noise)


def _reweighted(simulation: Simulation, rows: Labels, varied: _Rows) -> Floats | None:
    """Return weights under which one process's rows follow its varied events, if any do."""
    nominal = _Rows(simulation.places[rows], simulation.weights[rows])
    if np.array_equal(nominal.places, varied.places):
        return varied.weights
    if not (unit := simulation.sizes[rows].sum()):
        return None
    nominal, varied = (_Rows(places, weights / unit) for places, weights in (nominal, varied))
    # An event and its moved self share a batch, so that the noise which they share cancels.
    batches, n_varied = simulation.batches[rows], len(varied.weights)
    ratio: Splines = Regression(
        simulation.grids,
        np.vstack([nominal.places, varied.places]),
        np.append(simulation.sizes[rows] / unit, np.zeros(n_varied)),
        np.append(-nominal.weights, varied.weights)[:, None],
        np.append(batches, batches if n_varied == len(rows) else simulation.deal(n_varied)),
        simulation.call,
    ).fit()
    changes = _core.spline_values(ratio, nominal.places, simulation.call)[:, 0]
    weights = nominal.weights * np.maximum(1 + simulation.signs[rows] * changes, 0)
    if gross := np.abs(weights).sum():
        weights += np.abs(weights) * ((varied.weights.sum() - weights.sum()) / gross)
    return unit * weights if _closes(simulation, nominal, varied, weights) else None


def as_weights(
    events: VariedEvents, simulation: Simulation, titles: Names, processes: NDArray[Any]
) -> Floats:
    """Return the nominal events' weights under a variation. ``titles`` names their processes."""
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
        own = processes
    elif events.weights is None:
        raise ScoreQuantError("process is given without weights; give each event's expected yield")
    else:
        names, places = read_processes(events.process, len(features))
        own = np.array([process_index(name, titles, "process") for name in names])[places]
    given = simulation.weights if events.weights is None else events.weights
    varied = _Rows(simulation.place(features), read_vector(given, "weights", len(features)))

    weights = simulation.weights.copy()
    for process in np.unique(own):
        rows, theirs = np.flatnonzero(processes == process), own == process
        found = _reweighted(simulation, rows, _Rows(varied.places[theirs], varied.weights[theirs]))
        if found is None:
            raise ScoreQuantError(
                f"process {titles[process]!r} moves to where it has few nominal events, so no "
                "weights can stand for the variation. Give a smaller one, or leave it out here, "
                "bin its events with the rule, and pass those to Workspace.from_histograms"
            )
        weights[rows] = found
    return weights
