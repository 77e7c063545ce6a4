"""Yields stacked by process, with data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base.arguments import Floats, read_names
from .._base.errors import ScoreQuantError
from .._base.extras import require
from ..export.templates import Templates, bins_of
from ..workspace import Workspace, WorkspaceFit
from .style import LEGEND_ENTRIES, axes, colours, legend_beside, text, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

_SIGNAL_COLOUR = "crimson"
_BAND: dict[str, Any] = {"facecolor": "none", "edgecolor": "0.25", "hatch": "////", "linewidth": 0}


class _Stack(NamedTuple):
    """One channel. ``errors`` are those of the total."""

    backgrounds: Mapping[str, Floats]
    signal: Floats | None
    errors: Floats
    counts: Floats | None = None
    edges: Floats | None = None

    @property
    def total(self) -> Floats:
        return np.asarray(sum(self.backgrounds.values(), 0 if self.signal is None else self.signal))

    @property
    def steps(self) -> Floats:
        """Bins are drawn equally wide, each centred on its number."""
        return np.arange(-0.5, len(self.errors), dtype=np.float64)


def _split(yields: Mapping[str, Floats], signals: Any) -> tuple[dict[str, Floats], Floats | None]:
    parts = [row for name, row in yields.items() if name in signals]
    backgrounds = {name: row for name, row in yields.items() if name not in signals}
    return backgrounds, np.sum(parts, axis=0) if parts else None


def _stack_of_bins(source: Any, observed: Any) -> _Stack:
    bins = bins_of(source)
    names, parts, errors = bins._processes()
    signals, contents = ["signal"], bins._contents()
    if isinstance(bins, Templates):
        moved = contents.slopes[:, :, column := contents.model.interest[0]].any(axis=1)
        is_signal = contents.rate(column) is not None and not moved.all()
        signals = [names[process] for process in np.flatnonzero(moved) if is_signal]
    counts = None if observed is None else contents.read_observed(observed)
    stacked = _split(dict(zip(names, parts, strict=True)), signals)
    return _Stack(*stacked, np.hypot.reduce(errors, axis=0), counts)


def _stacks_of_model(model: Workspace, fit: WorkspaceFit | None, names: Any) -> dict[str, _Stack]:
    names = tuple(model.channels) if names is None else read_names(names, "channels")
    if not names or not set(names) <= set(model.channels):
        raise ScoreQuantError(
            f"choose among the channels {list(model.channels)}, not {list(names)}"
        )
    yields, errors, observed = model.yields(fit), model.yield_errors(fit), model.observed
    return {
        name: _Stack(
            *_split(yields[name], model.signal[name]),
            errors[name],
            observed[name],
            model.edges.get(name),
        )
        for name in names
    }


def _palette(stacks: list[_Stack]) -> dict[str, Any]:
    """One colour for each background, the same in every channel, and none like the signal's."""
    names = dict.fromkeys(name for stack in stacks for name in stack.backgrounds)
    shades = np.delete(colours(len(names) + 1), min(3, len(names)), axis=0)
    return dict(zip(names, 0.7 * shades + 0.3, strict=True))


def _count_errors(counts: Floats) -> Floats:
    """Garwood's 68% intervals, as distances down and up."""
    from scipy.special import gammaincinv

    low = np.nan_to_num(gammaincinv(counts, 0.158655))
    return np.abs([counts - low, gammaincinv(counts + 1, 0.841345) - counts])


def _draw_points(ax: Axes, counts: Floats, scale: Any = 1.0) -> Any:
    size = float(np.clip(120 / len(counts), 1.5, 4))
    errors, bins = _count_errors(counts) / scale, range(len(counts))
    return ax.errorbar(bins, counts / scale, errors, fmt="ok", ms=size, elinewidth=0.8)


def _draw_stack(ax: Axes, stack: _Stack, palette: Mapping[str, Any]) -> dict[Any, Any]:
    """Draw one channel, and return its legend's handles by ``(label, is a process)``."""
    total, bins = stack.total, np.arange(len(stack.errors))
    # The smallest background goes first, since a logarithmic scale would hide it on top.
    ordered = sorted(stack.backgrounds.items(), key=lambda entry: entry[1].sum())
    layers = [((name, True), part, palette[name]) for name, part in ordered]
    layers += [] if stack.signal is None else [(("signal", False), stack.signal, _SIGNAL_COLOUR)]
    above, below, handles = np.zeros(len(bins)), np.zeros(len(bins)), dict[Any, Any]()
    for key, part, colour in layers:
        bars = ax.bar(bins, part, 1, bottom=np.where(part < 0, below, above), color=colour)
        above, below = above + np.maximum(part, 0), below + np.minimum(part, 0)
        handles = {key: bars} | handles
    if stack.signal is not None and stack.backgrounds:
        # On top of a large background it is too thin to see.
        alone = ax.stairs(stack.signal, stack.steps, baseline=None, color="darkred", linestyle="--")
        handles["signal alone", False] = alone
    if stack.errors.any():
        low, high = total - stack.errors, total + stack.errors
        handles["uncertainty", False] = ax.stairs(
            high, stack.steps, baseline=low, fill=True, **_BAND
        )
    if stack.counts is not None:
        handles = {("data", False): _draw_points(ax, stack.counts)} | handles

    # Bins padded to next to nothing must not stretch the scale.
    visible = total[total > min(1e-3, 1e-6 * total.max())]
    if visible.size and total.max() > 30 * (smallest := visible.min()):
        if below.min() < -smallest:
            ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(smallest)))
        else:
            peak = smallest if stack.signal is None else stack.signal.max()
            top = np.max([total + stack.errors, total if stack.counts is None else stack.counts])
            ax.set_yscale("log")
            ax.set_ylim(np.clip(peak, smallest / 100, smallest) / 4, 2 * top)
    ax.set(ylabel="yield", xlim=stack.steps[[0, -1]])
    return handles


