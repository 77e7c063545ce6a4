"""What a fit does about the map from features that gave its sample's scores."""

from typing import Any

import numpy as np

from .._base.arguments import column_index
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.feature_map import FeatureMap
from ..data.sample import ScoreSample
from ..data.table import MemoryTable, Table
from ..report.information import InformationReport, information_report
from ..rule.quantizer import Quantizer, with_map

# A loss of this many nats leaves nothing, and only has to be finite.
_TOTAL_LOSS = 30.0


def mapped_sample(table: Table) -> ScoreSample | None:
    """The table's sample, if its scores come from a map."""
    sample = table.chunk.sample if isinstance(table, MemoryTable) else None
    return sample if sample is not None and sample._learnt is not None else None


def with_sample_map(rule: Quantizer, sample: ScoreSample | None) -> Quantizer:
    """The rule, with the map of the sample that it was fitted to."""
    return rule if sample is None or sample._learnt is None else with_map(rule, sample._learnt.map)


def map_loss(
    rule: Quantizer, sample: ScoreSample | None, flattered: InformationReport, call: Call
) -> float:
    """The log retention that is lost when each row is binned by a map that has not seen it."""
    if sample is None or (learnt := sample._learnt) is None:
        return 0.0
    options: dict[str, Any] = {"n_threads": call.n_threads, "progress": False}
    labels = np.empty(len(sample), np.int64)
    for fold, feature_map in enumerate(learnt.held_out):
        rows = learnt.folds == fold
        labels[rows] = with_map(rule, feature_map).predict(learnt.features[rows], **options)
    # A bin that negative weights have now emptied would be merged by its user.
    yields = np.bincount(labels, sample.weights)
    labels[yields[labels] <= 0] = yields.argmax()
    held_out = information_report(sample, labels, criterion=flattered.criterion, **options)
    loss = (flattered.objective - held_out.objective) / len(flattered.interest)
    return float(np.clip(loss, -_TOTAL_LOSS, _TOTAL_LOSS))


def _decoded(feature_map: FeatureMap, features: Any) -> Any:
    """Features as they were given, since another map may number its categories otherwise."""
    columns = [
        column if axis.categories is None else np.array(axis.categories)[column.astype(int)]
        for column, axis in zip(features.T, feature_map.axes, strict=True)
    ]
    if feature_map.names is None:
        return columns[0] if len(columns) == 1 else features
    return dict(zip(feature_map.names, columns, strict=True))


def rescored(validation: Any, sample: ScoreSample | None, call: Call) -> Any:
    """Return events that have a map of their own with the scores of the sample's instead."""
    own = getattr(validation, "_learnt", None) if isinstance(validation, ScoreSample) else None
    if own is None or sample is None or sample._learnt is None:
        return validation
    feature_map, names = sample._learnt.map, sample.names or ()
    try:
        features = feature_map.read(_decoded(own.map, own.features), "features")
        order = [column_index(name, validation.names, len(names), "data") for name in names]
    except ScoreQuantError as error:
        raise ScoreQuantError(f"in validation: {error}") from None
    return ScoreSample(
        feature_map.scores(features, call),
        validation.weights,
        names=names,
        derivatives=validation.derivatives[:, order],
        background=validation.background,
        groups=validation.groups,
    )
