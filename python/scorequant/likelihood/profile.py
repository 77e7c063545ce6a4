"""The public calls for one likelihood: its maximum, and the profile of one quantity."""

from __future__ import annotations

from statistics import NormalDist
from typing import Any

import numpy as np

from .._base.threads import Call
from .describe import describe_fit
from .maxima import Maxima
from .results import LikelihoodFit, ProfileResult
from .study import Study
from .task import Task, read_grid, read_level, read_task
from .types import UserFunction


def profile_likelihood(
    loglik: UserFunction,
    start: Any,
    *,
    interest: Any = 0,
    grid: Any = None,
    gradient: UserFunction | None = None,
    hessian: UserFunction | None = None,
    bounds: Any = None,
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
    start
        A vector with a finite likelihood, or a dict from names to values.
    interest
        An index, a name, or a function of the parameter vector.
    grid
        The values to profile at, in any order; or how many to spread over the interval and a
        little beyond (41 by default, 0 for the interval alone).
    gradient, hessian
        Derivatives of ``loglik``, which are checked against it. Differences replace missing ones.
    bounds
        One ``(low, high)`` for each parameter, with None for no bound; or a dict of them by name.
    constraints
        One or a list of: a function of the full vector that must be at least zero, a dict as for
        ``scipy.optimize.minimize``, a ``LinearConstraint`` or a ``NonlinearConstraint``.
    level
        The confidence level, calibrated by the chi-squared distribution with one degree of freedom.
    n_starts
        Starts for the joint fit and for every point. By default the joint fit has 13, each
        interval end 5 and each grid value 2 or more. 1 turns the search for other maxima off.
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
    with Call("profile", n_threads, progress) as call:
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
        return run_profile(task, interest, grid, level, call)


def fit_likelihood(
    loglik: UserFunction,
    start: Any,
    *,
    gradient: UserFunction | None = None,
    hessian: UserFunction | None = None,
    bounds: Any = None,
    constraints: Any = None,
    n_starts: int | None = None,
    names: Any = None,
    seed: int = 0,
    n_threads: int | None = 1,
    progress: bool | None = None,
) -> LikelihoodFit:
    """Find the joint maximum of a log likelihood, its standard errors and any other maxima.

    The arguments are those of `profile_likelihood`.
    """
    with Call("fit", n_threads, progress) as call:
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
        return run_fit(task, call)


def run_fit(task: Task, call: Call) -> LikelihoodFit:
    with np.errstate(all="ignore"):
        maxima = Maxima(task.problem, task.search, call.update)
        maxima.climb_tails(2.0)
        return describe_fit(task, maxima)


def run_profile(task: Task, interest: Any, grid: Any, level: float, call: Call) -> ProfileResult:
    quantity, scale = task.read_interest(interest)
    wanted, level = read_grid(grid, 41), read_level(level)
    drop = NormalDist().inv_cdf((1 - level) / 2) ** 2 / 2
    with np.errstate(all="ignore"):
        maxima = Maxima(task.problem, task.search, call.stage(0.0, 0.2).update)
        study = Study(task, maxima, quantity, scale, drop)
        if isinstance(wanted, int):
            study.settle()
        for _ in range(3):  # a grid that was chosen around a maximum follows a better one
            best = maxima.best
            values = study.default_grid(wanted) if isinstance(wanted, int) else wanted
            study.sweep(study.working(values), call.stage(0.3, 0.9).update)
            study.settle()
            if maxima.best is best:
                break
        return study.result(values, level)
