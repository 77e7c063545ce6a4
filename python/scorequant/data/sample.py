"""A table of scores with everything that goes with its rows."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import (
    Floats,
    Labels,
    Names,
    check_aligned,
    is_lazy,
    read_labels,
    read_matrix,
    read_names,
    read_vector,
    refuse_lazy,
)
from .._base.errors import ScoreQuantError
from .feature_map import LearntMap
from .fine_bins import FineBins


@dataclass(frozen=True, eq=False, repr=False, init=False)
class ScoreSample:
    """Scores, one row for each event and one column for each parameter.

    Parameters
    ----------
    scores
        An array, a data frame, a dict of columns or records: the gradient of each event's log
        density or log intensity. Scores decide which bin a row goes to.
    weights
        Each row's expected yield, 1 by default.
    names
        The columns' names; a data frame brings its own.
    derivatives
        The gradient of each row's weight, by default ``weights * scores``. Derivatives decide
        what the bins are worth. Named columns are matched to the scores by name.
    background
        A boolean mask of the rows that are background.
    groups
        A number or a text for each row. Rows with the same one are not independent, such as one
        event under several variations: they share a fold, and count once in the intervals.

    Attributes
    ----------
    variations
        From `scores.from_variations`: ``{column: (up, down)}``, every row's whole weight at plus
        and minus one unit.

    Notes
    -----
    The parts may be Dask arrays, data frames or series. They then stay lazy, and only
    `fit_quantizer`, `scan_bins`, `information_report` and ``predict_scores`` take the sample.
    """

    scores: NDArray[Any]
    weights: Floats | None
    names: Names | None
    derivatives: NDArray[Any] | None
    background: NDArray[np.bool_] | None
    groups: NDArray[np.uint64] | None
    # The scores and weights as they came, for the certificates, which must not round them.
    _given: tuple[Any, Any]
    variations: Mapping[str, tuple[Floats, Floats]] | None = None
    _lazy: bool = False
    # From `from_variations`: the map that gave the scores.
    _learnt: LearntMap | None = None
    # The pandas index that the rows came with.
    _index: Any = None
    # From `from_templates`: the templates, and each row's fine bin.
    _fine_bins: tuple[FineBins, Labels] | None = None

    def __init__(
        self,
        scores: Any,
        weights: Any = None,
        *,
        names: Any = None,
        derivatives: Any = None,
        background: Any = None,
        groups: Any = None,
    ) -> None:
        given = (scores, weights)
        parts = {"scores": scores, "weights": weights}
        parts |= {"derivatives": derivatives, "background": background, "groups": groups}
        vars(self)["_index"] = check_aligned(parts)
        if any(map(is_lazy, parts.values())):
            # Each chunk becomes a sample of its own, and is checked, when it is read.
            names = None if names is None else read_names(names, "names")
            vars(self).update(parts, names=names, _given=given, _lazy=True)
            return
        scores, own_names = read_matrix(scores, "data (the scores)")
        n_rows, n_columns = scores.shape
        names = own_names if names is None else read_names(names, "names")
        if names is not None and len(names) != n_columns:
            raise ScoreQuantError(f"names has {len(names)} entries for {n_columns} columns")
        if own_names and names != own_names and set(names) == set(own_names):
            scores = scores[:, [own_names.index(name) for name in names]]
        if weights is not None:
            weights = read_vector(weights, "weights", n_rows)
        if derivatives is not None:
            derivatives, _ = read_matrix(derivatives, "derivatives", select=names)
            if derivatives.shape != scores.shape:
                raise ScoreQuantError(
                    f"derivatives has shape {derivatives.shape}; give it the scores' shape, "
                    f"{scores.shape}"
                )
        if background is not None:
            background = read_labels(background, "background (a mask)", n_rows, 2).astype(bool)
        vars(self).update(
            scores=scores,
            weights=weights,
            names=names,
            derivatives=derivatives,
            background=background,
            groups=None if groups is None else read_groups(groups, n_rows),
            _given=given,
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        if self._lazy:
            return "ScoreSample(a lazy Dask table)"
        extras = [
            name
            for name in ("weights", "derivatives", "background", "groups")
            if getattr(self, name) is not None
        ]
        columns = f"columns {list(self.names)}" if self.names else f"{self.scores.shape[1]} columns"
        return f"ScoreSample({', '.join([f'{len(self):,} rows', columns, *extras])})"


def read_groups(groups: Any, n_rows: int) -> NDArray[np.uint64]:
    """Return a key for each row's group, which is the same in whatever chunk it is read."""
    labels = np.asarray(groups)
    if labels.shape != (n_rows,):
        raise ScoreQuantError(
            f"groups has shape {labels.shape}; give one number or text for each of {n_rows:,} rows"
        )
    if labels.dtype.kind in "biu":
        return labels.astype(np.uint64)
    if labels.dtype.kind == "f" or np.ma.is_masked(groups):
        return (read_vector(groups, "groups") + 0.0).view(np.uint64)
    texts, index = np.unique(labels.astype(str), return_inverse=True)
    if (null := np.isin(texts, ["None", "nan", "<NA>", "NaT"])[index]).any():
        raise ScoreQuantError(f"groups has a null at row {null.argmax()}; give that row a group")
    keys = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(keys, np.uint64)[index]


def read_sample(data: Any, weights: Any = None, **beside: Any) -> ScoreSample:
    """Return the ``data`` and ``weights`` arguments of a public call as one sample.

    The call's other arguments with an entry for each row, ``beside``, must be in the same order.
    """
    check_aligned({"data": data, "weights": weights, **beside})
    refuse_lazy(data, "data")
    refuse_lazy(weights, "weights")
    if not isinstance(data, ScoreSample):
        sample = ScoreSample(data, weights)
    elif weights is None:
        sample = data
    elif data.weights is None:
        sample = copy.copy(data)
        vars(sample)["weights"] = read_vector(weights, "weights", len(data))
        vars(sample)["_given"] = (data._given[0], weights)
    else:
        raise ScoreQuantError("weights is given twice, here and in the ScoreSample; drop one")
    if not len(sample):
        raise ScoreQuantError("data has no rows; pass at least one event")
    return sample


def indexed(sample: ScoreSample, **arguments: Any) -> ScoreSample:
    """Return a new sample with the index of the arguments that it was built from, which agree."""
    vars(sample)["_index"] = check_aligned(arguments)
    return sample


def refuse_negative_weights(weights: NDArray[Any] | None, call: str) -> None:
    """Refuse signed weights in a call whose method needs them not to be."""
    if weights is not None and weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise ScoreQuantError(
            f"weights is negative at row {row} ({weights[row]}), which {call} cannot honour; "
            "fit_quantizer and information_report take signed weights"
        )


def as_given(data: Any) -> Any:
    """Return ``data``; or, if it is from templates, its rows with the scores that those have."""
    if not isinstance(data, ScoreSample) or data._fine_bins is None:
        return data
    sample, (templates, fine_bins) = copy.copy(data), data._fine_bins
    vars(sample).update(scores=templates.scores[fine_bins], _fine_bins=None)
    return sample


def require_plain(sample: ScoreSample, mc_uncertainty: bool, call: str) -> None:
    """Refuse what the exchange, the ceilings and the certificates cannot honour."""
    refuse_negative_weights(sample.weights, call)
    if sample.derivatives is not None or mc_uncertainty:
        what = "mc_uncertainty=True" if mc_uncertainty else "a sample with its own derivatives"
        raise ScoreQuantError(
            f"{call} cannot honour {what}; fit_quantizer and information_report can"
        )
