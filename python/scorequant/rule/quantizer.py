"""A rule that bins new events."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .. import _core
from .._base.arguments import (
    Floats,
    Labels,
    Names,
    check_finite,
    is_lazy,
    read_matrix,
    read_names,
    read_vector,
)
from .._base.display import Result, Summary
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.sample import ScoreSample
from ..limits import MAX_BINS

if TYPE_CHECKING:
    from ..export import Intervals


@dataclass(frozen=True, eq=False, repr=False)
class Quantizer(Result):
    """A rule that puts any row of scores ``s`` into a bin.

    With ``y = projection @ (s - origin)``, the bin is the first largest entry of
    ``slopes @ y + offsets``. Nearest-mean rules and intervals both have this form. The rule holds
    no training rows.
    """

    origin: Floats
    projection: Floats
    slopes: Floats
    offsets: Floats
    names: Names | None = None

    def __post_init__(self) -> None:
        arrays = {
            "origin": read_vector(self.origin, "origin"),
            "projection": read_matrix(self.projection, "projection")[0],
            "slopes": read_matrix(self.slopes, "slopes")[0],
            "offsets": read_vector(self.offsets, "offsets"),
        }
        for name, array in arrays.items():
            vars(self)[name] = np.array(array, dtype=np.float64, order="C")
            vars(self)[name].flags.writeable = False
        if self.names is not None:
            vars(self)["names"] = read_names(self.names, "names")
        rank, n_columns = self.projection.shape
        if not (
            1 <= self.n_bins <= MAX_BINS
            and self.slopes.shape == (self.n_bins, rank)
            and len(self.origin) == n_columns
            and (self.names is None or len(self.names) == n_columns)
        ):
            raise ScoreQuantError(
                "a rule needs an origin and names of length d, an r by d projection, K by r "
                f"slopes and K offsets, with K from 1 to {MAX_BINS:,}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Quantizer, (self.origin, self.projection, self.slopes, self.offsets, self.names)

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return len(self.offsets)

    def predict_scores(
        self, data: Any, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Labels:
        """Return each row's bin.

        If both the rule and ``data`` have column names, columns are matched by name and any
        others are ignored. Otherwise they are taken in the order of the fit. A Dask table gives
        a lazy array or series, with the same chunks.
        """
        if is_lazy(data):
            from ..data.lazy import lazy_labels

            return cast(Labels, lazy_labels(self, data))
        scores = self._columns(data)
        with Call("predict_scores", n_threads, progress) as call:
            try:
                return _core.predict(self, scores, call)
            except ScoreQuantError as error:
                refusal = error
        # The core checks values as it goes, which spares a pass; this finds the place.
        check_finite(scores, "data", self.names)
        raise refusal

    def _columns(self, data: Any) -> Any:
        if not isinstance(data, ScoreSample):
            scores, _ = read_matrix(data, "data", select=self.names, finite=False)
        elif self.names and data.names and self.names != data.names:
            if missing := [name for name in self.names if name not in data.names]:
                raise ScoreQuantError(f"data lacks the columns {missing}; it has {data.names}")
            scores = data.scores[:, [data.names.index(name) for name in self.names]]
        else:
            scores = data.scores
        if scores.shape[1] != len(self.origin):
            raise ScoreQuantError(
                f"data has {scores.shape[1]} columns, but the rule was fitted on "
                f"{len(self.origin)}; pass those columns, with one row for each event"
            )
        return scores

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rule as a small JSON file. A reader sees the old file or the new, whole."""
        from .file import write_rule

        write_rule(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Quantizer":
        """Read a rule that this or any earlier release saved."""
        from .file import read_rule

        return read_rule(path)

    def to_intervals(self) -> "Intervals":
        """Return the edges of a rule that cuts one variable. See `scorequant.export.Intervals`."""
        from ..export import to_intervals

        return to_intervals(self)

    def to_correctionlib(
        self, path: str | os.PathLike[str] | None = None, *, name: str = "binning"
    ) -> str:
        """Return the rule as correctionlib JSON. See `scorequant.export.to_correctionlib`."""
        from ..export import to_correctionlib

        return to_correctionlib(self, path, name=name)

    def to_cpp(self, path: str | os.PathLike[str] | None = None, *, name: str = "binning") -> str:
        """Return the rule as a C++ header. See `scorequant.export.to_cpp`."""
        from ..export import to_cpp

        return to_cpp(self, path, name=name)

    def summary(self) -> Summary:
        columns = list(self.names) if self.names else len(self.origin)
        facts = [("columns", columns), ("dimensions used", len(self.projection))]
        return Summary(f"A rule with {self.n_bins} bins", facts)
