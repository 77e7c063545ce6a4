"""The parts of a table, and the chunks that they are read as."""

from typing import Any, NamedTuple

from .._base.arguments import Floats, Labels, Names, check_aligned, column_index, read_matrix
from .._base.errors import ScoreQuantError
from .sample import ScoreSample

_PARTS = ("scores", "weights", "derivatives", "background", "groups")


class Chunk(NamedTuple):
    """Some rows, with their place in the table and what else the caller gave for each."""

    sample: ScoreSample
    start: int = 0
    labels: Labels | None = None
    values: Floats | None = None
    variances: Floats | None = None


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
    parts, _ = split_parts(sample, None)
    return ScoreSample(
        **{k: part[:, order] if part.ndim > 1 else part for k, part in parts.items()}
    )
