"""Finish a maximisation and find out what kind of maximum it is.

A maximum is regular when the likelihood falls quadratically in every allowed direction. If it does
not, a pull towards the start is applied and then released in stages. That frees parameters stuck
on a plateau, and it tells the two other kinds apart: on the way to an unattained supremum some
parameters move as far at each stage as at the one before, while on a flat ridge they settle.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from .local.ascent import ascend
from .local.differences import measure_curvature, slope
from .local.nonsmooth import along_walls, direct_search
from .local.problem import Problem, Solution
from .local.steps import split_directions, whitening
from .options import OPTIONS
from .types import Floats, Mask


def diagnose(
    problem: Problem, solution: Solution, thorough: bool = False, floor: float = -math.inf
) -> Solution:
    """Carry on an ascent that stalled, and examine one that was not plain sailing."""
    if solution.examined:
        return solution
    if (sweep := problem.surface.sweep) and sweep.is_far(solution.x):
        solution = sweep.tail(problem, solution, floor) if problem.sweep else solution
        if sweep.is_far(solution.x):
            return solution
    if not solution.converged and solution.blocked is not None:
        solution = along_walls(problem, solution)
    needs_look = thorough or not solution.converged or solution.n_steps > OPTIONS.plain_steps
    needs_look = needs_look or (problem.has_limits and bool(_on_bounds(problem, solution)[1].any()))
    if needs_look and solution.smooth and problem.free.size and solution.value < OPTIONS.unbounded:
        solution = examine(problem, solution)
    if not solution.converged:
        solution = direct_search(problem, solution)
    if solution.converged and solution.push.any():
        _mark_open_bounds(problem, solution)
    return solution


def _on_bounds(problem: Problem, solution: Solution) -> tuple[Mask, Mask]:
    """Parameters that a bound holds; and those on one with no slope, which may be a saddle."""
    z, unit = solution.x[problem.free], problem.unit
    is_on_bound = np.minimum(z - problem.low, problem.high - z) < OPTIONS.on_bound * unit
    is_held = is_on_bound & (np.abs(solution.push) * unit >= OPTIONS.on_bound)
    return is_held, is_on_bound & ~is_held


@dataclass
class _Shape:
    """What probes along the principal directions of ``information`` found."""

    information: Floats
    weak: list[Floats]
    mismatch: float = 0.0
    higher: tuple[Floats, float] | None = None


def examine(problem: Problem, solution: Solution, is_reported: bool = False) -> Solution:
    """Check a maximum with probes and a fresh Hessian, and go on if it is none.

    A dear Hessian is measured only once, and only if it ``is_reported`` or the probes call for it.
    """
    is_cheap = problem.has_cheap_hessian
    if not (is_cheap or is_reported) and solution.converged and solution.curvature is not None:
        shape = _probe(problem, solution, solution.curvature)
        if not (shape.weak or shape.higher):
            return replace(solution, examined=True)
    n_steps, central = solution.n_steps, is_reported and is_cheap
    for _ in range(6):
        z, value = solution.x[problem.free], solution.value
        try:
            solution, shape = _measure(problem, solution, central)
        except np.linalg.LinAlgError:  # scales beyond the range of floating point
            return replace(solution, converged=False)
        solution = ascend(problem, *(shape.higher or (z, value)), solution, OPTIONS.tight, effort=2)
        moved = 10 * problem.margin(solution) if is_cheap else OPTIONS.agreement
        has_moved = solution.value > value + moved
        if not solution.converged or not (has_moved or (is_cheap and shape.weak and not central)):
            break
        central = central or not has_moved
    weak = shape.weak
    if weak:
        solution, is_quadratic = _pull_and_release(problem, solution)
        if solution.converged:
            solution.flat = _flat_parameters(problem, solution, weak)
            # In a bent valley the probes mislead, although the maximum is an ordinary one.
            is_unmoved = abs(solution.value - value) < problem.margin(solution)
            weak = [] if is_quadratic and is_unmoved and not solution.flat else weak
    if solution.converged and solution.value < value + OPTIONS.agreement:
        solution.information, solution.weak = shape.information, weak
    solution.examined, solution.n_steps = solution.converged, n_steps
    solution.delicate = bool(shape.weak) or shape.mismatch > OPTIONS.delicate
    return solution


def _measure(problem: Problem, solution: Solution, central: bool) -> tuple[Solution, _Shape]:
    z = gradient = solution.x[problem.free]
    if problem.likelihood.has_gradient:
        gradient = slope(problem, z, solution.value, problem.curvature_of(solution), False)
    information, curvature = measure_curvature(problem, solution, gradient, central)
    solution = replace(solution, curvature=curvature)
    return solution, _probe(problem, solution, information)


def _probe(problem: Problem, solution: Solution, information: Floats) -> _Shape:
    z, value = solution.x[problem.free], solution.value
    noise = problem.noise(z, value)
    units = np.diag(problem.unit)
    push = solution.push * _on_bounds(problem, solution)[0]
    basis = units @ split_directions(problem.normals(z, solution.multipliers, push), units)[1]
    curvatures, vectors = np.linalg.eigh(basis.T @ information @ basis)
    size = max(OPTIONS.probe, OPTIONS.noise_factor * math.sqrt(noise))
    shape, best = _Shape(information, []), value + problem.margin(solution)
    if problem.likelihood.has_hessian:  # exact curvature needs a check only where it is slight
        count = max(2, int((curvatures < 1e-2).sum()))
        curvatures, vectors = curvatures[:count], vectors[:, :count]
    for curvature, direction in zip(curvatures, (basis @ vectors).T, strict=True):
        longest = 1 / (np.abs(direction) / problem.reach(z)).max()
        length = min(size / math.sqrt(abs(curvature) + 1e-300), longest)
        is_weak = length == longest and curvature * length**2 < 1e4 * noise
        # What is left of the parameters' own curvatures can also be lost in the noise.
        is_weak |= curvature < 100 * noise * (direction**2 @ information.diagonal())
        for step in (length * direction, -length * direction):
            trial, reached = problem.enter(z + step, solution.curvature)
            if reached > best:
                shape.higher, best = (trial, reached), reached
            expected = 0.5 * (trial - z) @ information @ (trial - z)
            is_cut_short = not abs(expected) > 0.05 * abs(curvature) * length**2  # by a bound
            if math.isfinite(reached) and not is_cut_short:
                fall = value - reached - solution.multipliers @ problem.slack(trial)
                is_weak = is_weak or expected <= 0 or not 0.5 < fall / expected < 2
                shape.mismatch = max(shape.mismatch, float(abs(fall / expected - 1)))
        if is_weak:
            shape.weak.append(direction)
    return shape


def _pull_and_release(problem: Problem, solution: Solution) -> tuple[Solution, bool]:
    """The better solution with what diverges, and whether it responded as a quadratic would."""

    def span_of(stage: Solution) -> Floats:
        away = np.abs(stage.x[problem.free] - problem.anchor)
        return np.maximum(away, OPTIONS.reach * problem.unit)

    def relax(stage: Solution, strength: float) -> Solution:
        pulled, z = problem.pulled(strength / span**2), stage.x[problem.free]
        curvature = None
        if stage.curvature is not None and not problem.has_cheap_hessian:
            curvature = stage.curvature + np.diag(strength / span**2)
        guide, tolerance = replace(stage, curvature=curvature), max(strength * 1e-6, OPTIONS.tight)
        return ascend(pulled, z, pulled.value(z), guide, tolerance, effort=2)

    light = solution
    for _ in range(8):  # far-flung parameters come back in several stages
        span = span_of(light)
        light = relax(light, OPTIONS.pull)
        if (span < 2 * span_of(light)).all():
            break
    lighter = relax(light, OPTIONS.pull**2)
    released = relax(lighter, 0.0)
    near, nearer = light.x[problem.free], lighter.x[problem.free]
    equal = problem.margin(solution)
    if released.value < solution.value - 100 * equal:  # the pull has led into another basin
        return solution, False
    is_as_good = released.converged and released.value > solution.value - equal
    best = released if is_as_good or released.value > solution.value + equal else solution
    best = replace(best, approach=(light.x, lighter.x), curvature=light.curvature)
    gap, smaller_gap = (released.value - problem.value(z) for z in (near, nearer))
    # A pull 100 times weaker leaves a gap 10,000 times smaller below an attained maximum.
    if smaller_gap > max(5e-3 * gap, equal / 10):
        for k, i in enumerate(problem.free.tolist()):
            sign = runs_away(near[k], nearer[k], released.x[i], span[k])
            if sign and math.isinf(limit := problem.high[k] if sign > 0 else problem.low[k]):
                best.diverging[i] = float(limit)
    return best, gap > equal and smaller_gap < 1e-3 * gap


def runs_away(near: float, nearer: float, last: float, span: float) -> int:
    """The sign of a quantity's drift over three stages of an approach, or 0 if it settles."""
    first, second = nearer - near, last - nearer
    keeps_going = abs(second) > OPTIONS.drift * abs(first) > OPTIONS.loading * span
    return int(math.copysign(1, first)) if keeps_going and first * second > 0 else 0


