"""The rule of any result, in forms that work without scorequant."""

from typing import Any

from .._base.files import FilePath
from ..report.sources import rule_of
from ..rule.intervals import Intervals


def to_cpp(rule: Any, path: FilePath | None = None, *, name: str = "binning") -> str:
    """Return a C++ header in which ``name::bin(scores)`` gives an event's bin.

    Parameters
    ----------
    rule
        A `Quantizer`, or a result that holds one.
    path
        Also write the header to this file.
    name
        The namespace.
    """
    return rule_of(rule).to_cpp(path, name=name)


def to_correctionlib(rule: Any, path: FilePath | None = None, *, name: str = "binning") -> str:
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
    """
    return rule_of(rule).to_correctionlib(path, name=name)


def to_intervals(rule: Any) -> Intervals:
    """Return the edges of a rule that cuts a single combination of the columns.

    Parameters
    ----------
    rule
        A `Quantizer` whose projection has one row, or a result that holds one.
    """
    return rule_of(rule).to_intervals()
