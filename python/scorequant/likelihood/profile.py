"""The public calls for one likelihood: maximise, find the ends, trace, describe."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from .._base.arguments import read_names
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..limits import MAX_GRID_POINTS
from .arguments import LikelihoodModel, read_grid, read_level, read_model
from .describe import describe_fit, describe_profile, height_of
from .interest import Interest
from .local.ascent import ascend
from .maximise import Maxima
from .options import OPTIONS
from .profiler import Profiler
from .results import ContourResult, LikelihoodFit, ProfileIntervals, ProfileResult
from .trace import Trace, TracePoint
from .types import Floats, UserFunction

LEVELS = (0.68, 0.95)


def profile_likelihood(
    loglik: Any,
    start: Any = None,
    *,
    interest: Any = 0,
    grid: Any = None,
    gradient: UserFunction | None = None,
    hessian: UserFunction | None = None,
    bounds: Any = None,
    fixed: Any = None,
    constraints: Any = None,
    level: float = 0.95,
    n_starts: int | None = None,
    names: Any = None,
    seed: int = 0,
    n_threads: int | None = 1,
    progress: bool | None = None,
) -> ProfileResult:
    """Profile a log likelihood, and find the likelihood-ratio interval.

    At each value of the quantity of interest all nuisances are maximised jointly. The interval's
    ends are found by root finding, so they do not depend on the grid. Whenever a point beats the
    joint maximum, the search climbs from there and starts over with the better maximum.

    Parameters
    ----------
    loglik
        The log likelihood (not its negative) as a function of one vector. The search steps back
        from NaN, infinities and ``OverflowError``, and never calls it outside ``bounds``.
        A statsmodels model, or its results, brings its own start and names.
    start
        A vector with a finite likelihood, or a dict from names to values.
    interest
        An index, a name, or a function of the parameter vector, which it can index by name.
        ``{label: interest}`` labels it.
    grid
        The values to profile at, in any order; or how many to spread over the interval and a
        little beyond (41 by default, 0 for the interval alone).
    gradient, hessian
        Derivatives of ``loglik``, which are checked against it. Differences replace missing ones.
    bounds
        One ``(low, high)`` for each parameter, with None for no bound; or a dict of them by name.
    fixed
        Parameters to hold, as a dict from names or indices to values.
    constraints
        One or a list of: a function of the full vector that must be at least zero, a dict as for
        ``scipy.optimize.minimize``, a ``LinearConstraint`` or a ``NonlinearConstraint``.
    level
        The confidence level, calibrated by the chi-squared distribution with one degree of freedom.
    n_starts
        Starts for the joint fit and for every point. By default the search for other maxima is
        brief while all starts agree, and grows when they do not. 1 turns it off.
    names
        The parameters' names; ``x0``, ``x1`` and so on by default.
    seed
        Seeds the random starts.
    n_threads
        Threads for the starts, None for all cores. More than one needs a ``loglik`` that is
        thread-safe, and pays only if it releases the GIL. The result is the same.
    progress
        Whether to show a bar; by default after two seconds, on a terminal or in a notebook.

    Raises
    ------
    LikelihoodError
        With the parameter values, if a function raises, the start has no finite likelihood, or
        no maximum exists.

    Examples
    --------
    >>> import scorequant as sq
    >>> result = sq.profile_likelihood(lambda p: -(p[0] ** 2 + (p[1] - p[0]) ** 2) / 2, [1, 1])
    >>> [round(end, 4) for end in result.interval]
    [-1.96, 1.96]
    """
    with Call("profile", n_threads, progress) as call, np.errstate(all="ignore"):
        space: dict[str, Any] = {"bounds": bounds, "fixed": fixed, "constraints": constraints}
        given = {"names": names, "gradient": gradient, "hessian": hessian, **space}
        model = read_model(loglik, start, call.n_threads, n_starts=n_starts, seed=seed, **given)
        return describe_profile(*run_profile(model, interest, grid, level, call), float(level))


def fit_likelihood(
    loglik: Any,
    start: Any = None,
    *,
    n_threads: int | None = 1,
    progress: bool | None = None,
    **options: Any,
) -> LikelihoodFit:
    """Find the joint maximum of a log likelihood, its standard errors and any other maxima.

    It takes the arguments of `profile_likelihood`, without ``interest``, ``grid`` and ``level``.
    """
    with Call("fit", n_threads, progress) as call, np.errstate(all="ignore"):
        return run_fit(read_model(loglik, start, call.n_threads, **options), call)


def profile_intervals(
    loglik: Any,
    start: Any = None,
    *,
    interest: Any = None,
    level: float = 0.95,
    n_threads: int | None = 1,
    progress: bool | None = None,
    **options: Any,
) -> ProfileIntervals:
    """Find the likelihood-ratio intervals of several quantities about one maximum.

    ``interest`` is a list of quantities, or a dict that labels them; by default all free
    parameters. The other arguments are those of `profile_likelihood`, without ``grid``.
    """
    with Call("intervals", n_threads, progress) as call, np.errstate(all="ignore"):
        model = read_model(loglik, start, call.n_threads, **options)
        return run_intervals(model, interest, level, call)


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


def run_fit(model: LikelihoodModel, call: Call) -> LikelihoodFit:
    return describe_fit(model, Maxima(model.problem, model.search, call.update))


def run_profile(
    model: LikelihoodModel,
    interest: Any,
    grid: Any,
    level: float,
    call: Call,
    choose: Callable[[Profiler, int], Floats] = Profiler.default_grid,
) -> tuple[Profiler, Floats]:
    """The ends come first, so that a grid can change them only by proving them wrong."""
    if len(interests := model.read_interests(interest)) != 1:
        raise ScoreQuantError(
            f"interest is {interest!r}. Give one index, name or function; "
            "profile_contour takes two, and profile_intervals any number."
        )
    wanted = read_grid(grid, 41)
    (profiler,) = find_ends(model, interests, _drop(level), call.stage(0.0, 0.3).update)
    for _ in range(3):  # a grid that was chosen around a maximum follows a better one
        best = profiler.maxima.best
        values = choose(profiler, wanted) if isinstance(wanted, int) else wanted
        profiler.trace_grid(values, call.stage(0.3, 1.0).update)
        profiler.find_ends()
        if profiler.maxima.best is best:
            break
    return profiler, values


def run_intervals(
    model: LikelihoodModel, interest: Any, level: float, call: Call
) -> ProfileIntervals:
    interests = model.read_interests(model.problem.free if interest is None else interest)
    if not interests:
        raise ScoreQuantError("interest is empty, or all parameters are fixed. Give at least one.")
    profilers = find_ends(model, interests, _drop(level), call.update)
    profiles = [describe_profile(one, np.empty(0), float(level)) for one in profilers]
    names = read_names([profile.interest for profile in profiles], "interest")
    fit = describe_fit(model, profilers[0].maxima)
    return ProfileIntervals(dict(zip(names, profiles, strict=True)), float(level), fit)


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


def find_ends(
    model: LikelihoodModel,
    interests: list[Interest],
    drop: float,
    update: Callable[[float], object],
) -> list[Profiler]:
    """The confidence set of each quantity, all about the best maximum that any of them meets."""
    shares = len(interests) + 1
    maxima = Maxima(model.problem, model.search, lambda done: update(done / shares))
    profilers = [Profiler(model, maxima, interest, drop) for interest in interests]
    for _ in range(OPTIONS.max_passes):
        best = maxima.best
        for done, profiler in enumerate(profilers):
            profiler.find_ends()
            update((done + 2) / shares)
        if maxima.best is best:
            break
    return profilers


def _drop(level: float) -> float:
    return NormalDist().inv_cdf((1 - read_level(level)) / 2) ** 2 / 2
