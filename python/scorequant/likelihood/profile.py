"""The public calls for one likelihood: maximise, find the ends, trace, describe."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from .._base.arguments import read_names
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from .arguments import LikelihoodModel, read_grid, read_level, read_model
from .describe import describe_fit, describe_profile
from .interest import Interest
from .maximise import Maxima
from .profiler import Profiler
from .results import LikelihoodFit, ProfileIntervals, ProfileResult
from .types import Floats, UserFunction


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
        model = read_model(
            loglik,
            start,
            call.n_threads,
            names=names,
            gradient=gradient,
            hessian=hessian,
            bounds=bounds,
            fixed=fixed,
            constraints=constraints,
            n_starts=n_starts,
            seed=seed,
        )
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
    best = None
    while best is not maxima.best:
        best = maxima.best
        for done, profiler in enumerate(profilers):
            profiler.find_ends()
            update((done + 2) / shares)
        best = best if len(profilers) > 1 else maxima.best
    return profilers


def _drop(level: float) -> float:
    return NormalDist().inv_cdf((1 - read_level(level)) / 2) ** 2 / 2
