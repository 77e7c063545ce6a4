"""Cutting the parts of a Dask table into chunks that hold the same rows."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._base.arguments import is_lazy
from .._base.errors import ScoreQuantError
from .._base.extras import require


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
    return list(whole_rows(array).to_delayed(optimize_graph=False).ravel())


def aligned_chunks(parts: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    """For each chunk: the parts that come from data frames, packed, and the others by name."""
    lead = next(part for part in parts.values() if is_lazy(part))
    count, lengths = _n_chunks(lead), _lengths(lead)

    def in_step(part: Any) -> bool:
        known = is_lazy(part) and lengths and _lengths(part)
        return is_lazy(part) and (_lengths(part) == lengths if known else _n_chunks(part) == count)

    frames = {name: part for name, part in parts.items() if is_frame(part) and in_step(part)}
    others = {}
    for name, part in parts.items():
        if not in_step(part):
            if is_frame(part) and part.ndim == 2:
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


def in_chunk(index: int, error: ScoreQuantError) -> ScoreQuantError:
    return ScoreQuantError(f"in chunk {index}, counting rows from its start: {error}")


def without_rows(scores: Any) -> Any:
    """Something with a table's columns, from what Dask knows without reading it."""
    if not is_lazy(scores):
        return scores
    return scores._meta if is_frame(scores) else np.empty((0, *scores.shape[1:]), scores.dtype)
