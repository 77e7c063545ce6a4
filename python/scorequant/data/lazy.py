"""Tables on Dask. Each chunk is read as a sample in memory is, and only sums travel."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._base.arguments import Floats, Names, check_aligned, read_labels
from .._base.errors import ScoreQuantError
from .._base.extras import require
from .._base.threads import Call
from ..binning.engine import assemble, report_on
from ..report.information import InformationReport
from .chunks import aligned_chunks, check_kind, in_chunk, without_rows
from .criteria import Criterion, resolve
from .sample import ScoreSample
from .table import Chunk, Drawn, Frame, Totals, join_draws, read_parts, split_parts

T = TypeVar("T")
# What the first pass learns: totals, the rows in each chunk, and the number of labelled bins.
_Survey = tuple[Totals, list[int], int]
# Results merged by one task. The tree is fixed, so no sum depends on which worker ran what.
_FAN_IN = 16


def _one_thread() -> Call:
    """Dask already runs a task on every core."""
    return Call("", 1, False)


def _run(
    task: Callable[[Chunk, Call], T],
    read: Callable[[dict[str, Any]], ScoreSample],
    place: tuple[int, int],
    packed: dict[str, Any] | None,
    others: dict[str, Any],
) -> T:
    index, start = place
    parts = (packed or {}) | others
    try:
        check_aligned(parts)
        labels = parts.pop("labels", None)
        sample = read(parts)
        labels = None if labels is None else read_labels(labels, "labels", len(sample))
    except ScoreQuantError as error:
        raise in_chunk(index, error) from None
    return task(Chunk(sample, start, labels), _one_thread())


def _survey(chunk: Chunk, call: Call) -> _Survey:
    n_bins = 0 if chunk.labels is None else int(chunk.labels.max(initial=0)) + 1
    return _core.totals(chunk.sample, call), [len(chunk.sample)], n_bins


def _merge_surveys(*surveys: _Survey) -> _Survey:
    totals, lengths, n_bins = zip(*surveys, strict=True)
    return reduce(_core.merge_totals, totals), [n for some in lengths for n in some], max(n_bins)


def _add(*results: list[Floats]) -> list[Floats]:
    return [reduce(np.add, arrays) for arrays in zip(*results, strict=True)]


def _on_draw(task: Callable[[Drawn, Call], T], drawn: Drawn) -> T:
    return task(drawn, _one_thread())


class LazyTable:
    """A table whose chunks are read by Dask's tasks."""

    def __init__(
        self, parts: dict[str, Any], names: Names | None, select: Names | None, call: Call
    ) -> None:
        self._dask, self._call = require("dask", "dask"), call
        self._read = partial(read_parts, names=names, select=select)
        for name, part in parts.items():
            check_kind(part, "data" if name == "scores" else name)
        empty = self._read({"scores": without_rows(parts["scores"])})
        self.names, self.n_columns = empty.names, int(empty.scores.shape[1])
        self.marked = "background" in parts
        self.n_bins = 0
        self._chunks = aligned_chunks(parts)
        self._starts = [0] * len(self._chunks)
        self._passes = 0

    def _reduced(self, task: Callable[[Chunk, Call], Any], merge: Callable[..., Any]) -> Any:
        self._call.stage(self._passes / 8, (self._passes + 1) / 8)
        self._passes += 1
        delayed = self._dask.delayed
        run, shared = delayed(operator.call), delayed(partial(_run, task, self._read))
        level = [
            run(shared, place, *chunk)
            for place, chunk in zip(enumerate(self._starts), self._chunks, strict=True)
        ]
        while len(level) > 1:
            groups = range(0, len(level), _FAN_IN)
            level = [delayed(merge)(*level[first : first + _FAN_IN]) for first in groups]
        return level[0]

    def _compute(self, result: Any) -> Any:
        return result.compute(num_workers=self._call.n_threads)

    def totals(self) -> Totals:
        survey: _Survey = self._compute(self._reduced(_survey, _merge_surveys))
        totals, lengths, self.n_bins = survey
        if not totals[0]:
            raise ScoreQuantError("data has no rows; pass at least one event")
        self._starts = list(accumulate(lengths[:-1], initial=0))
        return totals

    def add_up(self, task: Callable[[Chunk, Call], list[Floats]]) -> list[Floats]:
        return list(self._compute(self._reduced(task, _add)))

    def draw(self, task: Callable[[Chunk, Call], Drawn]) -> Any:
        return self._reduced(task, join_draws).persist(num_workers=self._call.n_threads)

    def with_draw(self, drawn: Any, task: Callable[[Drawn, Call], T]) -> T:
        result: T = self._compute(self._dask.delayed(partial(_on_draw, task))(drawn))
        return result


def lazy_report(
    data: Any,
    labels: Any,
    weights: Any,
    criterion: Criterion | None,
    n_threads: int | None,
    progress: bool | None,
) -> InformationReport:
    """`information_report` for a lazy table, in three passes."""
    with Call("information_report", n_threads, progress) as call:
        parts, names = split_parts(data, weights)
        table = LazyTable(parts | {"labels": labels}, names, None, call)
        model = resolve(criterion, table.names, table.n_columns)
        frame = Frame(table.totals(), model)
        return assemble(frame, table.marked, *report_on(table, frame, None, table.n_bins))
