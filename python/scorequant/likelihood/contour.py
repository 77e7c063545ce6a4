"""The profile of two quantities on a grid."""

import math
from typing import Any

import numpy as np

from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..limits import MAX_GRID_POINTS
from .arguments import LikelihoodModel, read_grid, read_level, read_model
from .describe import describe_fit, height_of
from .local.ascent import ascend
from .profile import find_ends
from .profiler import Profiler
from .results import ContourResult
from .trace import Trace, TracePoint
from .types import Floats

LEVELS = (0.68, 0.95)


def profile_contour(
    loglik: Any,
    start: Any = None,
    *,
    interest: Any = (0, 1),
    grid: Any = None,
    levels: Any = LEVELS,
    n_threads: int | None = 1,
    progress: bool | None = None,
    **options: Any,
) -> ContourResult:
    """Profile two quantities on a grid, for joint confidence regions.

    Parameters
    ----------
    interest
        Two indices, names or functions of the parameter vector, or a dict that labels them.
    grid
        A pair with the values, or the number of values, on each axis; or one number for both.
        By default 25 values on each axis cover the region at the highest level.
    levels
        Joint confidence levels, calibrated with two degrees of freedom.

    The other arguments are those of `profile_likelihood`.
    """
    with Call("contour", n_threads, progress) as call, np.errstate(all="ignore"):
        model = read_model(loglik, start, call.n_threads, **options)
        return run_contour(model, interest, grid, levels, call)


def run_contour(
    model: LikelihoodModel, interest: Any, grid: Any, levels: Any, call: Call
) -> ContourResult:
    interests, problem = model.read_interests(interest), model.problem
    grids = (grid, grid) if grid is None or isinstance(grid, int | np.integer) else grid
    for argument, given, pair in (("interest", interest, interests), ("grid", grid, grids)):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ScoreQuantError(f"{argument} is {given!r}. Give a pair, one entry for each axis.")
    if interests[0].index is not None and interests[0].index == interests[1].index:
        raise ScoreQuantError(f"interest has {interests[0].scale.name} twice. Give two quantities.")
    wanted = [read_grid(one, 25) for one in grids]
    count = math.prod(one if isinstance(one, int) else one.size for one in wanted)
    if not 1 <= count <= MAX_GRID_POINTS:
        raise ScoreQuantError(f"grid has {count:,} points; give 1 to {MAX_GRID_POINTS:,}.")
    levels = tuple(read_level(level, "an entry of levels") for level in np.ravel(levels).tolist())
    drops = [-math.log1p(-level) for level in levels]
    across, along = find_ends(model, interests, max(drops, default=3), call.stage(0, 0.2).update)
    maxima = across.maxima
    for _ in range(3):
        best = maxima.best
        x, y = (
            profiler.default_grid(one, widen=0.2) if isinstance(one, int) else one
            for profiler, one in zip((across, along), wanted, strict=True)
        )
        rows = _trace_rows(across, along, x, y, call.stage(0.2, 1.0))
        top = max((point for row in rows for point in row), key=lambda p: (p.is_ok, p.height))
        if top.is_ok and top.height > best.value + problem.margin(best):
            maxima.consider(ascend(problem, top.solution.x[problem.free], top.height))
        if maxima.best is best:
            break
        across.find_ends()
        along.find_ends()
    best, effect = maxima.best, model.design_effect(maxima.best, interests)
    model.reported.extend(point.solution for row in rows for point in row if point.is_ok)
    first, second = (float(one.scale.report(one.limit(problem, best))) for one in interests)
    return ContourResult(
        interest=(across.interest.scale.name, along.interest.scale.name),
        estimate=(first, second),
        loglik=best.value,
        x=x,
        y=y,
        profile=np.array([[height_of(point) for point in row] for row in rows]),
        status=np.array([[point.status for point in row] for row in rows]),
        levels=levels,
        thresholds=tuple(best.value - effect * drop for drop in drops),
        fit=describe_fit(model, maxima),
    )


def _trace_rows(
    across: Profiler, along: Profiler, x: Floats, y: Floats, call: Call
) -> list[list[TracePoint]]:
    """Each row is a profile in ``y`` that starts from the crest, where only ``x`` is held."""
    maxima, values, rows = across.maxima, along.working(y), []
    for i, crest in enumerate(across.trace_grid(x, lambda _: None)):
        if crest.status == "infeasible":
            rows.append([crest] * y.size)
            continue
        trace = Trace(crest.problem, along.interest, maxima)
        origin = trace.seed(crest.solution).value if crest.is_ok else 0.0
        for j, point in enumerate(list(trace.through(values, origin))):
            if (i + j) % 4 == 0 or maxima.search.n_starts:  # a better branch spreads along the row
                trace.search(point, 1)
        rows.append([trace.at(value) for value in values.tolist()])
        call.update((i + 1) / x.size)
    return rows
