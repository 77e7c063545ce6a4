"""Finding the report or the rule in whatever result a user passes."""

from typing import Any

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


def rule_of(source: Any) -> Quantizer:
    """Return a rule, or the one that a result holds."""
    rule = getattr(source, "quantizer", source)
    if not isinstance(rule, Quantizer):
        raise ScoreQuantError(
            f"rule is a {type(source).__name__}; pass a Quantizer or the result of fit_quantizer"
        )
    return rule
