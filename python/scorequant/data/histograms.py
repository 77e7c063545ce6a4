"""The one reader of histograms: UHI objects (hist, uproot), NumPy's tuples and plain arrays."""

from collections.abc import Sequence
from inspect import signature
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from .._base.arguments import Floats, read_vector
from .._base.errors import ScoreQuantError
from .._base.extras import require

Flow: TypeAlias = Literal["refuse", "fold", "drop"]
# Rising edges, or the labels of categories.
Axis: TypeAlias = Floats | list[Any]

# Edges are the same if they differ by this share of a bin's width, or by rounding to float32.
_SAME_EDGE = 1e-4


class Histogram(NamedTuple):
    """Contents in C order. ``variances`` is None for exact yields, and ``axes`` for a bare array.

    ``argument`` is how to mention it in a message.
    """

    argument: str
    values: Floats
    variances: Floats | None
    shape: tuple[int, ...]
    axes: list[Axis] | None

    @property
    def edges(self) -> Floats | None:
        """The edges of a histogram of one variable."""
        only = self.axes[0] if self.axes is not None and len(self.axes) == 1 else None
        return only if isinstance(only, np.ndarray) else None


def read_edges(values: Any, argument: str) -> Floats:
    """Return rising edges, of which the outer ones may be infinite."""
    edges = np.asarray(values)
    if edges.ndim != 1 or len(edges) < 2 or edges.dtype.kind not in "iuf":
        raise ScoreQuantError(f"{argument} must be the edges of bins: two or more rising numbers")
    edges = edges.astype(np.float64)
    if not (rises := edges[1:] > edges[:-1]).all():
        raise ScoreQuantError(
            f"{argument} does not rise after entry {rises.argmin()}; give rising edges"
        )
    return edges


def _read_axis(axis: Any, argument: str) -> Axis:
    if not axis.traits.discrete:
        bins = list(axis)
        return read_edges([*(low for low, _ in bins), bins[-1][1]], f"the axis of {argument}")
    if getattr(axis.traits, "ordered", False):
        return read_edges(axis.edges, f"the axis of {argument}")
    return list(axis)


def _is_uhi(source: Any) -> bool:
    return hasattr(source, "axes") and hasattr(source, "variances")


def _is_numpy_tuple(source: Any) -> bool:
    """Whether this is what ``np.histogram`` or ``np.histogram2d`` returns."""
    if not isinstance(source, tuple | list) or not 2 <= len(source) <= 3:
        return False
    if not all(isinstance(part, np.ndarray | list) for part in source):
        return False
    return np.shape(source[0]) == tuple(len(edges) - 1 for edges in source[1:])


def edges_of(source: Any, argument: str) -> Floats | None:
    """Return the edges of a histogram or of an axis, and None for anything else."""
    if _is_numpy_tuple(source):
        axes: list[Axis] = [read_edges(edges, argument) for edges in source[1:]]
    elif _is_uhi(source) or hasattr(source, "traits"):
        axes = [_read_axis(axis, argument) for axis in getattr(source, "axes", [source])]
    else:
        return None
    if len(axes) != 1:
        raise ScoreQuantError(f"{argument} has {len(axes)} axes; project it onto the one to cut")
    if isinstance(axes[0], list):
        raise ScoreQuantError(
            f"{argument} has an axis of categories, which have no order to cut; use an Integer axis"
        )
    return axes[0]


def _fold(contents: Any, axes: Sequence[Any]) -> Any:
    """Add each flow bin to its neighbour."""
    for place, axis in enumerate(axes):
        first = int(getattr(axis.traits, "underflow", True))
        contents = np.add.reduceat(contents, [0, *range(first + 1, first + len(axis))], axis=place)
    return contents


def _read_uhi(source: Any, argument: str, flow: Flow, with_variances: bool) -> Histogram:
    if source.kind != "COUNT":
        raise ScoreQuantError(
            f"{argument} is a profile, whose contents are means; pass a histogram of yields"
        )
    values, variances = source.values(), source.variances()
    # The protocol leaves flow bins to each library.
    if flow != "drop" and "flow" in signature(source.values).parameters:
        whole = source.values(flow=True)
        if flow == "fold":
            values = _fold(whole, source.axes)
            variances = (
                None if variances is None else _fold(source.variances(flow=True), source.axes)
            )
        elif np.count_nonzero(whole) > np.count_nonzero(values):
            raise ScoreQuantError(
                f"{argument} has events in its underflow or overflow; pass flow='fold' to add them "
                "to the outer bins, or flow='drop' to leave them out"
            )
    shape, axes = np.shape(values), [_read_axis(axis, argument) for axis in source.axes]
    values = read_vector(np.ravel(values), argument)
    if not with_variances:
        return Histogram(argument, values, None, shape, axes)
    if variances is None:
        raise ScoreQuantError(
            f"{argument} was weighted in a storage that loses its statistical errors; fill it with "
            "storage=hist.storage.Weight(), or pass its .to_numpy() to take the yields as exact"
        )
    variances = read_vector(np.ravel(variances), f"the variances of {argument}")
    if variances.min() < 0:
        raise ScoreQuantError(f"{argument} has a negative variance in bin {variances.argmin()}")
    # Plain storage gives its contents as their variances, which is true of counts only.
    is_plain = getattr(getattr(source, "storage_type", None), "__name__", "") != "Weight"
    is_plain = is_plain and np.array_equal(variances, np.abs(values))
    holds_counts = 2 * np.count_nonzero(values % 1) <= np.count_nonzero(values)
    is_stated = variances.any() and (holds_counts or not is_plain)
    return Histogram(argument, values, variances if is_stated else None, shape, axes)


