"""A rule that bins new events."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeAlias, cast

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
from .._base.files import FilePath, write_atomically
from .._base.threads import Call
from ..data.feature_map import FeatureMap, FeatureRule
from ..data.lazy_labels import lazy_labels
from ..data.sample import ScoreSample
from ..limits import MAX_BINS
from .corrections import correction_json, feature_correction_json
from .cpp import cpp_header, feature_cpp_header
from .file import read_rule, write_rule
from .forms import Forms
from .intervals import Intervals, feature_intervals, find_intervals

Inputs: TypeAlias = Literal["scores", "features"]


def _takes_features(inputs: Inputs) -> bool:
    if inputs not in ("scores", "features"):
        raise ScoreQuantError(f"inputs must be 'scores' or 'features', not {inputs!r}")
    return inputs == "features"


def _deliver(text: str, path: FilePath | None) -> str:
    if path is not None:
        write_atomically(path, text)
    return text


@dataclass(frozen=True, eq=False, repr=False)
class Quantizer(Result):
    """A rule that puts any row of scores ``s`` into a bin.

    With ``y = projection @ (s - origin)``, the bin is the first largest entry of
    ``slopes @ y + offsets``. Nearest-mean rules and intervals both have this form. The rule holds
    no training rows. One that was fitted to a sample from `scorequant.scores.from_variations` also
    holds the map from features to scores, and bins events by their features.
    """

    origin: Floats
    projection: Floats
    slopes: Floats
    offsets: Floats
    names: Names | None = None
    _on_features: FeatureRule | None = None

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
        return Quantizer, (*self._forms, self._on_features)

    @property
    def _forms(self) -> Forms:
        return Forms(self.origin, self.projection, self.slopes, self.offsets, self.names)

    @property
    def n_bins(self) -> int:
        """The number of bins."""
        return len(self.offsets)

    @property
    def features(self) -> Names | None:
        """The features that `predict` takes, in order; None if the rule takes only scores."""
        return None if self._on_features is None else self._on_features.map.titles

    def _feature_rule(self) -> FeatureRule:
        if self._on_features is None:
            raise ScoreQuantError(
                "this rule takes scores only, so use predict_scores; to bin features, fit it to "
                "a sample from scores.from_variations"
            )
        return self._on_features

    def predict(
        self, features: Any, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Labels:
        """Return each event's bin, from the features that `scores.from_variations` took.

        If both have column names, columns are matched by name and any others are ignored.
        Otherwise they are taken in order. A Dask table gives a lazy array or series.
        """
        rule = self._feature_rule()
        if isinstance(features, ScoreSample):
            raise ScoreQuantError("features is a ScoreSample; pass that to predict_scores")
        if is_lazy(features):
            label = partial(self.predict, n_threads=1, progress=False)
            return cast(Labels, lazy_labels(label, features, "features", rule.map.names))
        with Call("predict", n_threads, progress) as call:
            return rule.labels(rule.map.read(features, "features", finite=False), call)

    def predict_scores(
        self, data: Any, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Labels:
        """Return each row's bin.

        If both the rule and ``data`` have column names, columns are matched by name and any
        others are ignored. Otherwise they are taken in the order of the fit. A Dask table gives
        a lazy array or series, with the same chunks.
        """
        table, names = (data.scores, data.names) if isinstance(data, ScoreSample) else (data, None)
        if is_lazy(table):
            label = partial(self._label_chunk, names)
            return cast(Labels, lazy_labels(label, table, "data", None if names else self.names))
        if is_lazy(data):
            data = ScoreSample(table, names=names)
        scores = self._columns(data)
        with Call("predict_scores", n_threads, progress) as call:
            try:
                return _core.predict(self, scores, call)
            except ScoreQuantError as error:
                refusal = error
        # The core checks values as it goes, which spares a pass; this finds the place.
        check_finite(scores, "data", self.names)
        raise refusal

    def _label_chunk(self, names: Names | None, scores: Any) -> Labels:
        data = scores if names is None else ScoreSample(scores, names=names)
        return self.predict_scores(data, n_threads=1, progress=False)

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

    def save(self, path: FilePath) -> None:
        """Write the rule as a small JSON file. A reader sees the old file or the new, whole."""
        write_rule(self._forms, self._on_features, path)

    @staticmethod
    def load(path: FilePath) -> "Quantizer":
        """Read a rule that this or any earlier release saved."""
        return read_rule(path, Quantizer)

    def to_intervals(self, *, inputs: Inputs = "scores") -> Intervals:
        """Return the edges of a rule that cuts one variable. See `scorequant.export.Intervals`."""
        if _takes_features(inputs):
            return feature_intervals(self._feature_rule())
        return find_intervals(self._forms)

    def to_correctionlib(
        self, path: FilePath | None = None, *, name: str = "binning", inputs: Inputs = "scores"
    ) -> str:
        """Return the rule as correctionlib JSON. See `scorequant.export.to_correctionlib`."""
        if _takes_features(inputs):
            return _deliver(feature_correction_json(self._feature_rule(), name), path)
        return _deliver(correction_json(self._forms, name), path)

    def to_cpp(
        self, path: FilePath | None = None, *, name: str = "binning", inputs: Inputs = "scores"
    ) -> str:
        """Return the rule as a C++ header. See `scorequant.export.to_cpp`."""
        if _takes_features(inputs):
            return _deliver(feature_cpp_header(self._feature_rule(), name), path)
        return _deliver(cpp_header(self._forms, name), path)

    def summary(self) -> Summary:
        columns = list(self.names) if self.names else len(self.origin)
        facts = [("columns", columns), ("dimensions used", len(self.projection))]
        facts += [("features", list(self.features))] if self.features else []
        return Summary(f"A rule with {self.n_bins} bins", facts)


def with_map(rule: Quantizer, feature_map: FeatureMap) -> Quantizer:
    """Return the rule with a map from features, cut down to what the rule reads of the scores."""
    matrix, slopes = rule.projection, rule.slopes
    if len(matrix) > rule.n_bins:
        matrix, slopes = slopes @ matrix, np.eye(rule.n_bins)
    on_features = FeatureRule(feature_map.followed_by(rule.origin, matrix), slopes, rule.offsets)
    return replace(rule, _on_features=on_features)
