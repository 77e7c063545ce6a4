"""Turn the search's working state into results."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .._base.display import show
from .curve import Sample, covariance_of
from .diagnosis import active_limits
from .maxima import Maxima
from .problem import Solution
from .results import LikelihoodFit, Maximum, ProfilePoint, listed
from .starts import AGREEMENT
from .task import Scale, Task


def _limits(task: Task, solution: Solution) -> dict[str, float]:
    return {
        task.names[i]: float(task.scales.get(i, Scale("")).report(limit))
        for i, limit in solution.diverging.items()
    }


def height_of(sample: Sample) -> float:
    """The profile at a sample. What a failed search reached is never given out as a value."""
    return sample.height if sample.status in ("ok", "infeasible") else math.nan


def describe_point(task: Task, sample: Sample, value: float) -> ProfilePoint:
    solution, heights = sample.solution, sample.heights
    if not sample.is_ok:
        solution = Solution(np.full(solution.x.size, np.nan), math.nan)
    n_agree = sum(abs(height - solution.value) < AGREEMENT for height in heights)
    return ProfilePoint(
        value=value,
        loglik=height_of(sample),
        parameters=task.report(solution.x),
        status=sample.status,
        attained=sample.is_ok and not solution.diverging,
        diverging=_limits(task, solution),
        n_starts=len(heights),
        n_agree=max(n_agree, int(sample.is_ok)),
        spread=max(heights) - min(heights) if heights else math.nan,
        score=solution.score,
        active=active_limits(sample.problem, solution) if sample.is_ok else (),
        flat=tuple(task.names[i] for i in solution.flat),
        n_nonfinite=sample.n_nonfinite,
    )


def describe_fit(task: Task, maxima: Maxima, names_ridge: bool = True) -> LikelihoodFit:
    problem, best = task.problem, maxima.best
    task.reported.append(best)
    covariance = np.full((best.x.size, best.x.size), np.nan)
    if best.information is not None and not best.diverging:
        inverse = covariance_of(problem, replace(best, curvature=best.information))
        inverse[best.push != 0] = inverse[:, best.push != 0] = np.nan
        covariance[np.ix_(problem.free, problem.free)] = inverse
    for i, scale in task.scales.items():
        covariance[i] *= scale.slope(best.x[i])
        covariance[:, i] *= scale.slope(best.x[i])
    diverging, flat = _limits(task, best), tuple(task.names[i] for i in best.flat)
    problems = []
    if diverging:
        limits = listed([f"{name} -> {show(limit)}" for name, limit in diverging.items()])
        problems.append(
            f"The supremum is not attained: the likelihood keeps rising as {limits}. "
            "Report profile intervals in place of those estimates."
        )
    if flat and names_ridge:
        problems.append(
            f"The likelihood is flat along a ridge in {listed(flat)}, so their estimates are "
            "arbitrary. Fix or constrain some of them to identify the rest."
        )
    if maxima.first.converged and best.value > maxima.first.value + 100 * AGREEMENT:
        problems.append(
            f"The start led to a local maximum, {show(best.value - maxima.first.value)} lower in "
            "log likelihood. The higher one is reported; compare them in `maxima`."
        )
    elif len(maxima.found) > 1 and best.value - maxima.found[1].value < 2:
        problems.append(
            f"Another maximum is only {show(abs(best.value - maxima.found[1].value))} lower in log "
            "likelihood. Compare them in `maxima`."
        )
    if maxima.runaway is not None and maxima.runaway.value > best.value + AGREEMENT:
        problems.append(
            f"The likelihood rises to {show(maxima.runaway.value)} near "
            f"{show(task.report(maxima.runaway.x))} without reaching a maximum, so it may be "
            "unbounded. The best true maximum is reported; add bounds to exclude that region."
        )
    if not best.smooth and not best.walls:
        problems.append(
            "The likelihood is not smooth at its maximum, which a direct search found. "
            "There are no standard errors; use profile intervals."
        )
    return LikelihoodFit(
        names=task.names,
        parameters=task.report(best.x),
        loglik=best.value,
        standard_errors=np.sqrt(covariance.diagonal()),
        covariance=covariance,
        attained=not diverging,
        diverging=diverging,
        flat=flat,
        active=active_limits(problem, best),
        maxima=tuple(Maximum(task.report(found.x), found.value) for found in maxima.found),
        start_loglik=maxima.first.value,
        n_starts=len(maxima.heights),
        n_agree=sum(abs(height - best.value) < AGREEMENT for height in maxima.heights),
        n_nonfinite=problem.likelihood.n_nonfinite,
        calls=dict(problem.likelihood.calls),
        problems=tuple(problems),
    )
