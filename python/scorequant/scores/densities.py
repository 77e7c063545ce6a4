"""Scores from a model that can be evaluated."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import Floats, column_title, read_integer, read_matrix, read_vector
from .._base.errors import ScoreQuantError
from ..data.sample import ScoreSample, indexed
from ..limits import MAX_QUADRATURE_POINTS
from .differences import differentiate
from .named import read_named

Density: TypeAlias = Callable[[Any, Floats], Any]


class Grid(NamedTuple):
    """Points, and the volume that each stands for."""

    points: Floats
    volumes: Floats


def _evaluate(log_density: Density, events: Any, parameters: Floats) -> NDArray[Any]:
    # Steps may leave the model's domain, which the result shows well enough.
    with np.errstate(all="ignore"):
        values = np.array(log_density(events, parameters.copy()))
    if values.ndim != 1 or values.dtype.kind not in "fiu" or not len(values):
        raise ScoreQuantError(
            f"log_density returned {values.dtype} of shape {values.shape}; "
            "return one real number for each event, not their sum"
        )
    return values if values.dtype == np.float32 else values.astype(np.float64)


def _refuse_first(bad: NDArray[np.bool_], values: NDArray[Any]) -> None:
    if bad.any():
        raise ScoreQuantError(
            f"log_density is {values[bad.argmax()]} at row {bad.argmax()} at the reference point; "
            "remove that row or change the parameters"
        )


def _scores(
    log_density: Density,
    events: Any,
    parameters: Any,
    gradient: Density | None,
    weigh: Callable[[NDArray[Any]], Any],
) -> ScoreSample:
    """``weigh`` checks the log densities and returns the weights. Rows at ``-inf`` score zero."""
    point, names = read_named(parameters, "parameters")
    centre = _evaluate(log_density, events, point)
    weights = weigh(centre)
    possible = np.isfinite(centre)
    scores = np.zeros((len(centre), len(point)))
    if gradient is not None:
        with np.errstate(all="ignore"):
            given = gradient(events, point.copy())
        matrix, _ = read_matrix(given, "gradient's result", select=names, finite=False)
        if matrix.shape != scores.shape:
            raise ScoreQuantError(
                f"gradient returned shape {matrix.shape}; return {scores.shape}, one row for each "
                "event and one column for each parameter"
            )
        scores[possible] = matrix[possible]
        return ScoreSample(scores, weights, names=names)
    for column, value in enumerate(point):

        def at(moved: float, column: int = column) -> NDArray[Any]:
            shifted = point.copy()
            shifted[column] = moved
            return _evaluate(log_density, events, shifted).compress(possible)

        title = column_title(names, column)
        scores[possible, column] = differentiate(at, value, centre[possible], title)
    return ScoreSample(scores, weights, names=names)


def from_log_density(
    log_density: Density,
    events: Any,
    parameters: Any,
    *,
    gradient: Density | None = None,
    weights: Any = None,
) -> ScoreSample:
    """Return the scores of events drawn from a model at its reference point.

    Parameters
    ----------
    log_density
        ``log_density(events, theta)`` gives each event's log density. Give the log intensity
        instead if the number of events depends on the parameters too.
    events
        Passed on as they are.
    parameters
        The reference point, as ``{name: value}`` or a list. ``theta`` is an array in this order.
    gradient
        ``gradient(events, theta)`` gives the N by d derivatives of ``log_density``. By default
        they are found by differences, with steps that adapt to each parameter.
    weights
        Each event's expected yield.
    """

    def weigh(values: NDArray[Any]) -> Any:
        _refuse_first(~np.isfinite(values), values)
        return weights

    sample = _scores(log_density, events, parameters, gradient, weigh)
    return indexed(sample, events=events, weights=weights)


def quadrature_grid(bounds: Any, n_points: Any = 200) -> Grid:
    """Return a Gauss-Legendre grid over an interval or a box.

    Parameters
    ----------
    bounds
        ``(low, high)``, which gives points of shape N, or m such pairs, which give N by m.
    n_points
        The number along each axis, as one integer or one for each.
    """
    from scipy.special import roots_legendre

    ends, _ = read_matrix(bounds, "bounds")
    is_interval = np.ndim(bounds) == 1
    ends = (ends.T if is_interval else ends).astype(np.float64)
    if ends.shape[1] != 2 or (ends[:, 0] >= ends[:, 1]).any():
        raise ScoreQuantError("bounds must be (low, high) with low below high, or a list of those")
    given = [n_points] * len(ends) if np.ndim(n_points) == 0 else n_points
    counts = [read_integer(count, "n_points", 1, 10_000) for count in given]
    if len(counts) != len(ends) or np.prod(counts, dtype=float) > MAX_QUADRATURE_POINTS:
        raise ScoreQuantError(
            f"n_points is {counts}; give one count for each of the {len(ends)} axes, with a "
            f"product of at most {MAX_QUADRATURE_POINTS:,}"
        )
    axes, volumes = [], np.ones(1)
    for (low, high), count in zip(ends, counts, strict=True):
        nodes, shares = roots_legendre(count)
        axes.append(low + (high - low) * (nodes + 1) / 2)
        volumes = np.outer(volumes, shares * (high - low) / 2).ravel()
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(len(volumes), -1)
    return Grid(points[:, 0] if is_interval else points, volumes)


def from_quadrature(
    log_density: Density,
    grid: tuple[Any, Any],
    parameters: Any,
    *,
    gradient: Density | None = None,
    n_events: float = 1.0,
) -> ScoreSample:
    """Return scores on a grid, weighted by the model, so that no events need be drawn.

    Parameters
    ----------
    log_density, parameters, gradient
        As for `from_log_density`.
    grid
        `quadrature_grid`'s result, or your own ``(points, volumes)``.
    n_events
        The weights are this times volume times density. Leave it at 1 for an intensity.
    """
    if not (isinstance(grid, tuple) and len(grid) == 2):
        raise ScoreQuantError("grid must be (points, volumes), as quadrature_grid returns")
    if not n_events > 0:
        raise ScoreQuantError(f"n_events must be positive, not {n_events!r}")
    points, volumes = grid

    def weigh(values: NDArray[Any]) -> Floats:
        _refuse_first(~(values < np.inf) | np.isneginf(values).all(), values)
        density: Floats = np.exp(values, dtype=np.float64)
        return n_events * read_vector(volumes, "the grid's volumes", len(values)) * density

    return _scores(log_density, points, parameters, gradient, weigh)
