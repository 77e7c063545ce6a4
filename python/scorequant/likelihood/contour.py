"""The profile of two quantities on a grid."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..limits import MAX_GRID_POINTS
from .ascent import ascend
from .curve import Curve, Sample
from .describe import describe_fit, height_of
from .diagnosis import margin
from .interest import Coordinate
from .maxima import Maxima
from .results import ContourResult
from .study import Study
from .task import Task, read_grid, read_level, read_task
from .types import Floats, UserFunction

LEVELS = (0.68, 0.95)


def profile_contour(
    loglik: UserFunction,
    start: Any,
    *,
    interest: Any = (0, 1),
    grid: Any = None,
    gradient: UserFunction | None = None,
    hessian: UserFunction | None = None,
    bounds: Any = None,
    constraints: Any = None,
    levels: Any = LEVELS,
    n_starts: int | None = None,
    names: Any = None,
    seed: int = 0,
    n_threads: int | None = 1,
    progress: bool | None = None,
) -> ContourResult:
    """Profile two quantities on a grid, for joint confidence regions.

    Parameters
    ----------
    interest
        Two indices, names or functions of the parameter vector.
    grid
        A pair with the values, or the number of values, on each axis; or one number for both.
        By default 25 values on each axis cover the region at the highest level.
    levels
        Joint confidence levels, calibrated with two degrees of freedom.

    The other arguments are those of `profile_likelihood`.
    """
    with Call("contour", n_threads, progress) as call:
        task = read_task(
            loglik,
            start,
            names=names,
            gradient=gradient,
            hessian=hessian,
            bounds=bounds,
            constraints=constraints,
            n_starts=n_starts,
            seed=seed,
            n_threads=call.n_threads,
        )
        return run_contour(task, interest, grid, levels, call)


def _pair(given: Any, argument: str) -> tuple[Any, Any]:
    if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != 2:
        raise ScoreQuantError(f"{argument} is {given!r}. Give a pair, one entry for each axis.")
    first, second = given
    return first, second


def run_contour(task: Task, interest: Any, grid: Any, levels: Any, call: Call) -> ContourResult:
    quantities = [task.read_interest(one) for one in _pair(interest, "interest")]
    if isinstance(quantities[0][0], Coordinate) and quantities[0][0] == quantities[1][0]:
        raise ScoreQuantError(f"interest has {quantities[0][0].name} twice. Give two quantities.")
    grids = (grid, grid) if grid is None or isinstance(grid, int | np.integer) else grid
    wanted = [read_grid(one, 25) for one in _pair(grids, "grid")]
    count = math.prod(one if isinstance(one, int) else one.size for one in wanted)
    if not 1 <= count <= MAX_GRID_POINTS:
        raise ScoreQuantError(f"grid has {count:,} points; give 1 to {MAX_GRID_POINTS:,}.")
    levels = tuple(read_level(level, "an entry of levels") for level in np.ravel(levels).tolist())
    drops = [-math.log1p(-level) for level in levels]
    with np.errstate(all="ignore"):
        maxima = Maxima(task.problem, task.search, call.stage(0.0, 0.1).update)
        studies = [Study(task, maxima, *one, max(drops, default=3.0)) for one in quantities]
        for _ in range(3):
            for study in studies:
                study.settle()
            best = maxima.best
            x, y = (
                study.default_grid(one, widen=0.2) if isinstance(one, int) else one
                for study, one in zip(studies, wanted, strict=True)
            )
            samples = _surface(studies[0], studies[1], x, y, call.stage(0.2, 1.0))
            top = max((s for row in samples for s in row), key=lambda s: (s.is_ok, s.height))
            if top.is_ok and top.height > best.value + margin(task.problem, best):
                maxima.consider(ascend(task.problem, top.solution.x[task.problem.free], top.height))
            if maxima.best is best:
                break
        best = maxima.best
        task.reported.extend(sample.solution for row in samples for sample in row if sample.is_ok)
        first, second = (
            float(s.scale.report(s.interest.limit(task.problem, best))) for s in studies
        )
        return ContourResult(
            interest=(studies[0].scale.name, studies[1].scale.name),
            estimate=(first, second),
            loglik=best.value,
            x=x,
            y=y,
            profile=np.array([[height_of(sample) for sample in row] for row in samples]),
            status=np.array([[sample.status for sample in row] for row in samples]),
            levels=levels,
            thresholds=tuple(best.value - drop for drop in drops),
            fit=describe_fit(task, maxima),
        )


def _surface(across: Study, along: Study, x: Floats, y: Floats, call: Call) -> list[list[Sample]]:
    """Each row is a profile in ``y`` that starts from the crest, where only ``x`` is held."""
    search, heights = across.task.search, along.working(y)
    across.sweep(across.working(x), lambda _: None)
    rows = []
    for i, value in enumerate(across.working(x).tolist()):
        crest = across.curve.at(value)
        if crest.status == "infeasible":
            rows.append([crest] * y.size)
            continue
        curve = Curve(crest.problem, along.interest, search)
        origin = curve.seed(crest.solution, crest.solution.tame).value if crest.is_ok else 0.0
        for j, sample in enumerate(list(curve.sweep(heights, origin))):
            if (i + j) % 4 == 0 or search.n_point > 2:  # a better branch then spreads along the row
                curve.restart(sample, search.n_point, across.maxima.landmarks())
        rows.append([curve.at(height) for height in heights.tolist()])
        call.update((i + 1) / x.size)
    return rows
