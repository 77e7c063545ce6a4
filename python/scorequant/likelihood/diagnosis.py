"""Finish a maximisation and find out what kind of maximum it is.

A maximum is regular when the likelihood falls quadratically in every allowed direction. If it does
not, a pull towards the start is applied and then released in stages. That frees parameters stuck
on a plateau, and it tells the two other kinds apart: on the way to an unattained supremum some
parameters move as far at each stage as at the one before, while on a flat ridge they settle.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from .ascent import TIGHT, ascend
from .differences import measure_curvature, slope
from .problem import Active, Problem, Saturation, Solution
from .rescue import along_walls, direct_search
from .steps import split_directions
from .types import Floats, Mask


def margin(problem: Problem, solution: Solution) -> float:
    """Log likelihoods closer than this to the solution's count as equal to it."""
    if math.isinf(solution.value):
        return 0.0
    return max(1e-7, 30 * problem.surface.noise(solution.value, solution.x))


def conclude(problem: Problem, solution: Solution, thorough: bool = False) -> Solution:
    """Rescue an ascent that stalled, and examine one that was not plain sailing."""
    if not solution.converged and solution.blocked is not None:
        solution = along_walls(problem, solution)
    if (saturation := problem.surface.saturation) and solution.converged:
        if saturation.index not in problem.free:  # held, it leaves a problem that is merely stiff
            if problem.is_saturated(solution.x, 0.3) and solution.n_steps < 40:
                return solution
        elif problem.is_saturated(solution.x):
            return _at_saturation(problem, solution, saturation)
    needs_look = thorough or not solution.converged or solution.n_steps > 5
    needs_look = needs_look or bool(_barely_held(problem, solution).any())
    if needs_look and solution.smooth and problem.free.size and solution.value < 1e30:
        solution = examine(problem, solution)
    if not solution.converged:
        solution = direct_search(problem, solution)
    _mark_open_bounds(problem, solution)
    return solution


def _barely_held(problem: Problem, solution: Solution) -> Mask:
    """Parameters on a bound with no slope, like a standard deviation of zero: perhaps a saddle."""
    z, unit = solution.x[problem.free], problem.unit
    is_on_bound = np.minimum(z - problem.low, problem.high - z) < 1e-3 * unit
    return is_on_bound & (np.abs(solution.push) * unit < 1e-3) if is_on_bound.any() else is_on_bound


def _at_saturation(problem: Problem, solution: Solution, saturation: Saturation) -> Solution:
    """Follow the saturated parameter to its limit, holding it at one value after another."""
    index, sign = saturation.index, math.copysign(1.0, solution.x[saturation.index])
    stages: list[Solution] = []
    for share in (1.0, 0.7, 1.3, 1.6, 1.9):
        held, x = problem.holding(index, sign * share * saturation.size), solution.x
        if len(stages) > 1:
            near, far = sorted(stages, key=lambda stage: sign * stage.x[index])[-2:]
            places = saturation.straighten(
                np.array([near.x[index], far.x[index], held.template[index]])
            )
            x = far.x + (far.x - near.x) * (places[2] - places[1]) / (places[1] - places[0])
        stages.append(ascend(held, x[held.free], held.value(x[held.free])))
        if len(stages) == 2 and stages[1].value > stages[0].value + margin(problem, solution):
            inner = ascend(
                problem, stages[1].x[problem.free], stages[1].value
            )  # it falls out there
            if not problem.is_saturated(inner.x):
                return conclude(problem, inner)
    last = max([solution, *stages], key=lambda stage: stage.value)
    return replace(
        solution,
        x=last.x,
        value=last.value,
        score=last.score,
        curvature=None,
        examined=True,
        diverging={index: sign * math.inf},
        approach=(stages[1].x, stages[0].x),
    )


@dataclass
class _Shape:
    """What probes along the principal directions found."""

    weak: list[Floats]  # directions in which the fall is not quadratic
    mismatch: float
    higher: tuple[Floats, float] | None


