"""Turn the profiler's working state into results."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from .._base.display import show
from .arguments import LikelihoodModel
from .ends import End, piece_holding
from .interest import Scale
from .local.problem import Active, Problem, Solution
from .maximise import Maxima
from .options import OPTIONS
from .profiler import Profiler
from .results import LikelihoodFit, Maximum, Piece, ProfilePoint, ProfileResult, listed
from .trace import TracePoint
from .types import Floats


def _limits(model: LikelihoodModel, solution: Solution) -> dict[str, float]:
    return {
        model.names[i]: float(model.structure.scales.get(i, Scale("")).report(limit))
        for i, limit in sorted(solution.diverging.items())
    }


def _active(problem: Problem, solution: Solution) -> tuple[Active, ...]:
    """The declared bounds and constraints, and the walls, that hold a solution."""
    names, active = problem.likelihood.names, []
    for k in solution.push.nonzero()[0]:
        push = float(solution.push[k])
        limit = f"<= {problem.high[k]:g}" if push > 0 else f">= {problem.low[k]:g}"
        active.append(Active(f"{names[problem.free[k]]} {limit}", -abs(push)))
    labels = [label for c in problem.surface.space.constraints for label in c.labels]
    rows = zip(labels, solution.multipliers, problem.is_equality, strict=False)
    active += [Active(label, -float(m)) for label, m, is_equality in rows if m or is_equality]
    return (*active, *solution.walls)


def height_of(point: TracePoint) -> float:
    """The profile at a point. What a failed search reached is never given out as a value."""
    return point.height if point.status in ("ok", "infeasible") else math.nan


def _describe_point(model: LikelihoodModel, point: TracePoint, value: float) -> ProfilePoint:
    solution, heights = point.solution, point.heights
    if not point.is_ok:
        solution = Solution(np.full(solution.x.size, np.nan), math.nan)
    n_agree = sum(abs(height - solution.value) < OPTIONS.agreement for height in heights)
    return ProfilePoint(
        value=value,
        loglik=height_of(point),
        parameters=model.report(solution.x),
        status=point.status,
        attained=point.is_ok and not solution.diverging,
        diverging=_limits(model, solution),
        n_starts=len(heights),
        n_agree=max(n_agree, int(point.is_ok)),
        spread=max(heights) - min(heights) if heights else math.nan,
        score=solution.score,
        active=_active(point.problem, solution) if point.is_ok else (),
        flat=tuple(model.names[i] for i in solution.flat),
        n_nonfinite=point.n_nonfinite,
    )


def describe_fit(model: LikelihoodModel, maxima: Maxima, names_ridge: bool = True) -> LikelihoodFit:
    problem, best = model.problem, maxima.best
    model.reported.append(best)
    root, is_identified = model.error_root(problem, best)
    for i, scale in model.structure.scales.items():
        root[i] *= scale.slope(best.x[i])
    covariance = np.where(np.outer(is_identified, is_identified), root @ root.T, np.nan)
    diverging, flat = _limits(model, best), tuple(model.names[i] for i in best.flat)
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
    if maxima.first.converged and best.value > maxima.first.value + OPTIONS.distinct:
        problems.append(
            f"The start led to a local maximum, {show(best.value - maxima.first.value)} lower in "
            "log likelihood. The higher one is reported; compare them in `maxima`."
        )
    elif len(maxima.found) > 1 and best.value - maxima.found[1].value < 2:
        problems.append(
            f"Another maximum is only {show(abs(best.value - maxima.found[1].value))} lower in log "
            "likelihood. Compare them in `maxima`."
        )
    if maxima.runaway is not None and maxima.runaway.value > best.value + OPTIONS.agreement:
        problems.append(
            f"The likelihood rises to {show(maxima.runaway.value)} near "
            f"{show(model.report(maxima.runaway.x))} without reaching a maximum, so it may be "
            "unbounded. The best true maximum is reported; add bounds to exclude that region."
        )
    if not best.smooth and not best.walls:
        problems.append(
            "The likelihood is not smooth at its maximum, which a direct search found. "
            "There are no standard errors; use profile intervals."
        )
    fixed = [name for i, name in enumerate(model.names) if i not in problem.free]
    return LikelihoodFit(
        names=model.names,
        parameters=model.report(best.x),
        loglik=best.value,
        standard_errors=np.sqrt(covariance.diagonal()),
        covariance=covariance,
        attained=not diverging,
        diverging=diverging,
        flat=flat,
        active=_active(problem, best),
        maxima=tuple(Maximum(model.report(found.x), found.value) for found in maxima.found),
        start_loglik=maxima.first.value,
        n_starts=len(maxima.ends),
        n_agree=sum(abs(end.value - best.value) < OPTIONS.agreement for end in maxima.ends),
        n_nonfinite=problem.likelihood.n_nonfinite,
        calls=dict(problem.likelihood.calls),
        problems=tuple(problems),
        facts=(("fixed", listed(fixed)),) if fixed else (),
        n_held=len(fixed) + int(problem.is_equality.sum()),
    )


def _piece(scale: Scale, ends: tuple[End, End]) -> Piece:
    low, high = (float(scale.report(end.value)) for end in ends)
    first, last = (
        "bound" if end.kind == "open" and math.isfinite(value) else end.kind
        for end, value in zip(ends, (low, high), strict=True)
    )
    return Piece(low, high, (first, last))


def _end_problems(profiler: Profiler) -> tuple[str, ...]:
    """Ends that something other than the data has set."""
    interest, problem, problems = profiler.interest, profiler.model.problem, []
    constraints = problem.surface.space.constraints
    equalities = {c.labels[k] for c in constraints for k in np.flatnonzero(c.is_equality)}
    for end in (end for piece in profiler.pieces for end in piece if end.beyond is not None):
        at = f"The confidence set ends at {show(float(interest.scale.report(end.value)))}"
        limits = [a.label for a in _active(end.point.problem, end.point.solution) if a.slope]
        if end.kind == "crossing" and (limits := [one for one in limits if one not in equalities]):
            problems.append(
                f"{at} with a nuisance held by {listed(limits)}. If that limit is not part of the "
                "model, widen it: the end will move."
            )
        is_undefined = end.beyond is not None and end.beyond.status == "undefined"
        if is_undefined and end.value not in (interest.low, interest.high):
            problems.append(
                f"{at} only because loglik is NaN beyond it. If the model ends there, say so with "
                "bounds; if not, make loglik finite there."
            )
    return tuple(problems)


def describe_profile(profiler: Profiler, grid: Floats, level: float) -> ProfileResult:
    model, interest, best = profiler.model, profiler.interest, profiler.maxima.best
    values = profiler.working(grid).tolist()
    flat_range, ridge = profiler.flat_range()
    solved = [profiler.trace.at(value) for value in values]
    points = tuple(map(partial(_describe_point, model), solved, grid.tolist()))
    solved += [end.point for piece in profiler.pieces for end in piece]
    model.reported.extend(point.solution for point in solved if point.is_ok)
    nuisances = [i for i in range(best.x.size) if i != interest.index]
    path = np.array([point.parameters for point in points]).reshape(grid.size, best.x.size)
    main = _piece(interest.scale, piece_holding(profiler.pieces, interest.of(best.x)))
    slice_ = np.array([profiler.slice(value) for value in values])
    fit = describe_fit(model, profiler.maxima, names_ridge=flat_range is None)
    return ProfileResult(
        interest=interest.scale.name,
        estimate=float(interest.scale.report(interest.limit(model.problem, best))),
        loglik=best.value,
        attained=not best.diverging,
        interval=(main.low, main.high),
        interval_kinds=main.kinds,
        pieces=tuple(_piece(interest.scale, ends) for ends in profiler.pieces),
        level=level,
        threshold=profiler.threshold,
        flat_range=flat_range,
        ridge=tuple(model.names[i] for i in ridge),
        grid=grid,
        profile=np.array([point.loglik for point in points]),
        slice=slice_,
        nuisance=path[:, nuisances],
        nuisance_names=tuple(model.names[i] for i in nuisances),
        points=points,
        fit=replace(fit, problems=fit.problems + _end_problems(profiler)),
    )
