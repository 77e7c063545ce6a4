"""Cutting the parts of a Dask table into chunks that hold the same rows."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._base.arguments import check_aligned, is_lazy
from .._base.errors import ScoreQuantError
from .._base.extras import require

# How Dask names a task of each shuffle that keeps no order: on disk, and between workers.
_SHUFFLE_TASKS = ("zpartd-", "shuffle-transfer-", "hash-join-transfer-")


def is_frame(part: Any) -> bool:
    return is_lazy(part) and hasattr(type(part), "map_partitions")


def check_kind(part: Any, argument: str) -> None:
    known = hasattr(type(part), "to_dask_array") or hasattr(type(part), "rechunk")
    if is_lazy(part) and not known:
        raise ScoreQuantError(
            f"{argument} is a Dask {type(part).__name__}; pass a Dask array, data frame or series"
        )
    if is_lazy(part) and part.ndim not in (1, 2):
        raise ScoreQuantError(
            f"{argument} must have one row for each event, but it has {part.ndim} dimensions"
        )


def whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 else array


def _lengths(part: Any) -> tuple[int, ...] | None:
    """The rows in each chunk, if they are known without reading any."""
    return None if is_frame(part) or np.isnan(part.shape[0]) else part.chunks[0]


def _n_chunks(part: Any) -> int:
    return int(part.npartitions if is_frame(part) else part.numblocks[0])


def _counted(part: Any) -> Any:
    """A lazy part as an array whose chunks are known, which may take a pass."""
    if is_frame(part):
        part = part.to_dask_array()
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
    return list(whole_rows(array).to_delayed(optimize_graph=False).ravel())


def _packed(frames: dict[str, Any]) -> list[Any]:
    """One expression, so that Dask reads each file once, and only the columns in use."""
    together = require("dask.dataframe", "dask").map_partitions(
        partial(_pack, list(frames)),
        *frames.values(),
        meta=(None, object),
        enforce_metadata=False,
        align_dataframes=False,
        transform_divisions=False,
    )
    return list(together.to_delayed())


def _shuffles(part: Any) -> set[str]:
    """The shuffles that a part comes through."""
    if not is_lazy(part):
        return set()
    graph = (part.optimize() if is_frame(part) else part).__dask_graph__()
    names = {key[0] if isinstance(key, tuple) else key for key in graph}
    return {name for name in names if str(name).startswith(_SHUFFLE_TASKS)}


def _check_one_order(parts: dict[str, Any], chunks: list[Any]) -> None:
    """Refuse parts that are not all cut from the same run of any shuffle."""
    if len(parts) == 1 or not (n_shuffles := len(set().union(*map(_shuffles, chunks)))):
        return
    if any(len(_shuffles(part)) != n_shuffles for part in parts.values()):
        raise ScoreQuantError(
            f"the rows of {' and '.join(parts)} cannot be paired: a shuffle (set_index, merge, "
            "sort_values) orders them anew each time that it runs. Pass them all as columns of "
            "the shuffled data frame, or persist() that frame before taking them from it"
        )


def aligned_chunks(parts: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    """For each chunk: the parts that come from data frames, packed, and the others by name."""
    check_aligned(parts)
    # Dask's tuning joins the partitions of narrow columns, each part's in its own way.
    with require("dask", "dask").config.set({"optimization.tune.active": False}):
        return _cut_alike(parts)


def _cut_alike(parts: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    lead = next(part for part in parts.values() if is_lazy(part))
    count, lengths = _n_chunks(lead), _lengths(lead)
    frames = {name: p for name, p in parts.items() if is_frame(p) and p.npartitions == count}
    packed = _packed(frames) if frames else [None] * count

    def in_step(array: Any) -> bool:
        known = lengths and _lengths(array)
        return bool(_lengths(array) == lengths if known else _n_chunks(array) == count)

    others = {}
    for name, part in parts.items():
        if name in frames:
            continue
        if is_frame(part) and part.ndim == 2:
            raise ScoreQuantError(f"{name} is partitioned unlike data; partition them alike")
        if is_lazy(part) and not is_frame(part) and in_step(part):
            others[name] = _blocks(part)
            continue
        lengths = lengths or _counted(lead).chunks[0]
        others[name] = _slices(part, name, lengths)
    _check_one_order(parts, [packed[0], *(blocks[0] for blocks in others.values())])
    return [
        (pack, {name: blocks[index] for name, blocks in others.items()})
        for index, pack in enumerate(packed)
    ]


def in_chunk(index: int, error: ScoreQuantError) -> ScoreQuantError:
    return ScoreQuantError(f"in chunk {index}, counting rows from its start: {error}")


def without_rows(scores: Any) -> Any:
    """Something with a table's columns, from what Dask knows without reading it."""
    if not is_lazy(scores):
        return scores
    return scores._meta if is_frame(scores) else np.empty((0, *scores.shape[1:]), scores.dtype)
