"""The map from what real events have, their features, to scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arguments import (
    Floats,
    Labels,
    Names,
    as_array,
    check_finite,
    column_title,
    named_columns,
    read_matrix,
)
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..limits import MAX_CATEGORIES, MAX_FEATURES

# An even grid over the places of up to three features: each one's number, and its nodes.
Term: TypeAlias = tuple[tuple[int, int], ...]
# For each feature that comes as text, its values in the order of their codes.
Categories: TypeAlias = Sequence[Names | None]


def shape_of(term: Term) -> tuple[int, ...]:
    """The nodes along each side of a term's grid."""
    return tuple(size for _, size in term)


def node_ranges(terms: Sequence[Term]) -> list[slice]:
    """Where each term's nodes are among all."""
    ends = np.cumsum([math.prod(shape_of(term)) for term in terms]).tolist()
    return list(map(slice, [0, *ends], ends))


class Axis(NamedTuple):
    """A feature's place from 0 to 1: linear between rising knots, and level beyond them."""

    knots: Floats
    places: Floats
    categories: Names | None = None


class Splines(NamedTuple):
    """Functions of places, each a sum of terms that are linear between their nodes.

    ``values`` has a row for each node, term by term with the last feature fastest, and a column
    for each function.
    """

    terms: tuple[Term, ...]
    values: Floats

    def tables(self) -> dict[Term, Floats]:
        """Each term's rows of ``values``."""
        ranges = node_ranges(self.terms)
        return {term: self.values[nodes] for term, nodes in zip(self.terms, ranges, strict=True)}

    def on(self, terms: Sequence[Term]) -> "Splines":
        """The same functions with these terms only; new ones are zero."""
        tables, width = self.tables(), self.values.shape[1]
        rows = [tables.get(term, np.zeros((math.prod(shape_of(term)), width))) for term in terms]
        return Splines(tuple(terms), np.vstack(rows))

    def pruned(self) -> "Splines":
        """Without the terms that are zero, but for the constant."""
        return self.on([term for term, table in self.tables().items() if not term or table.any()])


def side_by_side(parts: Sequence[Splines]) -> Splines:
    """The functions of all the parts, on every term that any of them uses."""
    terms = tuple(dict.fromkeys(term for part in parts for term in part.pruned().terms))
    return Splines(terms, np.hstack([part.on(terms).values for part in parts]))


@dataclass(frozen=True, eq=False, repr=False)
class FeatureMap:
    """Scores as an average over processes, ``Σ_p softmax(log_yields)_p means_p``.

    ``log_yields`` has one function for each process, and ``means`` has one for each score of each
    process in turn.
    """

    names: Names | None
    axes: tuple[Axis, ...]
    log_yields: Splines
    means: Splines

    @property
    def n_processes(self) -> int:
        """The number of processes that are averaged."""
        return int(self.log_yields.values.shape[1])

    @property
    def titles(self) -> Names:
        """The features' names, made up if they have none."""
        return self.names or tuple(f"feature_{column}" for column in range(len(self.axes)))

    def read(self, features: Any, argument: str, *, finite: bool = True) -> NDArray[Any]:
        """Return other events' features as numbers, in this map's order."""
        return read_features_like(features, argument, self.names, self.axes, finite=finite)

    def scores(self, features: NDArray[Any], call: Call) -> Floats:
        """The scores at features that `read` gave."""
        return _core.feature_scores(self, features, call)

    def followed_by(self, origin: Floats, matrix: Floats) -> "FeatureMap":
        """The map to ``matrix @ (scores - origin)``."""
        terms, values = self.means
        means = values.reshape(-1, self.n_processes, len(origin)).copy()
        means[node_ranges(terms)[terms.index(())]] -= origin
        values = (means @ matrix.T).reshape(len(means), -1)
        return replace(self, means=Splines(terms, values).pruned())


