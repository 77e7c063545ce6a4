"""Where the nodes of a feature map lie, and how smooth a function on them is expected to be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import Floats, Names
from ..data.feature_map import Axis, Term, shape_of
from ..limits import MAX_CATEGORIES


@dataclass(frozen=True)
class GridOptions:
    """How fine the grids are. Smoothing, not their size, decides how much a term bends."""

    # An event's place costs one comparison for each knot.
    knots: int = 33
    # A tenth of a standard deviation apart, for one Gaussian process.
    nodes: int = 49
    # Enough to notice an interaction; those that are noticed get finer grids.
    trial_side: int = 6
    # For all pairs, and again for all triples. A fit costs the square of all nodes, and the cube
    # of one term's.
    shared_nodes: int = 1000
    finest_side: int = 25
    # Smoothing would take away whatever finer grids could show.
    rows_per_node: int = 10
    # All pairs of this many features can be kept, and their triples are tried.
    interacting_features: int = 7
    # Each costs eight look-ups an event.
    most_triples: int = 4
    # The share of a process at each end that gets next to no nodes, having too few rows for them.
    tail: float = 0.01
    # Past this frequency a category's modes are all alike, since its order may mean nothing.
    roughest_category: float = 3.0


OPTIONS = GridOptions()


def _normal_scores(column: NDArray[Any]) -> tuple[Floats, Floats]:
    """Some of a process's values, and the normal score of each one's rank."""
    from scipy.special import ndtr, ndtri

    column = np.sort(column).astype(np.float64)
    reach = -ndtri(0.5 / len(column))
    ranks = ndtr(np.linspace(-reach, reach, 2 * OPTIONS.knots)) * len(column)
    values = np.unique(column[ranks.astype(int)])
    # Equal values, such as a code for "missing", share their middle rank.
    middles = (np.searchsorted(column, values) + np.searchsorted(column, values, "right")) / 2
    return values, ndtri(OPTIONS.tail + (1 - 2 * OPTIONS.tail) * middles / len(column))


def _continuous_axis(column: NDArray[Any], members: Sequence[Any]) -> Axis:
    """Places that give every process its share of the nodes, however the feature is scaled."""
    scored = [_normal_scores(column[rows]) for rows in members]
    knots = np.unique(np.concatenate([values for values, _ in scored]))
    if len(knots) < 2:
        return Axis(np.array([column.min(), column.max()], float), np.array([0.0, 1.0]))
    places = np.sum([np.interp(knots, *one) for one in scored], axis=0)
    # A process with a single value rises nowhere, so let every knot count a little too.
    places += np.linspace(0, 1, len(knots))
    places = (places - places[0]) / (places[-1] - places[0])
    nearest = np.abs(places - np.linspace(0, 1, OPTIONS.knots)[:, None]).argmin(axis=1)
    kept = np.unique(nearest)
    return Axis(knots[kept], places[kept])


def _few_values(column: NDArray[Any]) -> Floats | None:
    """A feature's distinct values, if they are few enough to be categories."""
    for rows in (column[: 100 * MAX_CATEGORIES], column):
        if len(values := np.unique(rows)) > MAX_CATEGORIES:
            return None
    return values.astype(np.float64)


@cache
def _modes(size: int) -> Floats:
    """The shapes that a function of ``size`` nodes can take: a line, then ever rougher ones."""
    bends = np.diff(np.eye(size), 2, axis=0)
    line = np.linspace(-1, 1, size)
    shapes = np.column_stack([line, np.linalg.eigh(bends.T @ bends)[1][:, 2:]])
    modes: Floats = shapes / np.sqrt(np.mean(shapes**2, axis=0))
    return modes


def _n_nodes(terms: Sequence[Term]) -> int:
    return sum(math.prod(shape_of(term)) for term in terms)


class Grids:
    """The axes of some features, and the terms that can be built on them."""

    def __init__(
        self, features: NDArray[Any], categories: Sequence[Names | None], members: Sequence[Any]
    ) -> None:
        """``members`` has the rows of each process."""
        axes = []
        # The number of each feature's values, or 0 if it is continuous.
        self._levels = []
        for column, texts in zip(features.T, categories, strict=True):
            values = _few_values(column)
            self._levels.append(0 if values is None else len(values))
            if values is None:
                axes.append(_continuous_axis(column, members))
            elif len(values) == 1:
                axes.append(Axis(np.array([0.0, 1.0]), np.zeros(2), texts))
            else:
                axes.append(Axis(values, np.linspace(0, 1, len(values)), texts))
        self.axes = tuple(axes)
        self._budget = min(OPTIONS.shared_nodes, len(features) // OPTIONS.rows_per_node)
        self._varying = [feature for feature, count in enumerate(self._levels) if count != 1]

    def _term(self, features: Sequence[int], side: int) -> Term:
        return tuple((feature, self._levels[feature] or side) for feature in features)

    def main_terms(self) -> tuple[Term, ...]:
        """The constant, and a term for each feature."""
        return ((), *(self._term([feature], OPTIONS.nodes) for feature in self._varying))

    def trial_pairs(self) -> list[Term]:
        """A coarse term for each pair of features."""
        return [self._term(pair, OPTIONS.trial_side) for pair in combinations(self._varying, 2)]

    def trial_triples(self, found: Sequence[Term]) -> list[Term]:
        """A coarse term for each triple of the features that come first in these terms."""
        ranked = dict.fromkeys(
            [*(feature for term in found for feature, _ in term), *self._varying]
        )
        features = sorted(list(ranked)[: OPTIONS.interacting_features])
        terms = [self._term(triple, OPTIONS.trial_side) for triple in combinations(features, 3)]
        return [term for term in terms if _n_nodes([term]) <= OPTIONS.shared_nodes]

    def refined(self, ranked: Sequence[Term]) -> tuple[Term, ...]:
        """The first of some trial terms, on grids as fine as the budget allows."""
        kept: list[Term] = []
        most = {2: math.comb(OPTIONS.interacting_features, 2), 3: OPTIONS.most_triples}
        for term in ranked:
            if len(kept) < most[len(term)] and _n_nodes([*kept, term]) <= 2 * OPTIONS.shared_nodes:
                kept.append(term)
        for side in range(OPTIONS.finest_side, OPTIONS.trial_side - 1, -1):
            terms = tuple(self._term([feature for feature, _ in term], side) for term in kept)
            if _n_nodes(terms) <= self._budget:
                break
        return terms

    def prior_root(self, term: Term, masses: Floats) -> Floats:
        """A root of the prior covariance of a term's nodes, whose weights are ``masses``.

        Its columns are products of modes with mean zero, so a term holds no effect of fewer
        features. Their sizes fall as the square of their frequency, as a smoothing spline's do.
        """
        masses = masses.reshape(shape_of(term))
        factors, squares = [], []
        for side, (feature, size) in enumerate(term):
            margin = np.moveaxis(masses, side, 0).reshape(size, -1).sum(axis=1)
            factors.append(_modes(size) - margin @ _modes(size) / margin.sum())
            roughest = OPTIONS.roughest_category if self._levels[feature] else size
            squares.append(np.minimum(np.arange(1.0, size), roughest) ** 2)
        frequencies = np.sqrt(reduce(np.add.outer, squares).ravel() / len(term))
        root: Floats = reduce(np.kron, factors) / frequencies ** (1.5 + len(term) / 2)
        return root
