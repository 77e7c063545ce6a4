"""What the bins are worth."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arguments import read_integer
from .._base.errors import ScoreQuantError
from ..limits import MAX_COLUMNS
from ..report.sources import report_of
from ..workspace import Workspace, WorkspaceFit
from ..workspace.impacts import NuisanceRanking
from .style import axes, legend_beside, text, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _point(result: Any) -> tuple[int, float, float]:
    """A result's number of bins, its retention and its ceiling as a retention, or NaN."""
    report = report_of(getattr(result, "validation_report", None) or result)
    ceiling = getattr(result, "ceiling", None)
    share = np.nan if ceiling is None else np.exp(ceiling - report.objective_unbinned)
    return report.n_bins, report.retention, share


def retention(sources: Any, *, label: str = "retention", ax: Axes | None = None) -> Axes:
    """Draw retention against the number of bins, with the ceiling where there is one.

    Parameters
    ----------
    sources
        The result of `scan_bins`, or one report or result for each number of bins. Of a fitted
        rule, the held-out retention is drawn.
    label
        The curve's name in the legend, for drawing several on the same axes.
    """
    if hasattr(sources, "fits"):
        counts, kept, ceilings = sources.n_bins, sources.retention, sources.retention_ceiling
    elif isinstance(sources, Iterable) and (points := sorted(map(_point, sources))):
        counts, kept, ceilings = np.transpose(points)
    else:
        raise ScoreQuantError("sources must be a list of results, one for each number of bins")
    ax = axes(ax)
    (line,) = ax.plot(counts, kept, "o-", label=text(label, 40))
    if np.isfinite(ceilings).any():
        ax.plot(counts, ceilings, "_--", color="black", linewidth=1, markersize=14, label="ceiling")
    ax.axhline(1, color="0.7", linewidth=0.8, zorder=line.get_zorder() - 1)
    ax.set(xlabel="number of bins", ylabel="share of the information kept")
    whole_ticks(ax)
    ax.legend(loc="lower right", frameon=False)
    return ax


def retention_by_direction(source: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the retention along each principal direction, and their geometric mean.

    Parameters
    ----------
    source
        A report, or a result that holds one.
    """
    report, ax = report_of(source), axes(ax)
    shares = report.retention_by_direction
    ax.bar(np.arange(len(shares)), shares)
    ax.axhline(report.retention, color="black", linestyle="--", linewidth=1, label="retention")
    ax.set(xlabel="direction, weakest first", ylabel="share of the information kept")
    ax.set(ylim=(0, 1.12 * max(1, shares.max())), xlim=(-1, len(shares)))
    ax.set_xticks(range(0, len(shares), 1 + len(shares) // 16))
    ax.legend(loc="upper left", frameon=False)
    return ax


def impacts(
    source: Any, *, parameter: int | str | None = None, n_shown: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw the largest impacts of nuisances on a parameter. See `NuisanceRanking`.

    Parameters
    ----------
    source
        A report, a result that holds one, a `Workspace`, or what ``rank_nuisances`` returned.
    parameter
        Which of a report's parameters of interest, by default the first.
    n_shown
        The most nuisances to draw.
    """
    ranking = source.rank_nuisances() if isinstance(source, Workspace) else source
    if not isinstance(ranking, NuisanceRanking):
        ranking = report_of(source).rank_nuisances(parameter)
    elif parameter not in (None, ranking.parameter):
        raise ScoreQuantError(f"source ranks the impacts on {ranking.parameter}; drop parameter")
    if not ranking.names:
        raise ScoreQuantError("source has no nuisances; use ProfiledDOptimality")
    shown = ranking.impacts[: read_integer(n_shown, "n_shown", 1, MAX_COLUMNS)]
    ax, places = axes(ax), np.arange(len(shown))
    up = ax.barh(places, shown)
    if ranking.impacts_down is not None:
        down = ax.barh(places, ranking.impacts_down[: len(shown)], alpha=0.7)
        legend_beside(ax, [up, down], ["up", "down"], title="held")
    ax.set_yticks(places, [text(name) for name in ranking.names[: len(shown)]])
    ax.locator_params(axis="x", nbins=5)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.set_xlabel(f"impact on {text(ranking.parameter)}\n(its sigma is {ranking.sigma:.3g})")
    if len(shown) < len(ranking.names):
        ax.set_title(f"{len(shown)} largest of {len(ranking.names)}", fontsize="medium")
    return ax


def pulls(source: Any, *, n_shown: int = 25, ax: Axes | None = None) -> Axes:
    """Draw the constrained nuisances that a fit moves or narrows most, in units of their widths.

    Parameters
    ----------
    source
        A `Workspace`, or what its ``fit()`` returned.
    n_shown
        The most nuisances to draw.
    """
    fit = source.fit() if isinstance(source, Workspace) else source
    if not isinstance(fit, WorkspaceFit):
        raise ScoreQuantError(f"source is a {type(source).__name__}; pass a Workspace or its fit")
    if not (constrained := np.flatnonzero(np.isfinite(fit.pulls))).size:
        raise ScoreQuantError("source has no constrained nuisances that float, so no pulls")
    shifts, widths = fit.pulls[constrained], np.nan_to_num(fit.pull_errors[constrained])
    order = np.argsort(-np.hypot(shifts, 2 * (1 - widths)), kind="stable")
    shown = order[: read_integer(n_shown, "n_shown", 1, MAX_COLUMNS)]
    ax, places = axes(ax), np.arange(len(shown))
    for size, colour in ((2, "0.93"), (1, "0.82")):
        ax.axvspan(-size, size, color=colour, linewidth=0)
    ax.axvline(0, color="0.4", linewidth=0.8)
    ax.errorbar(shifts[shown], places, xerr=widths[shown], fmt="o", color="black", markersize=4)
    ax.set_yticks(places, [text(fit.names[i], 34) for i in constrained[shown]], fontsize="small")
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel="(estimate - centre) / constraint")
    if len(shown) < len(order):
        ax.set_title(f"{len(shown)} most changed of {len(order)}", fontsize="medium")
    return ax