def examine(problem: Problem, solution: Solution, central: bool = False) -> Solution:
    """Check the maximum with a fresh Hessian and with probes, and go on if it is none."""
    n_steps, shape = solution.n_steps, _Shape([], 0.0, None)
    for _ in range(6):
        z, value = solution.x[problem.free], solution.value
        guess = np.diag(problem.unit**-2.0) if solution.curvature is None else solution.curvature
        likelihood = problem.likelihood
        gradient = slope(problem, z, value, guess, False) if likelihood.has_gradient else z
        try:
            information, curvature = measure_curvature(
                problem, z, value, gradient, guess, solution.multipliers, solution.push, central
            )
            solution = replace(solution, curvature=curvature)
            shape = _probe(problem, solution, information)
        except np.linalg.LinAlgError:  # scales beyond the range of floating point
            return replace(solution, converged=False)
        solution = ascend(problem, *(shape.higher or (z, value)), solution, TIGHT, effort=2)
        has_moved = solution.value > value + 10 * margin(problem, solution)
        if not solution.converged:
            break
        if not has_moved and (central or not shape.weak):
            break
        central = central or not has_moved
    if shape.weak:
        solution, is_quadratic = _pull_and_release(problem, solution)
        if solution.converged:
            solution.flat = _flat_parameters(problem, solution, shape.weak)
            # In a bent valley the probes mislead, although the maximum is an ordinary one.
            is_unmoved = abs(solution.value - value) < margin(problem, solution)
            if is_quadratic and is_unmoved and not solution.flat:
                solution.information = information
    elif solution.converged:
        solution.information = information
    solution.examined, solution.n_steps = True, n_steps
    solution.delicate = bool(shape.weak) or shape.mismatch > 0.05
    return solution


def _probe(problem: Problem, solution: Solution, information: Floats) -> _Shape:
    z, value = solution.x[problem.free], solution.value
    noise = problem.noise(z, value)
    units = np.diag(problem.unit)
    push = np.where(_barely_held(problem, solution), 0.0, solution.push)
    normals = problem.normals(z, solution.multipliers, push)
    basis = units @ split_directions(normals, units)[1]
    curvatures, vectors = np.linalg.eigh(basis.T @ information @ basis)
    size = max(0.02, 30 * math.sqrt(noise))
    shape, best = _Shape([], 0.0, None), value + margin(problem, solution)
    if problem.likelihood.has_hessian:  # exact curvature needs a check only where it is slight
        count = max(2, int((curvatures < 1e-2).sum()))
        curvatures, vectors = curvatures[:count], vectors[:, :count]
    for curvature, direction in zip(curvatures, (basis @ vectors).T, strict=True):
        longest = 1 / (np.abs(direction) / problem.reach(z)).max()
        length = min(size / math.sqrt(abs(curvature) + 1e-300), longest)
        is_weak = length == longest and curvature * length**2 < 1e4 * noise
        for step in (length * direction, -length * direction):
            trial = problem.restore(z + step, solution.curvature)
            if trial is None or not math.isfinite(reached := problem.value(trial)):
                continue
            if reached > best:
                shape.higher, best = (trial, reached), reached
            expected = 0.5 * (trial - z) @ information @ (trial - z)
            if (
                abs(expected) > 0.05 * abs(curvature) * length**2
            ):  # else a bound cut the probe short
                fall = value - reached - solution.multipliers @ problem.slack(trial)
                is_weak = is_weak or expected <= 0 or not 0.5 < fall / expected < 2
                shape.mismatch = max(shape.mismatch, float(abs(fall / expected - 1)))
        if is_weak:
            shape.weak.append(direction)
    return shape