def keep_diverging(problem: Problem, z: Floats, like: Solution) -> Solution | None:
    """Climb with the parameters that diverge in a neighbour left far out, if none wants back."""
    offset = (like.x - like.interior) * np.isin(np.arange(like.x.size), list(like.diverging))
    singles = [move for move in np.diag(offset[problem.free]) if move.any()]
    if not singles or len(like.weak) not in (1, len(singles)):
        return None  # several limits are mixed, and cannot be tried one by one
    far, height = problem.enter(z + offset[problem.free])
    if math.isinf(height) or not (found := ascend(problem, far, height, like, effort=1)).converged:
        return None
    if found.n_steps > 2 * OPTIONS.plain_steps:
        return None
    floor, far = found.value - problem.margin(found), found.x[problem.free]
    for move in singles if len(like.weak) > 1 else [offset[problem.free]]:
        near, nearer = (problem.enter(far - share * move)[1] for share in (1.0, 0.5))
        if not (floor - OPTIONS.leap < near < floor and near < nearer < found.value):
            return None
    found.approach = tuple(found.x + (stage - like.x) * (offset != 0) for stage in like.approach)
    return replace(found, examined=True, delicate=True, weak=like.weak, diverging=like.diverging)


def _flat_parameters(problem: Problem, solution: Solution, weak: list[Floats]) -> tuple[int, ...]:
    """Parameters that stay displaced, at no loss, after a move along the weak directions."""
    if solution.diverging:
        return ()
    z = solution.x[problem.free]
    direction = np.sqrt(np.arange(1.0, len(weak) + 1)) @ np.array(weak)
    size = np.maximum(problem.unit, 0.2 * np.maximum(np.abs(z - problem.anchor), np.abs(z)))
    direction /= np.linalg.norm(direction / size)
    for step in (direction, -direction):
        start, value = problem.enter(z + step)
        # It may stay at a solver's error, or come part of the way back to the end of a short ridge.
        for tolerance, loss, share in ((OPTIONS.rough, OPTIONS.flat, 0.5), (OPTIONS.tight, 0, 0.1)):
            if math.isinf(value):
                break
            other = ascend(problem, start, value, solution, tolerance, effort=0.5, fresh=True)
            start, value = other.x[problem.free], other.value
            moved = np.abs(start - z) / size
            is_free = value > solution.value - loss - problem.margin(solution)
            if is_free and np.linalg.norm(moved) > share:
                return tuple(problem.free[moved > OPTIONS.loading * moved.max()].tolist())
    return ()


