"""Rows that can be read again and again, chunk by chunk, in memory or on Dask."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from .._base.arguments import Names, is_lazy, read_labels
from .._base.threads import Call
from .lazy import LazyTable
from .parts import Chunk, read_parts, split_parts
from .sample import read_sample

T = TypeVar("T")


@dataclass
class MemoryTable:
    """A table of one chunk."""

    chunk: Chunk
    call: Call

    def __post_init__(self) -> None:
        self.names = self.chunk.sample.names
        self.n_columns: int = self.chunk.sample.scores.shape[1]
        self.parts = set(split_parts(self.chunk.sample, None)[0])

    def add_up(self, task: Callable[[Chunk, Call], T]) -> T:
        """Make a pass, and add up what ``task`` gives for each chunk."""
        return task(self.chunk, self.call)


Table: TypeAlias = MemoryTable | LazyTable


def read_table(
    data: Any, weights: Any, call: Call, select: Names | None = None, **labelled: Any
) -> Table:
    """Return ``data``, ``weights`` and any ``labels`` as a table, lazy if one of them is."""
    if any(map(is_lazy, (data, weights, *labelled.values()))):
        parts, names = split_parts(data, weights)
        return LazyTable(parts | labelled, names, select, call)
    if select:
        data, weights = read_parts(*split_parts(data, weights), select), None
    sample = read_sample(data, weights, **labelled)
    labels = read_labels(labelled["labels"], "labels", len(sample)) if labelled else None
    return MemoryTable(Chunk(sample, labels=labels), call)