def _pull_and_release(problem: Problem, solution: Solution) -> tuple[Solution, bool]:
    """The better solution with what diverges, and whether it responded as a quadratic would."""

    def span_of(stage: Solution) -> Floats:
        return np.maximum(np.abs(stage.x[problem.free] - problem.anchor), 10 * problem.unit)

    def relax(stage: Solution, strength: float) -> Solution:
        pulled, z = problem.pulled(strength / span**2), stage.x[problem.free]
        guide = replace(stage, curvature=None)
        return ascend(pulled, z, pulled.value(z), guide, max(strength * 1e-6, TIGHT), effort=2)

    light = solution
    for _ in range(8):  # far-flung parameters come back in several stages
        span = span_of(light)
        light = relax(light, 1e-2)
        if (span < 2 * span_of(light)).all():
            break
    lighter = relax(light, 1e-4)
    released = relax(lighter, 0.0)
    near, nearer = light.x[problem.free], lighter.x[problem.free]
    equal = margin(problem, solution)
    if released.value < solution.value - 100 * equal:  # the pull has led into another basin
        return solution, False
    is_as_good = released.converged and released.value > solution.value - equal
    best = released if is_as_good or released.value > solution.value + equal else solution
    best = replace(best, approach=(light.x, lighter.x), curvature=light.curvature)
    gap, smaller_gap = (released.value - problem.value(z) for z in (near, nearer))
    # A pull 100 times weaker leaves a gap 10,000 times smaller below an attained maximum.
    if smaller_gap > max(5e-3 * gap, equal / 10):
        for k, i in enumerate(problem.free):
            if sign := runs_away(near[k], nearer[k], released.x[i], span[k]):
                best.diverging[int(i)] = float(problem.high[k] if sign > 0 else problem.low[k])
        best.diverging = {i: limit for i, limit in best.diverging.items() if math.isinf(limit)}
    return best, gap > equal and smaller_gap < 1e-3 * gap


def runs_away(near: float, nearer: float, last: float, span: float) -> int:
    """The sign of a quantity's drift as the pull is released, or 0 if it settles."""
    first, second = nearer - near, last - nearer
    keeps_going = first * second > 0 and abs(second) > 0.6 * abs(first) > 0.01 * span
    return int(math.copysign(1, first)) if keeps_going else 0


def _flat_parameters(problem: Problem, solution: Solution, weak: list[Floats]) -> tuple[int, ...]:
    """Parameters that stay displaced, at no loss, after a move along the weak directions."""
    if solution.diverging:
        return ()
    z = solution.x[problem.free]
    direction = np.sqrt(np.arange(1.0, len(weak) + 1)) @ np.array(weak)
    size = np.maximum(problem.unit, 0.2 * np.abs(z - problem.anchor))
    direction /= np.linalg.norm(direction / size)
    for step in (direction, -direction):
        start = problem.restore(z + step)
        if start is None or not math.isfinite(value := problem.value(start)):
            continue
        other = ascend(problem, start, value, replace(solution, curvature=None), TIGHT, effort=0.5)
        moved = np.abs(other.x[problem.free] - z) / size
        if other.value > solution.value - margin(problem, solution) and moved.max() > 0.1:
            return tuple(int(i) for i in problem.free[moved > 0.01 * moved.max()])
    return ()


def _mark_open_bounds(problem: Problem, solution: Solution) -> None:
    """A bound that holds the solution but has no finite likelihood is approached, not reached."""
    if not solution.converged:
        return
    z = solution.x[problem.free]
    for k in np.flatnonzero(solution.push):
        edge = z.copy()
        edge[k] = problem.high[k] if solution.push[k] > 0 else problem.low[k]
        if edge[k] != z[k] and not math.isfinite(problem.value(edge)):
            solution.diverging[int(problem.free[k])] = float(edge[k])


def active_limits(problem: Problem, solution: Solution) -> tuple[Active, ...]:
    """The declared bounds and constraints, and the walls, that hold a solution."""
    names, active = problem.likelihood.names, []
    for k in np.flatnonzero(solution.push):
        push = float(solution.push[k])
        limit = f"<= {problem.high[k]:g}" if push > 0 else f">= {problem.low[k]:g}"
        active.append(Active(f"{names[problem.free[k]]} {limit}", -abs(push)))
    labels = [label for c in problem.surface.space.constraints for label in c.labels]
    rows = zip(labels, solution.multipliers, problem.is_equality, strict=False)
    active += [Active(label, -float(m)) for label, m, is_equality in rows if m or is_equality]
    return (*active, *solution.walls)
