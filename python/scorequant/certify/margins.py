"""Exact margins, computed when they are read."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import Labels
from ._table import Column, entry

_ZERO = Fraction(0)


@dataclass(frozen=True, eq=False, repr=False)
class Misplaced:
    """The misplaced rows, ascending, with their scores, their own cells and their nearest."""

    rows: Labels
    scores: list[Column]
    own_cells: Labels
    nearest_cells: Labels


class Margins(Sequence[Fraction]):
    """For each row, its squared distance to its own cell's mean less that to the nearest mean.

    A margin is zero for a row in its nearest cell, and positive for a misplaced row. Which rows
    those are is settled already. Their margins can run to thousands of digits, so each is
    computed only when you read it.
    """

    def __init__(
        self, n_rows: int, misplaced: Misplaced, metric: NDArray[Any], means: NDArray[Any]
    ) -> None:
        self._n_rows = n_rows
        self._misplaced = misplaced
        self._metric = metric
        self._means = means
        self._affine_forms: dict[tuple[int, int], tuple[NDArray[Any], Fraction]] = {}

    def __len__(self) -> int:
        return self._n_rows

    @overload
    def __getitem__(self, index: int) -> Fraction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Fraction]: ...
    def __getitem__(self, index: int | slice) -> Fraction | list[Fraction]:
        rows = range(self._n_rows)[index]
        if isinstance(rows, range):
            return [self[row] for row in rows]
        place = int(np.searchsorted(self._misplaced.rows, rows))
        found = place < len(self._misplaced.rows) and self._misplaced.rows[place] == rows
        return self._margin(place) if found else _ZERO

    def __iter__(self) -> Iterator[Fraction]:
        places = {row: place for place, row in enumerate(self._misplaced.rows.tolist())}
        return (self._margin(places[row]) if row in places else _ZERO for row in range(len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sequence):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __repr__(self) -> str:
        return f"Margins({len(self):,} rows, {len(self._misplaced.rows):,} positive)"

    def _margin(self, place: int) -> Fraction:
        cells = int(self._misplaced.own_cells[place]), int(self._misplaced.nearest_cells[place])
        if cells not in self._affine_forms:
            # The quadratic terms of the two distances cancel.
            own, nearest = self._means[list(cells)]
            slope = self._metric @ (nearest - own)
            self._affine_forms[cells] = 2 * slope, -slope @ (nearest + own)
        slope, offset = self._affine_forms[cells]
        scores = (entry(column, place) for column in self._misplaced.scores)
        return sum(map(operator.mul, slope, scores), offset)
