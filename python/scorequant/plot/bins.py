"""Where the bins lie and what they hold."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arguments import Labels, column_index, read_labels
from .._base.errors import ScoreQuantError
from .._base.extras import require
from ..data.criteria import Criterion
from ..data.sample import read_sample
from ..report.information import information_report
from .style import LEGEND_ENTRIES, axes, colours, legend_beside, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_POINTS = 20_000


def _some_rows(labels: Labels) -> Labels:
    """About as many rows from each bin, so that a small one stays visible."""
    counts = np.bincount(labels)
    share = 1 if len(labels) <= _SHOWN_POINTS else _SHOWN_POINTS / len(counts) / counts[labels]
    rng = np.random.default_rng(0)
    return rng.permutation(np.flatnonzero(rng.random(len(labels)) < share))


def _bulk(values: Any, labels: Labels) -> tuple[float, float]:
    """A range that reaches into every bin and leaves out the far tails of each."""
    ends = np.array([np.quantile(values[labels == b], [0.01, 0.99]) for b in np.unique(labels)])
    low, high = ends.min(), ends.max()
    margin = 0.25 * (high - low)
    low, high = max(low - margin, values.min()), min(high + margin, values.max())
    padding = 0.04 * (high - low) or 0.5 * (abs(low) or 1)
    return float(low - padding), float(high + padding)


def _decades(low: float, high: float, core: float) -> list[float]:
    """Zero and powers of ten, far enough apart on an asinh scale for their labels."""
    powers = 10.0 ** np.arange(np.floor(np.log10(core)), np.log10(max(-low, high)))
    room = (np.arcsinh(high / core) - np.arcsinh(low / core)) / 9
    kept = [0.0]
    for power in powers.tolist():
        if np.arcsinh(power / core) - np.arcsinh(kept[-1] / core) >= room:
            kept.append(power)
    return [tick for tick in [*(-power for power in kept[:0:-1]), *kept] if low <= tick <= high]


def _bin_legend(ax: Axes, palette: Any) -> None:
    if len(palette) <= 2 * LEGEND_ENTRIES:
        patch = require("matplotlib.patches", "plot").Patch
        handles = [patch(color=colour) for colour in palette]
        legend_beside(ax, handles, list(map(str, range(len(palette)))), title="bin")


def cells(data: Any, labels: Any, *, columns: Any = (0, 1), ax: Axes | None = None) -> Axes:
    """Draw the rows in the plane of two score columns, coloured by bin.

    Of a large table, about 20,000 rows are drawn, shared evenly between the bins.

    Parameters
    ----------
    data, labels
        As for `information_report`.
    columns
        The two columns, by index or name.
    """
    sample = read_sample(data, labels=labels)
    labels = read_labels(labels, "labels", len(sample))
    if isinstance(columns, str) or np.size(columns) != 2 or sample.scores.shape[1] < 2:
        raise ScoreQuantError("columns must be two columns of data; for one, use efficient_score")
    shown = [column_index(one, sample.names, sample.scores.shape[1], "columns") for one in columns]
    rows, palette = _some_rows(labels), colours(int(labels.max()) + 1)
    x, y = (sample.scores[rows, column] for column in shown)
    ax = axes(ax)
    size = float(np.clip(20_000 / len(rows), 2, 70))
    ax.scatter(x, y, s=size, c=palette[labels[rows]], linewidths=0, rasterized=len(rows) > 2000)
    names = [sample.names[column] if sample.names else f"column {column}" for column in shown]
    ax.set(xlabel=f"score of {text(names[0], 40, 2)}", ylabel=f"score of {text(names[1], 36, 2)}")
    for values, axis, set_scale, set_limits in (
        (x, ax.xaxis, ax.set_xscale, ax.set_xlim),
        (y, ax.yaxis, ax.set_yscale, ax.set_ylim),
    ):
        low, high = _bulk(values, labels[rows])
        # Heavy tails would squeeze the inner bins into a dot.
        if 0 < (core := float(np.median(np.abs(values)))) < (high - low) / 40:
            set_scale("asinh", linear_width=core)
            axis.set_ticks(ticks := _decades(low, high, core), [f"{tick:g}" for tick in ticks])
        set_limits(low, high)
    _bin_legend(ax, palette)
    return ax


def efficient_score(
    data: Any,
    labels: Any,
    *,
    weights: Any = None,
    criterion: Criterion | None = None,
    parameter: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each bin's histogram of the efficient score that the bins induce.

    The outermost steps include the tails beyond them.

    Parameters
    ----------
    data, labels, weights, criterion
        As for `information_report`.
    parameter
        Which parameter of interest, by default the first.
    """
    sample = read_sample(data, weights, labels=labels)
    labels = read_labels(labels, "labels", len(sample))
    report = information_report(sample, labels, criterion=criterion)
    column = report.interest_column(parameter)
    values = sample.scores @ report.efficient_map[report.interest.index(column)]
    rows = _some_rows(labels)
    steps = int(np.clip(2 * np.sqrt(len(sample)), 10, 160))
    edges = np.linspace(*_bulk(values[rows], labels[rows]), steps + 1)
    places = labels * steps + np.digitize(values, edges[1:-1])
    heights = np.bincount(places, sample.weights, report.n_bins * steps)
    ax, palette = axes(ax), colours(report.n_bins)
    for height, colour in zip(heights.reshape(-1, steps), palette, strict=True):
        ax.stairs(np.maximum(height, 0), edges, fill=True, color=colour, alpha=0.7)
    name = text(report.column_name(column), 36, 2)
    ax.set(xlabel=f"efficient score of {name}", ylabel="yield", xlim=edges[[0, -1]])
    if report.yields.max() > 30 * report.yields[report.yields > 0].min():
        ax.set_yscale("log")
        ax.set_ylim(bottom=report.yields[report.yields > 0].min() / steps / 3)
    _bin_legend(ax, palette)
    return ax
