"""Learning the map from features to scores.

The score at ``x`` is the mean of ``derivative / weight`` over the events there. That is the
average, over the processes, of each one's own mean, weighted by its share of the events at ``x``.
The shares come from a logistic regression, since densities multiply, and the means from least
squares.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import Floats, Labels, Names
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.feature_map import Categories, FeatureMap, LearntMap, Splines, side_by_side
from .grids import Grids
from .logistic import Labelled, Logistic
from .regression import N_BATCHES, N_FOLDS, Regression

Groups: TypeAlias = NDArray[np.uint64]


@dataclass(frozen=True)
class LearningOptions:
    """How many rows and processes the map is learnt on."""

    # Beyond these, rows are drawn: above all where processes meet, which is where bins are cut.
    logistic_rows: int = 150_000
    regression_rows: int = 50_000
    # The share of a draw that goes by weight alone, so that no region is left without rows.
    even_share: float = 0.2
    # Each costs a fit. Beyond this the smallest are pooled, signal and background apart.
    most_processes: int = 8
    # Where negative weights seem to cancel nearly all, that is more likely noise than a hole.
    least_net_share: float = 0.05
    # With fewer distinct rows than this the features are discrete, and equal rows are no copies.
    discrete_rows: int = 1000


OPTIONS = LearningOptions()


def thin(importance: Floats, size: int, rng: np.random.Generator) -> tuple[Labels, Floats]:
    """Draw about ``size`` rows by importance, or all; and say how many rows each stands for."""
    if len(rows := np.flatnonzero(importance)) <= size:
        return rows, np.ones(len(rows))
    chances = importance * (size / importance.sum())
    # What the certain rows leave of the budget goes to the others.
    chances = np.minimum(chances * (size / np.minimum(chances, 1).sum()), 1)
    rows = np.flatnonzero(rng.random(len(chances)) < chances)
    return rows, 1 / chances[rows]


def _number_events(features: NDArray[Any], groups: Groups | None) -> Labels:
    """Give each row the number of its event's first row. Without groups, copies are one event."""
    keys = np.zeros(len(features), np.uint64) if groups is None else groups
    for column in features.T if groups is None else ():
        keys = (keys ^ keys >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
        keys += column.astype(np.float64).view(np.uint64)
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    discrete = groups is None and len(firsts) < OPTIONS.discrete_rows
    return np.arange(len(keys)) if discrete else firsts[kinds]


def pool(processes: Labels, weights: Floats, background: NDArray[np.bool_]) -> Labels:
    """Number the processes that have weight from 0, with the smallest of too many pooled."""
    gross = np.bincount(processes, np.abs(weights))
    is_background = np.bincount(processes, background) > 0
    order = np.argsort(-gross, kind="stable")
    pooled = np.full(len(gross), order[0])
    live = order[gross[order] > 0]
    pooled[live] = live
    if len(live) > OPTIONS.most_processes:
        for kind in (False, True):
            small = [p for p in live[OPTIONS.most_processes - 2 :] if is_background[p] == kind]
            pooled[small] = small[:1]
    return np.unique(pooled, return_inverse=True)[1][processes]


class Simulation:
    """Simulated events, placed on their grids and dealt into batches."""

    def __init__(
        self,
        features: NDArray[Any],
        names: Names | None,
        categories: Categories,
        weights: Floats,
        processes: Labels,
        groups: Groups | None,
        rng: np.random.Generator,
        call: Call,
    ) -> None:
        self.features, self.names = features, names
        self.weights, self.processes = weights, processes
        self.groups, self.call, self.rng = groups, call, rng
        self.events = _number_events(features, groups)
        self.members = [np.flatnonzero(processes == p) for p in range(processes.max() + 1)]
        self.grids = Grids(features, categories, self.members)
        self.places = self.place(features)
        self.batches = self._deal(len(features))[self.events]
        # Weights of these sizes and signs give the same densities, and never cancel.
        self.sizes, self.signs = np.abs(weights), np.sign(weights)
        for rows in self.members:
            if weights[rows].min() < 0 < weights[rows].max():
                net = self._net_shares(rows)
                self.sizes[rows] *= np.clip(np.abs(net), OPTIONS.least_net_share, 1)
                self.signs[rows] = np.sign(net)

    def place(self, features: NDArray[Any]) -> Floats:
        """The places of any events on these grids."""
        return _core.feature_places(self.grids.axes, features, self.call)

    def _deal(self, n_rows: int) -> NDArray[np.uint8]:
        return self.rng.integers(N_BATCHES, size=n_rows, dtype=np.uint8)

    def batches_of(self, n_rows: int, groups: Groups | None) -> NDArray[np.uint8]:
        """Deal other rows into batches. Those of an event in this simulation go where it is."""
        if groups is None:
            return self._deal(n_rows)
        if self.groups is None:
            raise ScoreQuantError("groups is given, but not for the nominal events; give both")
        events, numbers = np.unique(np.append(self.groups, groups), return_inverse=True)
        batches = self._deal(len(events))
        batches[numbers[: len(self.groups)]] = self.batches
        return batches[numbers[len(self.groups) :]]

    def regress(self, rows: Labels, weights: Floats, values: Floats) -> Regression:
        """Regress on the features of some rows."""
        total, places = weights.sum(), self.places[rows]
        batches = self.batches[rows]
        return Regression(self.grids, places, weights / total, values / total, batches, self.call)

    def _net_shares(self, rows: Labels) -> Floats:
        """What is left of a process's weights near each row, once their signs have cancelled."""
        drawn, inflation = thin(self.sizes[rows], OPTIONS.logistic_rows, self.rng)
        signed = self.weights[rows[drawn]] * inflation
        fit = self.regress(rows[drawn], np.abs(signed), signed[:, None]).fit()
        return _core.spline_values(fit, self.places[rows], self.call)[:, 0]


def _fit_log_yields(simulation: Simulation) -> tuple[list[Splines], Floats]:
    """Return the log yields, whole and without each fold; and how much each row matters."""
    grids, processes, call = simulation.grids, simulation.processes, simulation.call
    yields = np.bincount(processes, simulation.sizes)
    shares = simulation.sizes / yields[processes]
    # Processes weigh as their effective rows do, not as their yields: a rare one is no less known.
    effective = 1 / np.bincount(processes, shares**2)
    rows = Labelled(simulation.places, processes, shares * effective[processes], simulation.events)

    def logistic(rows: Labelled, start: list[Splines]) -> Logistic:
        return Logistic(grids, rows, start, call)

    flat = [Splines(((),), np.log([[count]])).on(grids.main_terms()) for count in effective]
    rough = logistic(rows.take(*thin(shares, OPTIONS.regression_rows, simulation.rng)), flat)
    rough.descend()
    call.stage(0.2, 0.2)
    doubt = logistic(rows, rough.logits).doubt()
    typical = np.bincount(processes, shares * doubt)[processes] + 1e-9
    importance = shares * (OPTIONS.even_share + (1 - OPTIONS.even_share) * doubt / typical)
    drawn, inflation = thin(importance, OPTIONS.logistic_rows, simulation.rng)
    rows, folds = rows.take(drawn, inflation), simulation.batches[drawn] % N_FOLDS

    whole = logistic(rows, rough.logits)
    whole.descend()
    pairs = whole.grow(grids.trial_pairs())
    whole.grow(grids.trial_triples(pairs))
    call.stage(0.5, 0.5)
    log_yields = list(map(side_by_side, [whole.logits, *whole.without_each(folds, N_FOLDS)]))
    for splines in log_yields:
        splines.values[0] += np.log(yields / yields.max() / effective)
    return log_yields, importance


def _fit_means(
    simulation: Simulation, rows: Labels, importance: Floats, derivatives: Floats
) -> list[Splines]:
    """Return one process's mean of ``derivative / weight``, whole and without each fold."""
    drawn, inflation = thin(importance[rows], OPTIONS.regression_rows, simulation.rng)
    rows = rows[drawn]
    weights = simulation.sizes[rows] * inflation
    ratios = derivatives[rows] / simulation.weights[rows, None]
    values = ratios * (simulation.signs[rows] * weights)[:, None]
    return simulation.regress(rows, weights, values).with_folds()


def learn_map(simulation: Simulation, derivatives: Floats) -> LearntMap:
    """Return the map whose scores are the mean ``derivatives`` for a unit of weight."""
    log_yields, importance = _fit_log_yields(simulation)
    simulation.call.stage(0.7, 0.7)
    means = [_fit_means(simulation, rows, importance, derivatives) for rows in simulation.members]
    whole, *held_out = (
        FeatureMap(simulation.names, simulation.grids.axes, logs, side_by_side(parts))
        for logs, *parts in zip(log_yields, *means, strict=True)
    )
    return LearntMap(whole, simulation.features, simulation.batches % N_FOLDS, tuple(held_out))
