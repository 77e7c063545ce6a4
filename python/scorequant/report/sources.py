"""Finding the report or the rule in whatever result a user passes."""

from typing import Any

import numpy as np

from .._base.arguments import Floats, read_vector
from .._base.errors import ScoreQuantError
from ..rule.quantizer import Quantizer
from .information import InformationReport


def report_of(source: Any) -> InformationReport:
    """Return a report, or the one that a result holds for the rows it was fitted on."""
    report = getattr(source, "train_report", getattr(source, "report", source))
    if not isinstance(report, InformationReport):
        raise ScoreQuantError(
            f"source is a {type(source).__name__}, which holds no bin yields; pass the result of "
            "information_report, fit_quantizer or optimize_partition"
        )
    return report


def read_observed(observed: Any, report: InformationReport) -> Floats:
    """Return the count in each bin of a report: those given, or else the expected ones."""
    counts = report.yields if observed is None else read_vector(observed, "observed")
    if len(counts) != report.n_bins or counts.min() < 0:
        raise ScoreQuantError(
            f"observed must be {report.n_bins} counts, none negative; "
            f"pass np.bincount(labels, minlength={report.n_bins})"
        )
    if (stray := (counts > 0) & (report.yields == 0)).any():
        raise ScoreQuantError(
            f"observed has events in bin {stray.argmax()}, where none are expected; merge that bin"
        )
    return np.array(counts, dtype=np.float64)


def rule_of(source: Any) -> Quantizer:
    """Return a rule, or the one that a result holds."""
    rule = getattr(source, "quantizer", source)
    if not isinstance(rule, Quantizer):
        raise ScoreQuantError(
            f"rule is a {type(source).__name__}; pass a Quantizer or the result of fit_quantizer"
        )
    return rule
