"""A rule of one dimension as edges."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels, Names
from .._base.display import Result, Summary
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from .forms import Forms


@dataclass(frozen=True, eq=False, repr=False)
class Intervals(Result):
    """Cuts on one variable: a row's bin is ``bins[np.digitize(scores @ coefficients, edges)]``.

    Attributes
    ----------
    coefficients, names
        The variable, as a combination of the columns. A single column is its own variable.
    edges
        The rising inner edges. A value on an edge belongs to the interval above it.
    bins
        The bin of each interval.
    """

    coefficients: Floats
    names: Names | None
    edges: Floats
    bins: Labels

    def summary(self) -> Summary:
        facts: list[tuple[str, object]] = [("edges", self.edges)]
        facts += [("coefficients", self.coefficients)]
        if self.names:
            facts.append(("columns", self.names))
        return Summary(f"{len(self.bins)} intervals of one variable", facts)

    def table(self) -> Mapping[str, Any]:
        ends = np.concatenate([[-np.inf], self.edges, [np.inf]])
        return {"bin": self.bins, "low": ends[:-1], "high": ends[1:]}


def _envelope(slopes: Floats, offsets: Floats) -> tuple[list[int], list[Fraction]]:
    """The lines that are the largest somewhere, from left to right, and where they take over."""

    def crossing(left: int, right: int) -> Fraction:
        rise = Fraction(offsets[left]) - Fraction(offsets[right])
        return rise / (Fraction(slopes[right]) - Fraction(slopes[left]))

    lines: list[int] = []
    starts: list[Fraction] = []
    for line in np.lexsort((-offsets, slopes)).tolist():
        if lines and slopes[line] == slopes[lines[-1]]:
            continue
        while starts and crossing(lines[-1], line) <= starts[-1]:
            del lines[-1], starts[-1]
        if lines:
            starts.append(crossing(lines[-1], line))
        lines.append(line)
    return lines, starts


def _settle(rule: Forms, edges: Floats, bins: Labels) -> Floats:
    """Move each edge to the first float that the rule itself puts above it, ties included."""
    reach = 1e-9 * (np.abs(edges) + np.abs(edges - rule.origin).max()) + 1e-300
    middles = (edges[:-1] + edges[1:]) / 2
    low = np.maximum(edges - reach, np.append(-np.inf, middles))
    high: Floats = np.minimum(edges + reach, np.append(middles, np.inf))
    while (open_ := (low < (middle := (low + high) / 2)) & (middle < high)).any():
        below = _core.predict(rule, middle[:, None], Call("", 1, False)) == bins[:-1]
        low, high = np.where(open_ & below, middle, low), np.where(open_ & ~below, middle, high)
    return high


def find_intervals(forms: Forms) -> Intervals:
    """Return the edges of a rule that cuts a single combination of the columns."""
    if len(forms.projection) > 1:
        raise ScoreQuantError(
            f"this rule uses {len(forms.projection)} dimensions, so its bins are not "
            "intervals; use to_correctionlib or to_cpp, or fit_edges to cut one variable"
        )
    projection = forms.projection[0]
    scale = float(projection[0]) if len(projection) == 1 and projection[0] else 1.0
    coefficients = projection / scale
    origin = float(coefficients @ forms.origin)
    lines, starts = _envelope(forms.slopes[:, 0] * np.sign(scale), forms.offsets)
    edges, bins = origin + np.array(starts, dtype=float) / abs(scale), np.array(lines)
    if len(edges):
        line = Forms(np.array([origin]), np.array([[scale]]), forms.slopes, forms.offsets)
        edges = _settle(line, edges, bins)
    return Intervals(coefficients, forms.names, edges, bins)
