"""The rule of any result, in forms that work without scorequant."""

from typing import Any

from .._base.files import FilePath
from ..report.sources import rule_of
from ..rule.intervals import Intervals
from ..rule.quantizer import Inputs


def to_cpp(
    rule: Any, path: FilePath | None = None, *, name: str = "binning", inputs: Inputs = "scores"
) -> str:
    """Return a C++ header in which ``name::bin(inputs)`` gives an event's bin.

    Parameters
    ----------
    rule
        A `Quantizer`, or a result that holds one.
    path
        Also write the header to this file.
    name
        The namespace.
    inputs
        ``"scores"``, or ``"features"`` for a rule that holds a map from them. A category in text
        is passed as its number, which the file lists.
    """
    return rule_of(rule).to_cpp(path, name=name, inputs=inputs)


def to_correctionlib(
    rule: Any, path: FilePath | None = None, *, name: str = "binning", inputs: Inputs = "scores"
) -> str:
    """Return a correctionlib file whose correction ``name`` gives an event's bin, as a float.

    The correction takes one real input for each column. It gives NaN if one is not finite.

    Parameters
    ----------
    rule
        A `Quantizer`, or a result that holds one.
    path
        Also write the JSON to this file.
    name
        The correction's name.
    inputs
        ``"scores"``, or ``"features"`` for a rule that holds a map from them. A category in text
        is passed as its number, which the file lists.
    """
    return rule_of(rule).to_correctionlib(path, name=name, inputs=inputs)


def to_intervals(rule: Any, *, inputs: Inputs = "scores") -> Intervals:
    """Return the edges of a rule that cuts a single combination of the columns, or one feature.

    Parameters
    ----------
    rule
        A `Quantizer` whose projection has one row, or a result that holds one.
    inputs
        With ``"features"``, the edges are those of a rule's single feature, whatever its
        projection. A bin may then be made of several intervals.
    """
    return rule_of(rule).to_intervals(inputs=inputs)