def _mark_open_bounds(problem: Problem, solution: Solution) -> None:
    """A bound that holds the solution but has no finite likelihood is approached, not reached."""
    z = solution.x[problem.free]
    for k in np.flatnonzero(solution.push):
        edge = z.copy()
        edge[k] = problem.high[k] if solution.push[k] > 0 else problem.low[k]
        if edge[k] != z[k] and not math.isfinite(problem.value(edge)):
            solution.diverging[int(problem.free[k])] = float(edge[k])


def covariance_root(problem: Problem, solution: Solution) -> Floats:
    """Columns whose products sum to the inverse curvature, within the limits that hold it."""
    basis = np.diag(problem.unit)
    if solution.curvature is None:
        return basis
    normals = problem.normals(solution.x[problem.free], solution.multipliers, solution.push)
    normals = np.vstack([normals, *(direction / problem.unit**2 for direction in solution.weak)])
    basis = basis @ split_directions(normals, basis)[1]
    return basis @ whitening(basis.T @ solution.curvature @ basis) if basis.size else basis


def identified_root(problem: Problem, solution: Solution) -> tuple[Floats, Mask]:
    """That root from the observed information, for all parameters, and which it describes.

    Weak directions are held, which changes nothing for a parameter that has no part in them.
    """
    size, sweep = solution.x.size, problem.sweep
    is_singular = sweep and sweep.index in solution.diverging and not sweep.has_regular_limit
    if is_singular or not (solution.smooth and problem.free.size):
        return np.zeros((size, 0)), np.zeros(size, dtype=bool)
    if solution.information is None:
        shape = _measure(problem, solution, problem.has_cheap_hessian)[1]
        solution = replace(solution, information=shape.information, weak=shape.weak)
    root = covariance_root(problem, replace(solution, curvature=solution.information))
    shares = np.reshape(solution.weak, (-1, problem.free.size)) / problem.unit
    is_weak = np.linalg.norm(shares, axis=0) > OPTIONS.loading
    whole, is_identified = np.zeros((size, root.shape[1])), np.zeros(size, dtype=bool)
    whole[problem.free], is_identified[problem.free] = root, ~is_weak & (solution.push == 0)
    is_identified[[*solution.diverging, *solution.flat]] = False
    return whole, is_identified
