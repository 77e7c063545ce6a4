"""What all figures share."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Past this many entries a legend would hide the figure.
LEGEND_ENTRIES = 10


def axes(ax: Axes | None) -> Axes:
    """Return ``ax``, or the axes of a new figure."""
    if ax is not None:
        return ax
    new: Axes = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    return new


def text(name: str, width: int = 28, lines: int = 1) -> str:
    """A user's name as a label: cut in the middle if too long, and never read as maths."""
    room = width * lines
    if len(name) > room:
        name = f"{name[: room // 2]}…{name[len(name) - (room - 1) // 2 :]}"
    return (textwrap.fill(name, width) if lines > 1 else name).replace("$", r"\$")


def colours(count: int) -> Any:
    """One RGBA row for each of ``count`` things, neighbours far apart in colour."""
    maps = require("matplotlib", "plot").colormaps
    if count <= 10:
        return maps["tab10"](np.arange(count))
    return maps["turbo"](0.05 + 0.9 * (np.arange(count) * (np.sqrt(5) - 1) / 2 % 1))


def legend_beside(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """A legend to the right of the axes, where it covers no data."""
    options |= {"bbox_to_anchor": (1, 1), "frameon": False, "fontsize": "small"}
    ax.legend(handles, labels, loc="upper left", **options)


def whole_ticks(ax: Axes) -> None:
    """Tick the horizontal axis at whole numbers only."""
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
