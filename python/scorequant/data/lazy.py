"""Tables on Dask. Each chunk is read as a sample in memory is, and only sums travel."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels, Names, is_lazy, read_labels
from .._base.errors import ScoreQuantError
from .._base.extras import require
from .._base.threads import Call
from ..binning.engine import assemble, report_on
from ..report.information import InformationReport
from ..rule.quantizer import Quantizer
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


def _is_frame(part: Any) -> bool:
    return is_lazy(part) and hasattr(type(part), "map_partitions")


def _check_kind(part: Any, argument: str) -> None:
    known = hasattr(type(part), "to_dask_array") or hasattr(type(part), "rechunk")
    if is_lazy(part) and not known:
        raise ScoreQuantError(
            f"{argument} is a Dask {type(part).__name__}; pass a Dask array, data frame or series"
        )
    if is_lazy(part) and part.ndim not in (1, 2):
        raise ScoreQuantError(
            f"{argument} must have one row for each event, but it has {part.ndim} dimensions"
        )


def _whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 else array


def _lengths(part: Any) -> tuple[int, ...] | None:
    """The rows in each chunk, if they are known without reading any."""
    return None if _is_frame(part) or np.isnan(part.shape[0]) else part.chunks[0]


def _n_chunks(part: Any) -> int:
    return int(part.npartitions if _is_frame(part) else part.numblocks[0])


def _counted(part: Any) -> Any:
    """A lazy part as an array whose chunks are known, which may take a pass."""
    if _is_frame(part):
        return part.to_dask_array(lengths=True)
    return part if _lengths(part) else part.copy().compute_chunk_sizes()


def _pack(names: Sequence[str], *parts: Any) -> dict[str, Any]:
    return dict(zip(names, parts, strict=True))


def _slices(part: Any, argument: str, lengths: tuple[int, ...]) -> list[Any]:
    """Cut a part as another is cut."""
    dask = require("dask", "dask")
    if is_lazy(part):
        part = _counted(part)
    elif not hasattr(part, "shape"):
        part = np.asarray(part)
    size = part.shape[0] if part.shape else 1
    if size != sum(lengths):
        raise ScoreQuantError(
            f"{argument} has {size:,} entries for {sum(lengths):,} rows; give one for each row"
        )
    if not is_lazy(part):
        rows, ends = getattr(part, "iloc", part), list(accumulate(lengths, initial=0))
        return [dask.delayed(rows[a:b], traverse=False) for a, b in pairwise(ends)]
    return _blocks(part.rechunk({0: lengths}))


def _blocks(array: Any) -> list[Any]:
    # Optimising each part alone would fuse a copy of a shared source into each.
    return list(_whole_rows(array).to_delayed(optimize_graph=False).ravel())


def _aligned_chunks(parts: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    """For each chunk: the parts that come from data frames, packed, and the others by name."""
    lead = next(part for part in parts.values() if is_lazy(part))
    count, lengths = _n_chunks(lead), _lengths(lead)

    def in_step(part: Any) -> bool:
        known = is_lazy(part) and lengths and _lengths(part)
        return is_lazy(part) and (_lengths(part) == lengths if known else _n_chunks(part) == count)

    frames = {name: part for name, part in parts.items() if _is_frame(part) and in_step(part)}
    others = {}
    for name, part in parts.items():
        if not in_step(part):
            if _is_frame(part) and part.ndim == 2:
                raise ScoreQuantError(f"{name} is partitioned unlike data; partition them alike")
            lengths = lengths or _counted(lead).chunks[0]
            others[name] = _slices(part, name, lengths)
        elif name not in frames:
            others[name] = _blocks(part)
    packed = [None] * count
    if frames:
        # One expression, so that Dask reads each file once, and only the columns in use.
        packed = (
            require("dask.dataframe", "dask")
            .map_partitions(
                partial(_pack, list(frames)),
                *frames.values(),
                meta=(None, object),
                enforce_metadata=False,
                align_dataframes=False,
                transform_divisions=False,
            )
            .to_delayed()
        )
    return [
        (pack, {name: blocks[index] for name, blocks in others.items()})
        for index, pack in enumerate(packed)
    ]


def _in_chunk(index: int, error: ScoreQuantError) -> ScoreQuantError:
    return ScoreQuantError(f"in chunk {index}, counting rows from its start: {error}")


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
        labels = parts.pop("labels", None)
        sample = read(parts)
        labels = None if labels is None else read_labels(labels, "labels", len(sample))
    except ScoreQuantError as error:
        raise _in_chunk(index, error) from None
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


def _without_rows(scores: Any) -> Any:
    """Something with a table's columns, from what Dask knows without reading it."""
    if not is_lazy(scores):
        return scores
    return scores._meta if _is_frame(scores) else np.empty((0, *scores.shape[1:]), scores.dtype)


class LazyTable:
    """A table whose chunks are read by Dask's tasks."""

    def __init__(
        self, parts: dict[str, Any], names: Names | None, select: Names | None, call: Call
    ) -> None:
        self._dask, self._call = require("dask", "dask"), call
        self._read = partial(read_parts, names=names, select=select)
        for name, part in parts.items():
            _check_kind(part, "data" if name == "scores" else name)
        empty = self._read({"scores": _without_rows(parts["scores"])})
        self.names, self.n_columns = empty.names, int(empty.scores.shape[1])
        self.marked = "background" in parts
        self.n_bins = 0
        self._chunks = _aligned_chunks(parts)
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


def _predict(rule: Quantizer, names: Names | None, scores: Any, index: int) -> Labels:
    try:
        data = scores if names is None else ScoreSample(scores, names=names)
        return rule.predict_scores(data, n_threads=1, progress=False)
    except ScoreQuantError as error:
        raise _in_chunk(index, error) from None


def _predict_block(rule: Quantizer, names: Names | None, block: Any, block_id: Any = None) -> Any:
    return _predict(rule, names, block, block_id[0])


def _predict_partition(
    rule: Quantizer, names: Names | None, frame: Any, partition_info: Any = None
) -> Any:
    labels = _predict(rule, names, frame, partition_info["number"])
    return require("pandas", "dask").Series(labels, index=frame.index, name="bin")


def lazy_labels(rule: Quantizer, data: Any) -> Any:
    """`Quantizer.predict_scores` for a lazy table. It reads nothing."""
    scores: Any = data.scores if isinstance(data, ScoreSample) else data
    names = data.names if isinstance(data, ScoreSample) else None
    if not is_lazy(scores):
        return rule.predict_scores(ScoreSample(scores, names=names))
    _check_kind(scores, "data")
    # Wrong columns are refused now, not when the labels are computed.
    empty = _without_rows(scores)
    rule.predict_scores(empty if names is None else ScoreSample(empty, names=names))
    if _is_frame(scores):
        if scores.ndim == 2 and rule.names and names is None:
            scores = scores[[column for column in scores.columns if str(column) in rule.names]]
        return scores.map_partitions(partial(_predict_partition, rule, names), meta=("bin", "i8"))
    return _whole_rows(scores).map_blocks(
        partial(_predict_block, rule, names),
        drop_axis=[1] if scores.ndim == 2 else [],
        meta=np.empty(0, np.int64),
    )
