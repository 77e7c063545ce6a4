"""Numerical derivatives, taken along directions that whiten the current curvature.

Steps of equal likelihood cost make the error independent of units and of correlations, which is
why one call per parameter suffices for a gradient. No step leaves the bounds.
"""

import math
from collections.abc import Callable

import numpy as np

from ..options import OPTIONS
from ..types import Floats
from .problem import EPSILON, Problem, Solution
from .steps import cholesky, make_definite, whitening

Scalar = Callable[[Floats], float]


def _basis(problem: Problem, z: Floats, curvature: Floats, size: float, cap: float) -> Floats:
    """Steps of ``size`` standard errors, at most ``cap`` of a parameter's reach."""
    size = max(size, 300 * EPSILON * float((np.abs(z) * np.sqrt(curvature.diagonal())).max()))
    longest = np.minimum(cap * problem.reach(z), (problem.high - problem.low) / 8)
    metric = curvature / size**2 + np.diag(longest**-2.0)
    basis = whitening(metric)
    near = np.minimum(z - problem.low, problem.high - z) < 2 * np.abs(basis).max(axis=1)
    if near.any():  # these parameters move one at a time, away from their bound
        basis = whitening(np.where(near | near[:, None], np.diag(metric.diagonal()), metric))
        basis[:, near & (problem.high - z < z - problem.low)] *= -1
    return basis


def _usable_step(
    problem: Problem, function: Scalar, z: Floats, step: Floats
) -> tuple[Floats, float]:
    """A variant of ``step`` that ends where the function is finite, and the value there."""
    if math.isfinite(value := function(z + step)):
        return step, value
    inward = problem.anchor - z
    inward *= np.linalg.norm(step / problem.unit) / (np.linalg.norm(inward / problem.unit) or 1.0)
    for trial in (-step, step + 3 * inward, step + 30 * inward, step / 100, -step / 100):
        if problem.in_bounds(z + trial) and math.isfinite(value := function(z + trial)):
            return trial, value
    return step, math.nan


def slope(problem: Problem, z: Floats, value: float, curvature: Floats, central: bool) -> Floats:
    """The gradient at ``z``: the user's where that is finite, or else by differences."""
    if problem.likelihood.has_gradient and np.isfinite(gradient := problem.gradient(z)).all():
        return gradient
    noise = problem.noise(z, value)
    stretch = problem.surface.coarseness(value)
    size = 2 * (noise * stretch) ** (1 / 3) if central else 10 * math.sqrt(noise)
    steps = _basis(problem, z, curvature, size, OPTIONS.slope_reach).T.copy()
    rises = np.empty(z.size)
    for k in range(z.size):
        step, ahead = _usable_step(problem, problem.value, z, steps[k])
        steps[k] = step = (z + step) - z
        behind = problem.value(z - step) if central and problem.in_bounds(z - step) else math.nan
        if math.isfinite(behind):
            rises[k] = (ahead - behind) / 2
        else:
            rises[k] = ahead - value + 0.5 * step @ curvature @ step
    try:
        return np.asarray(np.linalg.solve(steps, rises), dtype=np.float64)
    except np.linalg.LinAlgError:
        return np.full(z.size, np.nan)


def _second_differences(
    problem: Problem, function: Scalar, z: Floats, basis: Floats, size: float, central: bool
) -> tuple[Floats, Floats]:
    """Second differences along each pair of steps, and the steps, shortened where need be."""
    n, value, steps = z.size, function(z), basis.T.copy()
    ahead, behind, second = np.empty(n), np.full(n, np.nan), np.zeros((n, n))

    def at(point: Floats) -> float:
        return function(point) if problem.in_bounds(point) else math.nan

    for k in range(n):
        for attempt in range(6):
            steps[k], ahead[k] = _usable_step(problem, at, z, steps[k])
            behind[k] = at(z - steps[k])
            second[k, k] = ahead[k] - 2 * value + behind[k]
            if not math.isfinite(behind[k]):
                second[k, k] = at(z + 2 * steps[k]) - 2 * ahead[k] + value
            excess = abs(second[k, k]) / size**2
            if excess < 100 or attempt == 5:
                break
            steps[k] /= min(math.sqrt(excess), 1e3) if math.isfinite(excess) else 10
    for k in range(n):
        for j in range(k):
            both = steps[k] + steps[j]
            mixed = at(z + both) - ahead[k] - ahead[j] + value
            if central and math.isfinite(behind[k] + behind[j]):
                mirrored = at(z - both) - behind[k] - behind[j] + value
                mixed = (mixed + mirrored) / 2 if math.isfinite(mirrored) else mixed
            second[k, j] = second[j, k] = mixed
    return np.where(np.isfinite(second), second, 0.0), steps.T


def _gradient_differences(
    problem: Problem, z: Floats, gradient: Floats, basis: Floats, central: bool
) -> Floats:
    share = 0.1 if central else 0.01
    changes = np.empty_like(basis)
    for k, step in enumerate(share * basis.T):
        changes[k] = problem.gradient(z + step) - gradient
        if central and problem.in_bounds(z - step):
            changes[k] = (changes[k] + gradient - problem.gradient(z - step)) / 2
    second = changes @ basis / share
    return (second + second.T) / 2


def _from_steps(second: Floats, basis: Floats) -> Floats:
    inverse = np.linalg.inv(basis)
    return np.asarray(inverse.T @ second @ inverse, dtype=np.float64)


def measure_curvature(
    problem: Problem, at: Solution, gradient: Floats, central: bool
) -> tuple[Floats, Floats]:
    """Minus the Hessian of the Lagrangian, and a positive definite version to step with."""
    z, value, multipliers = at.x[problem.free], at.value, at.multipliers
    noise = problem.noise(z, value)
    size = max(noise**0.25 * math.sqrt(problem.surface.coarseness(value)), OPTIONS.bend_step)
    cap = OPTIONS.bend_reach
    is_bent = bool(multipliers.any()) and problem.is_curved(z)
    exact = None
    if problem.likelihood.has_hessian and np.isfinite(hessian := problem.hessian(z)).all():
        exact = -hessian
        floor = np.diag(4 * noise / (cap * problem.reach(z)) ** 2)
        if not is_bent and cholesky(exact - floor) is not None:
            return exact, exact

    def bend(point: Floats) -> float:
        return float(multipliers @ problem.slack(point))

    normals = problem.normals(z, multipliers, at.push)
    basis = _basis(problem, z, problem.curvature_of(at), size, cap)
    for _ in range(8 if problem.has_cheap_hessian else 1):
        information = exact
        if information is None and problem.likelihood.has_gradient:
            second = _gradient_differences(problem, z, gradient, basis, central)
            information = -_from_steps(second, basis) if np.isfinite(second).all() else None
        if information is None:
            second, basis = _second_differences(problem, problem.value, z, basis, size, central)
            information = -_from_steps(second, basis)
        if is_bent:
            bent = _second_differences(problem, bend, z, basis, size, central)
            information = information - _from_steps(*bent)
        curvature = make_definite(information, basis, normals, 4 * noise)
        # Steps that prove far too short have measured little but rounding: lengthen them.
        better = _basis(problem, z, curvature, size, cap)
        if np.abs(np.linalg.solve(basis, better)).max() < min(30, 0.1 * size / math.sqrt(noise)):
            break
        basis = better
    assert information is not None
    return information, curvature
