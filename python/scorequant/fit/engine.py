"""The passes of a fit: totals, a draw, a few rounds of refinement, and a measurement."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._runtime import Call
from ..arguments import Floats
from ..criteria import Model
from ..errors import ScoreQuantError
from ..quantizer import Quantizer
from ..reports import InformationReport, build_report
from .passes import Drawn, Frame, MemoryTable, Shape, Table, draw_rows, measure, tally
from .settings import Settings

# With the first two passes, the last one and one in reserve for the floors, that makes eight.
_MAX_ROUNDS = 4
# The rise in log retention that a round must bring for another to follow.
_WORTHWHILE = 3e-4
_DRAWN_ROWS = 50_000
_DRAWN_ENTRIES = 1_500_000
_DRAWN_ROWS_PER_BIN = 64


def draw_size(n_columns: int, n_bins: int) -> int:
    """The most rows that candidates are fitted on."""
    rows = min(_DRAWN_ROWS, _DRAWN_ENTRIES // n_columns)
    return max(rows, _DRAWN_ROWS_PER_BIN * n_bins, 8 * n_columns)


def _choose(frame: Frame, settings: Settings, drawn: Drawn, call: Call) -> dict[str, Any]:
    return _core.choose(*drawn, frame, settings, call) | {"rows": len(drawn.inflation)}


def _refine(frame: Frame, aim: Any, current: Any, drawn: Drawn, call: Call) -> list[Shape]:
    return _core.refine(*drawn, frame, aim, current, call)


class Fitter:
    """Fits rules to one table. Fits with different numbers of bins share the first two passes."""

    def __init__(self, table: Table, model: Model, call: Call) -> None:
        self.table, self.call = table, call
        self.frame = Frame(table.totals(), model)
        _core.check_frame(self.frame)
        self.n_rows: int = self.frame.totals[0]
        self._draws: dict[int, Any] = {}

    def fit(self, settings: Settings) -> tuple[Quantizer, Floats, dict[str, Any]]:
        """Return the rule, its sums, and the record of its choice."""
        size = draw_size(self.table.n_columns, settings.n_bins)
        try:
            return self._fit(settings, size)
        except ScoreQuantError:
            # Floors with no slack, or a rare row that a bin needs, can defeat a draw.
            if size >= self.n_rows or not isinstance(self.table, MemoryTable):
                raise
        return self._fit(settings, self.n_rows)

    def _fit(self, settings: Settings, size: int) -> tuple[Quantizer, Floats, dict[str, Any]]:
        table, frame = self.table, self.frame
        settings = replace(settings, whole=size >= self.n_rows)
        if size not in self._draws:
            self._draws = {size: table.draw(partial(draw_rows, frame, size, settings.seed))}
        choice = table.with_draw(self._draws[size], partial(_choose, frame, settings))
        found = choice["shape"], choice["sums"]
        if not settings.whole:
            is_intervals = choice["shape"][0]
            refined = None if is_intervals else self._refine_cells(choice, self._draws[size])
            if refined is None and not is_intervals:
                choice |= {"method": "intervals", "hardening_gap": None}
            found = refined or self._place_edges(choice, settings)
        finished = _core.finish(frame, *found)
        return Quantizer(**finished["rule"], names=table.names), finished["sums"], choice

    def _refine_cells(self, choice: Mapping[str, Any], drawn: Any) -> tuple[Shape, Floats] | None:
        """Return the best cells that met the floors on all rows, if any did."""
        limits, epsilon, shapes = choice["limits"], choice["epsilon"], [choice["shape"]]
        # Cells that barely see a nuisance overreact to a change in its regression.
        step = min(max(10 * epsilon, 0.05), 1.0) if epsilon else 1.0
        best, value, met = None, -np.inf, False
        for rounds in range(1, _MAX_ROUNDS + 1):
            before = (met, value)
            tallies = self.table.add_up(partial(tally, self.frame, shapes))
            for shape, sums in zip(shapes, tallies, strict=True):
                verdict = _core.judge(self.frame, limits, epsilon, sums)
                if not met or verdict > (met, value):
                    best, (met, value) = (shape, sums), verdict
            if rounds == _MAX_ROUNDS or (before[0] and value - before[1] < _WORTHWHILE):
                break
            task = partial(_refine, self.frame, (limits, epsilon, step), best)
            if not (shapes := self.table.with_draw(drawn, task)):
                break
        return best if met else None

    def _place_edges(self, choice: Mapping[str, Any], settings: Settings) -> tuple[Shape, Floats]:
        """Return the best intervals of a fine histogram of all rows."""
        grid, limits = choice["grid"], choice["limits"]
        (small,) = self.table.add_up(partial(tally, self.frame, [grid]))
        shape, sums, _ = _core.cut_grid(self.frame, limits, settings, grid, small, self.call)
        return shape, sums


def report_on(
    table: Table, frame: Frame, rule: Quantizer | None, n_bins: int, sums: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return a table's bin sums and its rows' influence: one pass, or two without ``sums``."""
    if sums is None:
        (sums,) = table.add_up(partial(measure, frame, rule, n_bins, None))
    sums, influence = table.add_up(partial(measure, frame, rule, n_bins, sums))
    return sums, influence


def assemble(
    frame: Frame, marked: bool, sums: Floats, influence: Floats, share: float = 1.0
) -> InformationReport:
    """Return the report of some sums, with a ``share`` of their profiled information."""
    return build_report(_core.assemble(frame, sums, marked, influence, share), frame.model)


def cross_validated(
    frame: Frame, marked: bool, sums: Floats, influence: Floats, choice: Mapping[str, Any]
) -> InformationReport:
    """Return the training report less what the folds lost on their held-out rows."""
    gaps, expected = choice["optimism"], float(np.log1p(min(choice["noise_loss"], 10.0)))
    # Folds measure the loss to noise in the regression poorly, so they cannot wholly rule it out.
    measured = float(np.mean(gaps)) if gaps else 0.0
    optimism = max(measured, (measured + expected) / 2, 0.0)
    # A fit flatters itself only on the rows that it saw. Those outside the draw are new to it.
    optimism *= choice["rows"] / frame.totals[0]
    # That is an average over samples, about which this one's own loss varies.
    doubt = np.hypot(0.6 * optimism, expected) if len(gaps) > 1 else 10.0
    widened = influence.copy()
    widened[1, 0] += doubt**2
    widened[1, 1:] += (doubt / 2) ** 2
    return assemble(frame, marked, sums, widened, float(np.exp(-optimism)))
