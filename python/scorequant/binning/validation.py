"""Other events, on which a fitted rule is reported."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from .. import _core
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.criteria import Model
from ..data.parts import Chunk, split_parts
from ..data.sample import ScoreSample
from ..data.table import Table, read_table
from ..report.information import InformationReport, build_report
from ..report.passes import completed, survey
from ..rule.quantizer import Quantizer

T = TypeVar("T")


def _weighted(task: Callable[[Chunk, Call], T], weight: float, chunk: Chunk, call: Call) -> T:
    parts, _ = split_parts(chunk.sample, np.full(len(chunk.sample), weight))
    return task(chunk._replace(sample=ScoreSample(**parts)), call)


@dataclass
class _EquallyWeighted:
    """A table without weights, read as if every row had this one."""

    table: Table
    weight: float

    def __post_init__(self) -> None:
        self.call = self.table.call

    def add_up(self, task: Callable[[Chunk, Call], T]) -> T:
        return self.table.add_up(partial(_weighted, task, self.weight))


class Validation:
    """The ``validation`` argument, with the columns of the fit in their order."""

    def __init__(self, data: Any, training: Table, fitted: _core.Frame, model: Model) -> None:
        try:
            table = read_table(data, None, training.call, training.names)
            if table.n_columns != training.n_columns:
                raise ScoreQuantError(
                    f"it has {table.n_columns} columns, and data has {training.n_columns}"
                )
            frame = survey(table, model)
            if "weights" in training.parts - table.parts:
                if fitted.common_weight is None or "derivatives" in table.parts:
                    raise ScoreQuantError(
                        "it has no weights, but data has; pass validation=ScoreSample(scores, "
                        "weights), with weights that add up to the yield that you expect"
                    )
                weight = fitted.common_weight * fitted.n_rows / frame.n_rows
                table = cast(Table, _EquallyWeighted(table, weight))
                frame = survey(table, model)
        except ScoreQuantError as error:
            raise ScoreQuantError(f"in validation: {error}") from None
        self._table, self._frame, self._model = table, frame, model

    def report(self, rule: Quantizer) -> InformationReport:
        """Return what the rule keeps of these events."""
        measured = completed(_core.Measurement(self._frame, rule), self._table)
        report = build_report(measured.report(self._table.call), self._model)
        return report._with_halves(self._table, lambda chunk: rule.predict_scores(chunk.sample))
