"""A rule of one dimension as edges."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from .. import _core
from .._base.arguments import Floats, Labels, Names
from .._base.display import Result, Summary
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.feature_map import FeatureRule
from .forms import Forms

# A feature is searched at this many places, and at every node, where the map can turn.
_PROBES = 2**14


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
        The bin of each interval. Where the variable is a feature, several may share one.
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
    call = Call("", 1, False)
    return _first_change(lambda x: _core.predict(rule, x[:, None], call), low, high, bins[:-1])


def _first_change(
    label: Callable[[Floats], Labels], low: Floats, high: Floats, bins: Labels
) -> Floats:
    """Bisect each range for the first float whose label is no longer that of ``bins``."""
    while (open_ := (low < (middle := low / 2 + high / 2)) & (middle < high)).any():
        below = label(middle) == bins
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


def feature_intervals(rule: FeatureRule) -> Intervals:
    """Return the edges of a rule of one feature."""
    if len(rule.map.axes) > 1:
        raise ScoreQuantError(
            f"this rule takes {len(rule.map.axes)} features, so its bins are not intervals of "
            "one; use to_correctionlib or to_cpp, or fit_edges to cut one variable"
        )
    axis, call = rule.map.axes[0], Call("", 1, False)

    def label(values: Floats) -> Labels:
        return rule.labels(values[:, None], call)

    terms = (*rule.map.log_yields.terms, *rule.map.means.terms)
    sizes = [_PROBES, *(size for term in terms for _, size in term)]
    places = np.concatenate([np.linspace(0, 1, size) for size in sizes])
    probes = np.union1d(np.interp(places, axis.places, axis.knots), axis.knots)
    low, high, found = probes[:-1], probes[1:], [np.empty(0)]
    # Several edges can lie between two probes, so go on from each one that is found.
    while (changes := label(low) != label(high)).any():
        low, high = low[changes], high[changes]
        found.append(low := _first_change(label, low, high, label(low)))
    edges = np.sort(np.concatenate(found))
    return Intervals(np.ones(1), rule.map.names, edges, label(np.append(probes[0], edges)))
