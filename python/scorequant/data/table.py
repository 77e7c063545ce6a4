"""What each pass does with a chunk of a table. A table in memory is one chunk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from .. import _core
from .._base.arguments import (
    Floats,
    Labels,
    Names,
    check_aligned,
    column_index,
    is_lazy,
    read_matrix,
)
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..rule.quantizer import Quantizer
from .criteria import Model
from .sample import ScoreSample, read_sample

T = TypeVar("T")
_PARTS = ("scores", "weights", "derivatives", "background")
# The core's summary of some rows. It starts with their number.
Totals: TypeAlias = tuple[Any, ...]
# A rule in working units: whether it is intervals, then its slopes and its offsets or edges.
Shape: TypeAlias = tuple[bool, Floats, Floats]


class Frame(NamedTuple):
    """What every process needs to arrive at the same working units."""

    totals: Totals
    model: Model


class Chunk(NamedTuple):
    """Some rows, with their place in the table and any labels that the caller gave."""

    sample: ScoreSample
    start: int = 0
    labels: Labels | None = None


class Drawn(NamedTuple):
    """A weighted sample of a table, and how many rows each of its own stands for."""

    sample: ScoreSample
    inflation: Floats


class Table(Protocol):
    """Rows that can be read again and again, chunk by chunk."""

    names: Names | None
    n_columns: int
    marked: bool

    def totals(self) -> Totals:
        """Make the first pass."""

    def add_up(self, task: Callable[[Chunk, Call], list[Floats]]) -> list[Floats]:
        """Make a pass, and add up the chunks' arrays."""

    def draw(self, task: Callable[[Chunk, Call], Drawn]) -> Any:
        """Make a pass, and keep the joined draws where they were made."""

    def with_draw(self, drawn: Any, task: Callable[[Drawn, Call], T]) -> T:
        """Run a task where the draw is."""


@dataclass
class MemoryTable:
    """A table of one chunk."""

    sample: ScoreSample
    call: Call

    def __post_init__(self) -> None:
        self.names = self.sample.names
        self.n_columns: int = self.sample.scores.shape[1]
        self.marked = self.sample.background is not None

    def totals(self) -> Totals:
        return _core.totals(self.sample, self.call)

    def add_up(self, task: Callable[[Chunk, Call], list[Floats]]) -> list[Floats]:
        return task(Chunk(self.sample), self.call)

    def draw(self, task: Callable[[Chunk, Call], Drawn]) -> Any:
        return task(Chunk(self.sample), self.call)

    def with_draw(self, drawn: Any, task: Callable[[Drawn, Call], T]) -> T:
        return task(drawn, self.call)


def split_parts(data: Any, weights: Any) -> tuple[dict[str, Any], Names | None]:
    """Return the parts of a sample that are there, unread, and any names given beside them."""
    parts, names = {"scores": data}, None
    if isinstance(data, ScoreSample):
        if data.weights is not None and weights is not None:
            raise ScoreQuantError("weights is given twice, here and in the ScoreSample; drop one")
        parts, names = {name: getattr(data, name) for name in _PARTS}, data.names
    parts |= {} if weights is None else {"weights": weights}
    return {name: part for name, part in parts.items() if part is not None}, names


def read_parts(parts: dict[str, Any], names: Names | None, select: Names | None) -> ScoreSample:
    """Return parts as a sample. Named columns are matched to ``select``, if that is given."""
    check_aligned(parts)
    if select and not names:
        scores, names = read_matrix(parts["scores"], "data", select=select, finite=False)
        parts = parts | {"scores": scores}
    sample = ScoreSample(**parts, names=names)
    if not (select and names) or names == select:
        return sample
    order = [column_index(name, names, len(names), "the fit") for name in select]
    return _rebuilt(
        [sample], lambda arrays: arrays[0][:, order] if arrays[0].ndim > 1 else arrays[0]
    )


def read_table(data: Any, weights: Any, call: Call, select: Names | None = None) -> Table:
    """Return the ``data`` and ``weights`` arguments as a table, lazy if either is."""
    if is_lazy(data) or is_lazy(weights):
        from .lazy import LazyTable

        return LazyTable(*split_parts(data, weights), select, call)
    if select:
        data, weights = read_parts(*split_parts(data, weights), select), None
    return MemoryTable(read_sample(data, weights), call)


def _rebuilt(samples: Sequence[ScoreSample], build: Callable[[list[Any]], Any]) -> ScoreSample:
    parts: dict[str, Any] = {}
    for name in _PARTS:
        arrays = [getattr(sample, name) for sample in samples]
        parts[name] = None if arrays[0] is None else build(arrays)
    return ScoreSample(**parts)


def draw_rows(frame: Frame, size: int, seed: int, chunk: Chunk, call: Call) -> Drawn:
    """Return a chunk's share of a draw of about ``size`` rows."""
    rows, inflation = _core.draw(chunk.sample, chunk.start, frame, size, seed, call)
    return Drawn(_rebuilt([chunk.sample], lambda arrays: arrays[0][rows]), inflation)


def join_draws(*draws: Drawn) -> Drawn:
    """Return the draw of some chunks together."""
    samples, inflations = zip(*draws, strict=True)
    return Drawn(_rebuilt(samples, np.concatenate), np.concatenate(inflations))


def tally(frame: Frame, shapes: list[Shape], chunk: Chunk, call: Call) -> list[Floats]:
    """Return a chunk's bin sums under each rule."""
    return _core.tally(chunk.sample, frame, shapes, call)


def measure(
    frame: Frame,
    rule: Quantizer | None,
    n_bins: int,
    whole: Floats | None,
    chunk: Chunk,
    call: Call,
) -> list[Floats]:
    """Return a chunk's bin sums and, given the ``whole`` table's, its influence on the report.

    Without a rule, the bins are the chunk's own labels.
    """
    bins = chunk.labels if rule is None else rule
    assert bins is not None
    return _core.measure(chunk.sample, frame, bins, n_bins, whole, call)
