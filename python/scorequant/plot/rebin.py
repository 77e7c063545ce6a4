"""What `rebin` found."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import ScoreQuantError
from .._base.extras import require
from ..binning.rebin import TITLES, RebinResult, signal_and_background
from .style import axes, text, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _draw_channel(ax: Axes, found: RebinResult, name: str, parts: list[Any]) -> None:
    kept, models = found.cuts[name], found._request.models
    known = [model.edges[name] for model in models if name in model.edges]
    has_edges = bool(known) and np.isfinite(known[0]).all()
    edges = known[0] if has_edges else np.arange(kept[-1] + 1)
    ax.stairs(parts[0][name][1], edges, fill=True, color="0.8", label="background")
    for place, part in enumerate(parts):
        ax.stairs(
            part[name][0], edges, color="C3", baseline=None, label=None if place else "signal"
        )
    ax.vlines(edges[kept[1:-1]], 0, 1, "C0", transform=ax.get_xaxis_transform(), label="cuts")
    # Published models mark empty bins by a tiny yield, which must not stretch the axis.
    if len(peaks := [peak for peak in np.max(parts[0][name], axis=1) if peak > 0]):
        shown = np.concatenate(parts[0][name])
        least = max(shown[shown > 0].min(), 1e-3 * min(peaks))
        ax.set(yscale="log", ylim=(least / 2, 3 * max(peaks)))
    ax.set(
        xlim=edges[[0, -1]], xlabel=None if has_edges else "fine bin", ylabel="events per fine bin"
    )
    ax.set_title(f"{text(name)}: {kept[-1]} to {len(kept) - 1} bins", fontsize="medium")


def cuts(found: RebinResult, channel: str | None = None, *, ax: Axes | None = None) -> Any:
    """Draw the cuts of `rebin` over the fine histograms of signal and background.

    With ``channel``, or if there is only one, it draws on ``ax`` and returns the axes. Otherwise
    it returns an array of axes, one for each channel, in a new figure.
    """
    if not isinstance(found, RebinResult):
        raise ScoreQuantError(f"found must be a result of rebin, not a {type(found).__name__}")
    names = list(found.cuts) if channel is None else [channel]
    if names[0] not in found.cuts or (len(names) > 1 and ax is not None):
        raise ScoreQuantError(f"channel must name one of {list(found.cuts)}, not {channel!r}")
    if len(names) == 1:
        panels: Any = [axes(ax)]
    else:
        columns = math.ceil(math.sqrt(len(names)))
        rows = math.ceil(len(names) / columns)
        options = {"figsize": (4 * columns, 3 * rows), "layout": "constrained"}
        figure = require("matplotlib.pyplot", "plot").figure(**options)
        panels = np.array([figure.add_subplot(rows, columns, 1 + at) for at in range(len(names))])
    parts = [signal_and_background(model) for model in found._request.models]
    for panel, name in zip(panels, names, strict=True):
        _draw_channel(panel, found, name, parts)
    panels[0].legend(fontsize="small")
    return panels if len(names) > 1 else panels[0]


def rebin_scan(found: RebinResult | Iterable[RebinResult], *, ax: Axes | None = None) -> Axes:
    """Draw the goal's figure against the number of bins, with its bound.

    ``found`` is one result of `rebin`, whose `RebinResult.scan` is then drawn, or several.
    """
    results = found.scan() if isinstance(found, RebinResult) else found
    results = list(results) if isinstance(results, Iterable) else []
    if not results or not all(isinstance(result, RebinResult) for result in results):
        raise ScoreQuantError("found must be a result of rebin, or a list of them")
    if len({(result.goal, np.shape(result.value)) for result in results}) > 1:
        raise ScoreQuantError("found mixes goals or numbers of models; draw each kind by itself")
    results.sort(key=lambda result: result.n_bins)
    counts, first, ax = [result.n_bins for result in results], results[0], axes(ax)
    curves = {
        "these cuts": ([result.value for result in results], "o-C0"),
        "without noise": ([result.denoised_value for result in results], ".:C1"),
        "bound": ([result.bound for result in results], "_--k"),
        "fine bins": ([first.original_value] * len(results), "-C7"),
    }
    if np.array_equal(curves["without noise"][0], curves["these cuts"][0]):
        del curves["without noise"]
    for label, (figures, style) in curves.items():
        ax.plot(counts, figures, style, linewidth=1, markersize=5)[0].set_label(label)
    ax.set(xlabel="number of bins", ylabel=TITLES[first.goal])
    # The first few bins gain so much that a linear axis would hide the rest.
    if np.max(curves["these cuts"][0]) > 2 * np.min(curves["these cuts"][0]):
        ax.set_yscale("log")
    whole_ticks(ax)
    ax.legend(frameon=False)
    return ax
