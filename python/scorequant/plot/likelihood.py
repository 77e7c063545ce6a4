"""Profile likelihoods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arguments import column_index
from .._base.errors import ScoreQuantError
from .style import LEGEND_ENTRIES, axes, legend_beside, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..likelihood.results import ContourResult, ProfileResult
    from ..selection.sensitivity import Sensitivity

_DEVIANCE = r"$-2\,\Delta\log L$"
_MARKERS = "sD^vPX"


def _grid_order(result: ProfileResult) -> Any:
    if not len(getattr(result, "points", ())):
        raise ScoreQuantError(
            "result has no profile to draw; pass what profile_likelihood or a model's profile "
            "returned for a grid that is not empty"
        )
    return np.argsort(result.grid, kind="stable")


def _legend_above(ax: Axes) -> None:
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize="small")


def _shade_set(ax: Axes, result: ProfileResult, colour: Any, label: str) -> None:
    low, high = ax.get_xlim()
    for number, piece in enumerate(result.pieces):
        # An end that was not found is NaN, and then nothing is shaded.
        start, end = np.clip([piece.low, piece.high], low, high)
        ax.axvspan(start, end, color=colour, alpha=0.12, lw=0, label=None if number else label)
    ax.set_xlim(low, high)


def profile(result: ProfileResult, *, ax: Axes | None = None) -> Axes:
    """Draw a profile with its slice, its confidence set and any flagged points.

    A flagged point that has no height is marked on the upper edge.
    """
    order = _grid_order(result)
    ax, grid, deviance = axes(ax), result.grid[order], result.deviance[order]
    cut = 2 * (result.loglik - result.threshold)
    highest = deviance[np.isfinite(deviance)].max(initial=0)
    top = 1.08 * max(highest, 1.3 * cut)
    if highest > max(25 * cut, 100):
        # Far maxima stay in view, and the interval keeps its room.
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(cut)), linscale=2)
        top *= 1.3
    (line,) = ax.plot(grid, deviance, ".-", markersize=4, label="profile")
    if ((sliced := 2 * (result.loglik - result.slice[order])) < top).any():
        ax.plot(grid, sliced, ":", color="0.4", label="slice (nuisances fixed)")
    ax.axhline(cut, color="black", linestyle="--", linewidth=0.8)
    flags = np.array([point.flag for point in result.points])[order]
    for flag, marker in zip(sorted(set(flags) - {""}), _MARKERS, strict=False):
        heights = np.fmin(deviance[flags == flag], top)
        style: dict[str, Any] = {"color": "tab:red", "fillstyle": "none", "clip_on": False}
        ax.plot(grid[flags == flag], heights, marker, label=flag, **style)
    if np.isfinite(result.estimate):
        ax.plot(result.estimate, 0, "o", color=line.get_color(), label="estimate")
    _shade_set(ax, result, line.get_color(), f"{100 * result.level:.4g}% interval")
    ax.set_ylim(-0.03 * min(top, 5 * cut), top)
    ax.set(xlabel=text(result.interest, 50, 2), ylabel=_DEVIANCE)
    _legend_above(ax)
    return ax


def nuisance_paths(result: ProfileResult, *, nuisances: Any = None, ax: Axes | None = None) -> Axes:
    """Draw how the nuisances move from their estimates along a profile.

    Shifts are in standard errors. If one nuisance lacks that, each is scaled to its largest shift.

    Parameters
    ----------
    nuisances
        The names of those to draw. By default the ten that move most are coloured, the rest grey.
    """
    order = _grid_order(result)
    names, fit = result.nuisance_names, result.fit
    if not names:
        raise ScoreQuantError("result has no nuisances; use profile")
    places = [fit.names.index(name) for name in names]
    shifts, units = result.nuisance[order] - fit.parameters[places], fit.standard_errors[places]
    largest = np.where(np.isfinite(shifts), np.abs(shifts), 0).max(axis=0)
    standardised = bool(np.all(np.isfinite(units) & (units > 0)))
    units = units if standardised else np.where(largest > 0, largest, 1)
    ax, grid, shifts = axes(ax), result.grid[order], shifts / units
    if nuisances is None:
        chosen = np.argsort(-largest / units, kind="stable").tolist()
        for column in chosen[LEGEND_ENTRIES:]:
            ax.plot(grid, shifts[:, column], color="0.8", linewidth=0.8)
        del chosen[LEGEND_ENTRIES:]
    else:
        wanted = [nuisances] if isinstance(nuisances, str) else nuisances
        chosen = [column_index(name, names, len(names), "nuisances") for name in wanted]
    lines = [ax.plot(grid, shifts[:, column])[0] for column in chosen]
    if np.isfinite(result.estimate):
        ax.axvline(result.estimate, color="black", linestyle="--", linewidth=0.8)
    unit = "standard errors" if standardised else "units of its largest"
    ax.set(xlabel=text(result.interest, 40, 2), ylabel=f"shift, in {unit}")
    legend_beside(ax, lines, [text(names[column]) for column in chosen])
    return ax


def sensitivity(
    result: Sensitivity, estimate: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw an estimate and its limits against the response effect, with the tipping point.

    The effects that the data support are shaded. ``estimate`` is a label; by default the last.
    """
    if not hasattr(result, "tipping_points") or not result.estimates:
        raise ScoreQuantError("result must come from a selection model's sensitivity")
    labels, order = tuple(result.estimates), _grid_order(result.profile)
    label = labels[
        -1 if estimate is None else column_index(estimate, labels, len(labels), "estimate")
    ]
    ax, grid, level = axes(ax), result.grid[order], f"{100 * result.profile.level:.4g}%"
    (line,) = ax.plot(grid, result.estimates[label][order], ".-", markersize=4, label="estimate")
    low, high = result.low[label][order], result.high[label][order]
    ax.fill_between(grid, low, high, color=line.get_color(), alpha=0.2, label=f"{level} limits")
    tip = result.tipping_points[label]
    if ax.get_xlim()[0] < tip < ax.get_xlim()[1]:
        ax.axhline(0, color="black", linewidth=0.8)
        ax.axvline(tip, color="tab:red", linestyle="--", linewidth=1, label="tipping point")
    _shade_set(ax, result.profile, "0.5", f"{level} set of the effect")
    ax.axvline(0, color="black", linestyle=":", linewidth=1, label="missing at random")
    ax.set(xlabel=text(result.profile.interest, 50, 2), ylabel=text(label, 40, 2))
    _legend_above(ax)
    return ax


