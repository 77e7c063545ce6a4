"""Tables on Dask. Each chunk is read as a sample in memory is, and only its sums travel."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeVar

from .._base.arguments import Names, check_aligned, read_labels
from .._base.errors import ScoreQuantError
from .._base.extras import require
from .._base.threads import Call
from .chunks import aligned_chunks, check_kind, in_chunk, without_rows
from .parts import Chunk, read_parts
from .sample import ScoreSample

T = TypeVar("T")
# Results merged by one task. The tree is fixed, so no sum depends on which worker ran what.
_FAN_IN = 16
# What the progress bar is laid out for: no call makes more passes for one result.
_MOST_PASSES = 8


def _run(
    task: Callable[[Chunk, Call], T],
    read: Callable[[dict[str, Any]], ScoreSample],
    place: tuple[int, int],
    packed: dict[str, Any] | None,
    others: dict[str, Any],
) -> tuple[T, list[int]]:
    index, start = place
    parts = (packed or {}) | others
    try:
        check_aligned(parts)
        labels = parts.pop("labels", None)
        sample = read(parts)
        labels = None if labels is None else read_labels(labels, "labels", len(sample))
    except ScoreQuantError as error:
        raise in_chunk(index, error) from None
    # Dask already runs a task on every core.
    return task(Chunk(sample, start, labels), Call("", 1, False)), [len(sample)]


def _add(*results: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(reduce(operator.add, terms) for terms in zip(*results, strict=True))


class LazyTable:
    """A table whose chunks are read by Dask's tasks."""

    def __init__(
        self, parts: dict[str, Any], names: Names | None, select: Names | None, call: Call
    ) -> None:
        self._dask, self.call = require("dask", "dask"), call
        self._read = partial(read_parts, names=names, select=select)
        for name, part in parts.items():
            check_kind(part, "data" if name == "scores" else name)
        empty = self._read({"scores": without_rows(parts["scores"])})
        self.names, self.n_columns = empty.names, int(empty.scores.shape[1])
        self.parts = set(parts)
        self._chunks = aligned_chunks(parts)
        self._starts = [0] * len(self._chunks)
        self._passes = 0

    def add_up(self, task: Callable[[Chunk, Call], T]) -> T:
        """Make a pass, and add up what ``task`` gives for each chunk.

        Chunks know their place in the table from the second pass on.
        """
        self.call.stage(self._passes / _MOST_PASSES, (self._passes + 1) / _MOST_PASSES)
        self._passes += 1
        delayed = self._dask.delayed
        run, shared = delayed(operator.call), delayed(partial(_run, task, self._read))
        level = [
            run(shared, place, *chunk)
            for place, chunk in zip(enumerate(self._starts), self._chunks, strict=True)
        ]
        while len(level) > 1:
            groups = range(0, len(level), _FAN_IN)
            level = [delayed(_add)(*level[first : first + _FAN_IN]) for first in groups]
        result: tuple[T, list[int]] = level[0].compute(num_workers=self.call.n_threads)
        total, lengths = result
        self._starts = list(accumulate(lengths[:-1], initial=0))
        return total
