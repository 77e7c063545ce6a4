"""Labels for the rows of a Dask table, computed only when they are asked for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._base.arguments import Labels, Names
from .._base.errors import ScoreQuantError
from .._base.extras import require
from .chunks import check_kind, in_chunk, is_frame, whole_rows, without_rows

_Labeller = Callable[[Any], Labels]


def _label_chunk(label: _Labeller, rows: Any, index: int) -> Labels:
    try:
        return label(rows)
    except ScoreQuantError as error:
        raise in_chunk(index, error) from None


def _label_block(label: _Labeller, block: Any, block_id: Any = None) -> Any:
    return _label_chunk(label, block, block_id[0])


def _label_partition(label: _Labeller, frame: Any, partition_info: Any = None) -> Any:
    labels = _label_chunk(label, frame, partition_info["number"])
    return require("pandas", "dask").Series(labels, index=frame.index, name="bin")


def lazy_labels(label: _Labeller, table: Any, argument: str, columns: Names | None) -> Any:
    """Apply ``label`` to each chunk, lazily. Of a data frame only ``columns`` are read."""
    check_kind(table, argument)
    # Wrong columns are refused now, not when the labels are computed.
    label(without_rows(table))
    if is_frame(table):
        if table.ndim == 2 and columns:
            table = table[[column for column in table.columns if str(column) in columns]]
        return table.map_partitions(partial(_label_partition, label), meta=("bin", "i8"))
    return whole_rows(table).map_blocks(
        partial(_label_block, label),
        drop_axis=[1] if table.ndim == 2 else [],
        meta=np.empty(0, np.int64),
    )
