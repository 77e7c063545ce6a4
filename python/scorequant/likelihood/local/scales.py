"""Measure each parameter's natural unit, and the rounding noise of the likelihood."""

import math

import numpy as np

from ..function import LikelihoodError
from ..options import OPTIONS
from ..types import Floats
from .problem import EPSILON, LINE, Problem, roughness


def calibrate(problem: Problem, z: Floats, value: float) -> None:
    """Store the units and the noise at ``z`` in the problem's surface."""
    surface = problem.surface
    is_trusted = problem.likelihood.is_trusted
    bends = np.abs(problem.hessian(z).diagonal()) if is_trusted else np.zeros(z.size)
    surface.unit[problem.free] = [
        bend**-0.5 if 0 < bend < math.inf else _unit(problem, z, value, k)
        for k, bend in enumerate(bends)
    ]
    surface.measured_noise, surface.measured_at = 0.0, value
    surface.measured_noise = measure_noise(problem, z, value)
    surface.stretch = surface.coarseness(value)
    if not is_trusted:  # a built-in model stays accurate far out
        surface.centre = problem.full(z)
        surface.home = OPTIONS.home * np.maximum(abs(surface.centre), OPTIONS.reach * surface.unit)
        surface.home[surface.home == 0] = np.inf


def _unit(problem: Problem, z: Floats, value: float, k: int) -> float:
    """A move of parameter ``k`` over which the likelihood bends by about one."""
    low, high, first = problem.low[k], problem.high[k], problem.unit[k]
    widest = min((high - low) / 4, 1e12 * first)
    wanted = max(1.0, 1e6 * EPSILON * abs(value))

    def at(offset: float) -> float:
        moved = z.copy()
        moved[k] += offset
        return problem.value(moved) if low <= moved[k] <= high else math.nan

    step, too_short, too_long = min(first, widest), 0.0, math.inf
    for attempt in range(30):
        ahead, behind = at(step), at(-step)
        bend = ahead - 2 * value + behind
        if math.isfinite(ahead) != math.isfinite(behind):
            side, near = (step, ahead) if math.isfinite(ahead) else (-step, behind)
            bend = at(2 * side) - 2 * near + value
        bend = abs(bend) / wanted if math.isfinite(bend) else math.inf
        if 0.03 < bend < 30:
            return float(step / math.sqrt(bend * wanted))
        if bend < 1:
            too_short = step
            if step >= widest or too_long < 3 * step:
                break
            if attempt >= 2 and bend < 100 * EPSILON * max(abs(value), abs(ahead), 1.0):
                break  # the parameter has no effect here, or a linear one
        else:
            too_long = step
        factor = 0.1 if math.isinf(bend) else min(max((bend + 1e-300) ** -0.5, 1e-3), 100.0)
        step = min(step * factor, widest)
        if not too_short < step < too_long:
            step = math.sqrt(too_short * too_long)
    if too_short == 0 or bend > 1e-6 or math.isfinite(too_long):
        return float(too_short or first)
    return float(min(max(abs(z[k]), 1.0), (high - low) / 4))


def measure_noise(problem: Problem, z: Floats, value: float) -> float:
    """The rounding error of the likelihood about ``z``."""
    direction = problem.inward(z) * problem.surface.coarseness(value)

    def over(length: float) -> float | None:
        """None where rounding to a few digits hides most of the moves."""
        values = np.array([problem.value(problem.clip(z + k * length * direction)) for k in LINE])
        return roughness(values) if len(set(values)) > 4 or np.isinf(values).any() else None

    noise, exact = over(1e-4), 100 * EPSILON * max(abs(value), 10.0)
    if noise is None:
        return over(1e-3) or over(1e-2) or 0.0
    for length in (1e-6, 1e-8, 1e-10):  # rounding stays as the line shrinks, while sharp bends go
        finer = over(length) if noise > exact else None
        if finer is None or finer > noise / 30:
            break
        noise = finer
    return noise


def measure_jump(problem: Problem, z: Floats) -> float:
    """The size of a rare jump near ``z``, as an adaptive solver leaves. Ascents tend to end on one.

    It zooms in on the largest fourth difference, in which a bend or a kink shrinks away.
    """
    half, size = OPTIONS.jump_line * problem.inward(z), math.inf
    if problem.likelihood.is_trusted or not all(map(problem.in_bounds, (z - half, z + half))):
        return 0.0
    while size > OPTIONS.tolerance:
        line = np.linspace(z - half, z + half, 13)
        differences = np.abs(np.diff([problem.value(point) for point in line], 4)) / 3
        last, size = size, float(differences.max())
        if size > 0.8 * last or not math.isfinite(size):
            return size if size < OPTIONS.max_jump else 0.0
        z, half = line[differences.argmax() + 2], half / 3
    return 0.0


def check_derivatives(problem: Problem, z: Floats) -> None:
    """Refuse a gradient or Hessian that is not that of the likelihood."""
    likelihood = problem.likelihood
    if likelihood.is_trusted or not (likelihood.has_gradient or likelihood.has_hessian):
        return
    direction = problem.inward(z) * problem.surface.stretch
    centre = problem.clip(z + 0.1 * direction)  # starts often sit on a kink or a stationary point
    for role, given in (("gradient", likelihood.has_gradient), ("hessian", likelihood.has_hessian)):
        if not given or not _disagrees(problem, centre, direction, role):
            continue
        axes = zip(problem.free, np.diag(direction), strict=True)
        wrong = [likelihood.names[i] for i, axis in axes if _disagrees(problem, centre, axis, role)]
        fault = f"{role} disagrees with loglik in {', '.join(wrong) or 'its mixed terms'}"
        remedy = f"It must be the {role} of the log likelihood, not of its negative. "
        remedy += f"Correct it, or leave {role} out."
        raise LikelihoodError.at(problem.full(centre), likelihood.names, fault, remedy)


def _disagrees(problem: Problem, z: Floats, direction: Floats, role: str) -> bool:
    value = problem.value(z)
    for length in (1e-2, 1e-3):
        step = length * direction
        ahead, behind = (problem.value(problem.clip(z + side * step)) for side in (1, -1))
        if role == "gradient":
            terms, seen = problem.gradient(z) * step, (ahead - behind) / 2
        else:
            terms, seen = problem.hessian(z) * np.outer(step, step), ahead - 2 * value + behind
        allowed = OPTIONS.derivative_error * (np.abs(terms).sum() + length**2)
        allowed += OPTIONS.noise_factor * problem.surface.noise(value)
        if role == "gradient":
            allowed += 0.01 * abs(ahead - 2 * value + behind)
        if not (math.isfinite(seen) and abs(terms.sum() - seen) > allowed):
            return False
    return True
