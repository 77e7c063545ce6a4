"""The templates behind a sample from `from_templates`, as given and without their noise."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels

# For floors and `mc_uncertainty`, a template that states no errors counts as this many events.
_EXACT_EVENTS = 50_000


class Cells(NamedTuple):
    """Rows that stand for the contents of each process in each fine bin."""

    process: Labels
    fine_bin: Labels
    weights: Floats
    # Each row's share of its cell.
    shares: Floats


@dataclass(frozen=True, eq=False)
class FineBins:
    """Histograms of several processes with the same bins.

    Attributes
    ----------
    shape
        That of the histograms. Their bins are in C order.
    yields, stated
        Processes by bins: the contents, and the variances that they state.
    rates
        Processes by columns: the relative change of a whole process.
    shifts
        ``{(process, column): (up - down) / 2}``.
    """

    shape: tuple[int, ...]
    yields: Floats
    stated: Floats
    rates: Floats
    shifts: dict[tuple[int, int], Floats]

    @cached_property
    def slopes(self) -> Floats:
        """Processes by bins by columns."""
        slopes = self.yields[:, :, None] * self.rates[:, None, :]
        for (process, column), shift in self.shifts.items():
            slopes[process, :, column] = shift
        return slopes

    @cached_property
    def variances(self) -> Floats:
        """The stated variances, or those that an exact template counts as having."""
        sizes = np.abs(self.yields)
        exact = sizes * sizes.sum(axis=1, keepdims=True) / _EXACT_EVENTS
        return np.where(self.stated > 0, self.stated, exact)

    @cached_property
    def gross(self) -> Floats:
        """Each bin's yields, whatever their sign."""
        return np.asarray(np.abs(self.yields).sum(axis=0))

    @cached_property
    def scores(self) -> Floats:
        """One row for each bin."""
        return np.asarray(
            self.slopes.sum(axis=0) / np.where(self.gross > 0, self.gross, np.inf)[:, None]
        )

    @cached_property
    def denoised(self) -> Self:
        """These templates smoothed, as `rebin` smooths a channel's."""
        keys = [
            [key for key in self.shifts if key[0] == place] for place in range(len(self.yields))
        ]
        given = zip(self.yields, self.stated, keys, strict=True)
        smooth = _core.denoise(
            [np.array([*one, *map(self.shifts.get, own)]) for *one, own in given]
        )
        yields, stated = np.stack([rows[:2] for rows in smooth], axis=1)
        pairs = zip(keys, smooth, strict=True)
        shifts = {key: row for own, rows in pairs for key, row in zip(own, rows[2:], strict=True)}
        return replace(self, yields=yields, stated=stated, shifts=shifts)

    @cached_property
    def shift_variances(self) -> dict[tuple[int, int], Floats]:
        """For each shift that shows noise. It states no errors, so they are its nominal's, scaled
        to what the smoother took out of it."""
        smooth, variances = self.denoised, {}
        for key, shift in self.shifts.items():
            removed, stated = (shift - smooth.shifts[key]) ** 2, smooth.stated[key[0]]
            if removed.any():
                variances[key] = stated * removed.sum() / stated.sum()
        return variances

    def effective_events(self) -> Floats:
        """How many rows it takes to give each cell its ``Σ w`` and ``Σ w²``."""
        effective = self.yields**2 / np.where(self.variances > 0, self.variances, np.inf)
        return np.maximum(np.ceil(effective * (1 - 1e-12)), np.where(effective < 1 - 1e-12, 2, 1))

    def cells(self, counts: Floats) -> Cells:
        """So many rows of each cell, with its sum and, if they are enough, its sum of squares."""
        kept = np.nonzero(counts)
        yields, variances, rows = (
            self.yields[kept],
            self.variances[kept],
            counts[kept].astype(np.int64),
        )
        spread = np.maximum(variances - yields**2 / rows, 0) / (rows * np.maximum(rows - 1, 1))
        excess = np.sqrt(spread) * np.where(yields < 0, -1, 1) * (rows > 1)
        cell = np.repeat(np.arange(len(rows)), rows)
        weights = (yields / rows + excess)[cell]
        weights[np.cumsum(rows) - 1] -= rows * excess
        shares = np.divide(weights, yields[cell], out=1 / rows[cell], where=yields[cell] != 0)
        return Cells(kept[0][cell], kept[1][cell], weights, shares)
