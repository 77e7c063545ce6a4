"""The passes of a fit: totals, a draw, a few rounds of refinement, and a measurement."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base.arguments import Floats
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.criteria import Model
from ..data.table import Drawn, Frame, MemoryTable, Shape, Table, draw_rows, measure, tally
from ..report.information import InformationReport, build_report
from ..rule.quantizer import Quantizer
from .settings import Settings

# With the first two passes and the last one, that makes eight.
_MAX_ROUNDS = 5
_MAX_TURNS = 3
# Intervals that can lose no more than this, in nats, leave little for other rules to gain.
_NEAR_BOUND = 5e-3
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


class Verdict(NamedTuple):
    """What the core says of some bin sums, with values in nats per parameter of interest."""

    meets_floors: bool
    sees_nuisances: bool
    value: float
    noise_loss: float


def judge(frame: Frame, choice: Mapping[str, Any], sums: Floats, epsilon: float = 0.0) -> Verdict:
    """Judge sums by the floors that ``choice`` was made under."""
    return Verdict(*_core.judge(frame, choice["limits"], epsilon, sums))


class Found(NamedTuple):
    """A rule, its sums on all rows, and the record of its choice."""

    shape: Shape
    sums: Floats
    choice: dict[str, Any]


class Fitter:
    """Fits rules to one table. Fits with different numbers of bins share the first two passes."""

    def __init__(self, table: Table, model: Model, call: Call) -> None:
        self.table, self.call = table, call
        self.frame = Frame(table.totals(), model)
        _core.check_frame(self.frame)
        self.n_rows: int = self.frame.totals[0]
        self._drawn: Any = None
        self._size = self._rounds = 0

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
        settings = replace(settings, whole=size >= self.n_rows)
        if size != self._size:
            task = partial(draw_rows, self.frame, size, settings.seed)
            self._size, self._drawn = size, self.table.draw(task)
        if settings.whole:
            choice = self._choose(settings)
            found = Found(choice["shape"], choice["sums"], choice)
        else:
            found = self._fit_to_all_rows(settings)
        finished = _core.finish(self.frame, found.shape, found.sums)
        return Quantizer(**finished["rule"], names=self.table.names), finished["sums"], found.choice

    def _choose(self, settings: Settings) -> dict[str, Any]:
        return self.table.with_draw(self._drawn, partial(_choose, self.frame, settings))

    def _tally(self, shapes: list[Shape]) -> list[Floats]:
        self._rounds += 1
        return self.table.add_up(partial(tally, self.frame, shapes))

    def _standing(self, found: Found) -> tuple[bool, float]:
        verdict = judge(self.frame, found.choice, found.sums)
        return verdict.sees_nuisances, verdict.value - 2 * verdict.noise_loss

    def _fit_to_all_rows(self, settings: Settings) -> Found:
        """Choose on the draw, and refine on the table.

        Intervals come first: all rows can vouch for a regression that the draw's noise cannot.
        """
        self._rounds, rivals = 0, []
        try_intervals = len(self.frame.model.interest) == 1 and settings.soft is None
        choice = self._choose(replace(settings, intervals_only=try_intervals))
        if try_intervals and choice["shape"][0]:
            # Without a prior, what the draw cannot see is too faint to be worth a pass.
            visible = judge(self.frame, choice, choice["sums"]).sees_nuisances
            if visible or len(self.frame.model.prior_root):
                intervals, doubt = self._refine_intervals(choice, settings, _MAX_TURNS)
                if doubt < _NEAR_BOUND or choice["crowded"]:
                    return intervals
                rivals = [intervals]
            choice = self._choose(settings)
        if not choice["shape"][0]:
            # Intervals can always meet the floors, so keep a pass for them.
            rivals += self._refine_cells(choice, _MAX_ROUNDS - (not rivals))
        if not rivals:
            if not choice["shape"][0]:
                choice |= {"method": "intervals", "hardening_gap": None}
            return self._refine_intervals(choice, settings, 1)[0]
        return max(rivals, key=self._standing)

    def _refine_cells(self, choice: dict[str, Any], last_round: int) -> list[Found]:
        """Return the best cells that met the floors on all rows, if any did."""
        epsilon, shapes = choice["epsilon"], [choice["shape"]]
        # Cells that barely see a nuisance overreact to a change in its regression.
        step = min(max(10 * epsilon, 0.05), 1.0) if epsilon else 1.0
        best, met, value = (choice["shape"], choice["sums"]), False, -np.inf
        while shapes:
            before = value if met else -np.inf
            for shape, sums in zip(shapes, self._tally(shapes), strict=True):
                verdict = judge(self.frame, choice, sums, epsilon)
                if not met or (verdict.meets_floors and verdict.value > value):
                    best, met, value = (shape, sums), verdict.meets_floors, verdict.value
            if self._rounds >= last_round or (met and value < before + _WORTHWHILE):
                break
            task = partial(_refine, self.frame, (choice["limits"], epsilon, step), best)
            shapes = self.table.with_draw(self._drawn, task)
        return [Found(*best, choice)] if met else []

    def _refine_intervals(
        self, choice: dict[str, Any], settings: Settings, turns: int
    ) -> tuple[Found, float]:
        """Cut a fine histogram of all rows, and turn it towards the efficient score.

        Also return how much a better rule might gain, in nats.
        """
        grid = choice["grid"]
        tried: list[tuple[Found, float]] = []
        for _ in range(turns):
            (small,) = self._tally([grid])
            try:
                cut = _core.cut_grid(self.frame, choice["limits"], settings, grid, small, self.call)
            except ScoreQuantError:
                if not tried:
                    raise
                break
            found, verdict = Found(*cut, choice), judge(self.frame, choice, cut[1])
            gap, grid = _core.turn_grid(self.frame, grid, found.sums) or (np.nan, grid)
            tried.append((found, gap + verdict.noise_loss if verdict.sees_nuisances else np.inf))
            if not (gap > _WORTHWHILE and (verdict.sees_nuisances or choice["crowded"])):
                break
        return max(tried, key=lambda one: self._standing(one[0]))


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
    gaps, expected = choice["optimism"], judge(frame, choice, sums).noise_loss
    # A fit flatters itself only on the rows that it saw. Those outside the draw are new to it.
    measured = float(np.mean(gaps)) * choice["rows"] / frame.totals[0] if gaps else 0.0
    # Folds measure the loss to noise in the regression poorly, so they cannot rule out much of it.
    optimism = max(measured, (measured + expected) / 2, expected - 0.1, 0.0)
    # That is an average over samples, about which this one's own loss varies.
    doubt = np.hypot(0.7 * optimism, 1.4 * expected) if len(gaps) > 1 else 10.0
    widened = influence.copy()
    widened[1, 0] += doubt**2
    widened[1, 1:] += (doubt / 2) ** 2
    return assemble(frame, marked, sums, widened, float(np.exp(-optimism)))