class FeatureRule(NamedTuple):
    """An event's bin is the first largest of ``slopes @ map(features) + offsets``."""

    map: FeatureMap
    slopes: Floats
    offsets: Floats

    def labels(self, features: NDArray[Any], call: Call) -> Labels:
        """The bins of rows of numbers, in the map's order."""
        try:
            return _core.feature_labels(self.map, self.slopes, self.offsets, features, call)
        except ScoreQuantError as error:
            refusal = error
        # The core checks values as it goes, which spares a pass; this finds the place.
        check_finite(features, "features", self.map.names)
        raise refusal


class LearntMap(NamedTuple):
    """A map with the rows that it was learnt on.

    ``held_out`` has a map for each fold, learnt without the rows that ``folds`` puts there.
    """

    map: FeatureMap
    features: NDArray[Any]
    folds: NDArray[np.uint8]
    held_out: tuple[FeatureMap, ...]


def _is_text(column: NDArray[Any]) -> bool:
    kind = column.dtype.kind
    return kind in "UT" or (kind == "O" and len(column) > 0 and isinstance(column[0], str))


def _coded(column: NDArray[Any], categories: Names, title: str) -> Floats:
    """Text as its place among the categories."""
    entries, places = column.tolist(), {text: place for place, text in enumerate(categories)}
    codes = np.fromiter(map(places.get, entries, repeat(-1)), float, len(entries))
    if (codes < 0).any():
        row = int(codes.argmin())
        raise ScoreQuantError(
            f"{title} has {entries[row]!r} at row {row}, and its categories are "
            f"{list(categories)}; fix or remove that row"
        )
    return codes


def _categories(column: NDArray[Any], title: str) -> Names:
    found = sorted(entry for entry in set(column.tolist()) if isinstance(entry, str))
    if len(found) > MAX_CATEGORIES:
        raise ScoreQuantError(
            f"{title} has {len(found):,} categories, past the limit of {MAX_CATEGORIES}; merge some"
        )
    return tuple(found)


def _as_numbers(
    features: Any, argument: str, names: Names | None, axes: Sequence[Axis] | None, finite: bool
) -> tuple[NDArray[Any], Names | None, Categories]:
    """Code any text by the categories of ``axes``, or else by its own."""
    if (named := named_columns(features, argument, names)) is not None:
        names, columns = named
    elif (array := as_array(features, argument)).ndim == 1 and _is_text(array):
        names, columns = None, [array]
    else:
        matrix, _ = read_matrix(features, argument, finite=finite)
        return matrix, None, [None] * matrix.shape[1]
    categories: list[Names | None] = [None] * len(columns)
    for place, column in enumerate(columns[: None if axes is None else len(axes)]):
        title = f"{column_title(names, place)} of {argument}"
        if _is_text(column):
            known = _categories(column, title) if axes is None else axes[place].categories
            categories[place] = known
            columns[place] = column if known is None else _coded(column, known, title)
    table = columns[0] if names is None else dict(zip(names, columns, strict=True))
    return read_matrix(table, argument, finite=finite)[0], names, categories


def read_features(features: Any, argument: str) -> tuple[NDArray[Any], Names | None, Categories]:
    """Return a copy of features as numbers, their names, and the categories of those in text."""
    matrix, names, categories = _as_numbers(features, argument, None, None, True)
    if matrix.shape[1] > MAX_FEATURES:
        raise ScoreQuantError(
            f"{argument} has {matrix.shape[1]} columns, past the limit of {MAX_FEATURES}; "
            "pass the outputs of a classifier that was trained on them"
        )
    return matrix.copy(order="F"), names, categories


def read_features_like(
    features: Any, argument: str, names: Names | None, axes: Sequence[Axis], *, finite: bool = True
) -> NDArray[Any]:
    """Return the features of more events as numbers. A category may come as text or as its code."""
    matrix, _, _ = _as_numbers(features, argument, names, axes, finite)
    if matrix.shape[1] != len(axes):
        raise ScoreQuantError(
            f"{argument} has {matrix.shape[1]} columns; give the {len(axes)} features that "
            "from_variations took, with one row for each event"
        )
    return matrix