def read_histogram(
    source: Any, argument: str, *, flow: Flow = "refuse", with_variances: bool = True
) -> Histogram:
    """Read one histogram. Its variances are ignored unless ``with_variances``.

    An array is exact. So is NumPy's tuple, unless it holds integers: those are unweighted counts.
    """
    if flow not in ("refuse", "fold", "drop"):
        raise ScoreQuantError(f"flow must be 'refuse', 'fold' or 'drop', not {flow!r}")
    if _is_uhi(source):
        return _read_uhi(source, argument, flow, with_variances)
    axes: list[Axis] | None = None
    if _is_numpy_tuple(source):
        source, axes = source[0], [read_edges(e, f"the axis of {argument}") for e in source[1:]]
    try:
        contents = np.atleast_1d(source)
    except ValueError:
        contents = np.empty(0)
    if not contents.size:
        raise ScoreQuantError(
            f"{argument} must be a histogram, np.histogram's pair or an array of yields"
        )
    values = read_vector(contents.ravel(), argument)
    holds_counts = with_variances and axes is not None and contents.dtype.kind in "iu"
    return Histogram(
        argument, values, np.abs(values) if holds_counts else None, contents.shape, axes
    )


def _same_edges(first: Floats, second: Floats) -> bool:
    if len(first) != len(second):
        return False
    widths = np.diff(first[np.isfinite(first)])
    narrowest = widths.min() if widths.size else 0.0
    rounding = min(2.0**-22 * np.abs(first[np.isfinite(first)]).max(initial=0), narrowest / 10)
    return np.allclose(first, second, rtol=0, atol=max(_SAME_EDGE * narrowest, rounding))


def _unlike(one: Histogram, first: Histogram) -> ScoreQuantError:
    return ScoreQuantError(f"{one.argument} is binned unlike {first.argument}; bin all alike")


def align(histograms: Sequence[Histogram]) -> list[Histogram]:
    """Put histograms on the axes of the first, or refuse.

    Categories are matched by label, and one that a histogram lacks is empty in it.
    """
    first = next((one for one in histograms if one.axes is not None), histograms[0])
    axes = [axis.copy() for axis in first.axes or []]
    for one in histograms:
        if one.axes is not None and len(one.axes) != len(axes):
            raise _unlike(one, first)
        for common, axis in zip(axes, one.axes or [], strict=False):
            if isinstance(common, list) and isinstance(axis, list):
                common += [label for label in axis if label not in common]
            elif (
                isinstance(common, list) or isinstance(axis, list) or not _same_edges(common, axis)
            ):
                raise _unlike(one, first)
    shape = tuple(len(axis) - isinstance(axis, np.ndarray) for axis in axes) or first.shape

    def on_common_axes(one: Histogram, contents: Floats) -> Floats:
        if one.axes is None or not any(isinstance(axis, list) for axis in axes):
            return contents
        places = [
            [*map(common.index, axis)] if isinstance(common, list) else range(len(axis) - 1)
            for common, axis in zip(axes, one.axes, strict=True)
        ]
        placed = np.zeros(shape)
        placed[np.ix_(*places)] = contents.reshape(one.shape)
        return placed.ravel()

    aligned = []
    for one in histograms:
        if one.axes is None and one.shape != shape:
            raise _unlike(one, first)
        variances = None if one.variances is None else on_common_axes(one, one.variances)
        values = on_common_axes(one, one.values)
        aligned.append(Histogram(one.argument, values, variances, shape, axes or None))
    return aligned


class VariedTemplates(NamedTuple):
    """One channel's histograms on common axes. ``sides`` has up and down, by the caller's keys."""

    nominal: list[Histogram]
    sides: dict[Any, tuple[Floats, Floats]]
    observed: Floats | None


def read_templates(
    nominal: Sequence[tuple[str, Any]],
    varied: Sequence[tuple[Any, int, str, Any]],
    flow: Flow,
    observed: tuple[str, Any] | None = None,
) -> VariedTemplates:
    """Read ``(argument, histogram)`` and ``(key, place of the nominal, argument, (up, down))``.

    A down side of None is the mirror image of the up side.
    """
    others = [] if observed is None else [observed]
    for _, _, argument, pair in varied:
        if not (isinstance(pair, tuple | list) and len(pair) == 2) or _is_numpy_tuple(pair):
            raise ScoreQuantError(f"{argument} must be a pair, (up, down) or (up, None)")
        others += [(argument, pair[0]), (argument, pair[0] if pair[1] is None else pair[1])]
    read = [read_histogram(source, name, flow=flow) for name, source in nominal]
    read += [read_histogram(one, name, flow=flow, with_variances=False) for name, one in others]
    aligned = align(read)
    rest = iter(one.values for one in aligned[len(nominal) :])
    counts, sides = None if observed is None else next(rest), {}
    for key, place, _, pair in varied:
        up, down = next(rest), next(rest)
        sides[key] = up, 2 * aligned[place].values - up if pair[1] is None else down
    return VariedTemplates(aligned[: len(nominal)], sides, counts)


def write_hist(
    processes: Sequence[str], yields: Floats, variances: Floats, edges: Floats | None = None
) -> Any:
    """Return a weighted `hist.Hist` with the axes ``process`` and ``bin``."""
    hist = require("hist", "hist")
    if edges is None:
        bins = hist.axis.Integer(0, yields.shape[1], name="bin", flow=False)
    else:
        bins = hist.axis.Variable(edges, name="bin", flow=False)
    names = hist.axis.StrCategory(processes, name="process", overflow=False)
    filled = hist.Hist(names, bins, storage=hist.storage.Weight())
    filled[...] = np.stack([yields, variances], axis=-1)
    return filled