def contour(result: ContourResult, *, ax: Axes | None = None) -> Axes:
    """Draw the joint confidence regions of two quantities, and any points whose fit failed."""
    if not hasattr(result, "thresholds") or min(len(result.x), len(result.y)) < 2:
        raise ScoreQuantError("result must come from profile_contour, with two values on each axis")
    ax, across, up = axes(ax), np.argsort(result.x), np.argsort(result.y)
    x, y = result.x[across], result.y[up]
    deviance = np.ma.masked_invalid(result.deviance[np.ix_(across, up)].T)
    for level, threshold in sorted(zip(result.levels, result.thresholds, strict=True)):
        cut = 2 * (result.loglik - threshold)
        ax.contourf(x, y, deviance, [-1, cut], colors=["tab:blue"], alpha=0.2)
        lines = ax.contour(x, y, deviance, [cut], colors=["tab:blue"], linewidths=1)
        ax.clabel(lines, fmt={cut: f"{100 * level:.4g}%"}, colors="black", fontsize="small")
    ax.plot(*result.estimate, "+", color="black", markersize=10, label="estimate")
    for status, marker in zip(sorted(set(result.status.flat) - {"ok"}), "x.1", strict=False):
        rows, columns = np.nonzero(result.status == status)
        ax.plot(result.x[rows], result.y[columns], marker, color="0.5", markersize=3, label=status)
    ax.set(xlabel=text(result.interest[0], 50, 2), ylabel=text(result.interest[1], 40, 2))
    _legend_above(ax)
    return ax
