"""What a selection model expects of each row."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.arguments import Floats
from .._base.display import Result, Summary


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Result):
    """One entry for each row, or for each subject and visit. NaN where a regressor is null.

    Attributes
    ----------
    mean
        The outcome's expectation, whether or not it is observed.
    probability
        The chance that it is observed. For `Dropout` it is the chance of staying, given the
        subject's earlier visits, and NaN without those.
    mean_observed
        The outcome's expectation if it is observed, given the same.
    """

    mean: Floats
    probability: Floats
    mean_observed: Floats

    def summary(self) -> Summary:
        return Summary("Predictions", [("rows", len(self.mean))])

    def table(self) -> Mapping[str, Any]:
        places = zip(("row", "visit"), np.indices(self.mean.shape), strict=False)
        return {name: column.ravel() for name, column in (*places, *vars(self).items())}