def _label_bins(ax: Axes, stack: _Stack) -> None:
    if stack.edges is None:
        ax.set_xlabel("bin")
        whole_ticks(ax)
    else:
        stride = math.ceil(len(stack.edges) / 7)
        ax.set_xticks(stack.steps[::stride], [f"{edge:.4g}" for edge in stack.edges[::stride]])
        ax.set_xlabel("bin edges")


def _draw_ratio(ax: Axes, stack: _Stack, counts: Floats) -> None:
    total = np.where(stack.total > 1e-3, stack.total, np.nan)
    band = np.nan_to_num(stack.errors / total)
    ax.stairs(1 + band, stack.steps, baseline=1 - band, fill=True, **_BAND)
    ax.axhline(1, color="0.4", linewidth=0.8)
    _draw_points(ax, counts, total)
    spread = np.nan_to_num(np.abs(counts / total - 1) + np.maximum(total**-0.5, band))
    reach = float(np.clip(1.3 * np.quantile(spread, 0.9), 1e-3, 1))
    ax.set(ylim=(1 - reach, 1 + reach), ylabel="data / model")


def _legend(handles: Mapping[Any, Any]) -> tuple[list[Any], list[str]]:
    processes = [key for key in handles if key[1]][: 2 * LEGEND_ENTRIES - 4]
    shown = [key for key in handles if key in processes or not key[1]]
    return [handles[key] for key in shown], [text(name) for name, _ in shown]


def yields(
    source: Any,
    *,
    observed: Any = None,
    channel: str | None = None,
    fit: WorkspaceFit | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each bin's yield, stacked by process with the signal on top, and its uncertainty.

    Parameters
    ----------
    source
        `export.Templates`, a report, a result that holds one, or a `Workspace`.
    observed
        The count in each bin. A workspace has its own.
    channel, fit
        For a workspace: which channel, if it has several, and a fit whose yields to draw.
    """
    if not isinstance(source, Workspace):
        if channel is not None or fit is not None:
            raise ScoreQuantError("channel and fit are for a Workspace; drop them")
        stack = _stack_of_bins(source, observed)
    elif observed is not None or (channel is None and len(source.channels) > 1):
        raise ScoreQuantError(
            f"for a Workspace give no observed, and one channel of {list(source.channels)}; "
            "plot.channels draws them all"
        )
    else:
        (stack,) = _stacks_of_model(source, fit, channel).values()
    ax = axes(ax)
    handles = _draw_stack(ax, stack, _palette([stack]))
    _label_bins(ax, stack)
    legend_beside(ax, *_legend(handles))
    return ax


def channels(
    model: Workspace,
    fit: WorkspaceFit | None = None,
    *,
    names: Any = None,
    figure: FigureBase | None = None,
) -> dict[str, tuple[Axes, Axes]]:
    """Draw each channel's stacked yields and data above their ratio, and return both axes of each.

    Parameters
    ----------
    model, fit
        A workspace and, for the yields after a fit, what its ``fit()`` returned.
    names
        The channels to draw, by default all.
    figure
        An empty figure or subfigure with the constrained layout, by default a new one.
    """
    if not isinstance(model, Workspace):
        raise ScoreQuantError(f"model is a {type(model).__name__}; pass a Workspace")
    stacks = _stacks_of_model(model, fit, names)
    n_columns = min(len(stacks), max(3, math.ceil(math.sqrt(len(stacks)))))
    n_rows = math.ceil(len(stacks) / n_columns)
    if figure is None:
        size = (3.9 * n_columns + 1.8, 4 * n_rows + 0.3)
        figure = require("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(2 * n_rows, n_columns, height_ratios=[3, 1] * n_rows)
    palette, handles, drawn = _palette([*stacks.values()]), dict[Any, Any](), {}
    for place, (name, stack) in enumerate(stacks.items()):
        row, column = divmod(place, n_columns)
        upper = figure.add_subplot(grid[2 * row, column])
        lower = figure.add_subplot(grid[2 * row + 1, column], sharex=upper)
        handles |= _draw_stack(upper, stack, palette)
        upper.set_title(text(name, 36), fontsize="medium")
        upper.tick_params(labelbottom=False)
        _draw_ratio(lower, stack, model.observed[name])
        _label_bins(lower, stack)
        drawn[name] = upper, lower
    figure.suptitle("before the fit" if fit is None else "after the fit")
    ordered = dict(sorted(handles.items(), key=lambda entry: entry[0][1]))
    figure.legend(*_legend(ordered), loc="outside right center", frameon=False, fontsize="small")
    return drawn
