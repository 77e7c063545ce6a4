"""Local maximisation by sequential quadratic programming through allowed points only.

Every trial is first moved back onto the constraints, so the likelihood itself is the merit
function, and whatever value is returned belongs to an allowed point. The curvature is handed in
and out, so that neighbouring points of a profile share it.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .differences import measure_curvature, slope
from .problem import Problem, Solution
from .scales import calibrate
from .steps import Limits, Step, solve_step, update_curvature
from .types import Floats

TOLERANCE = 1e-8  # the predicted gain in log likelihood at which one last step is taken
TIGHT = 1e-10


def ascend(
    problem: Problem,
    z: Floats,
    value: float,
    guide: Solution | None = None,
    tolerance: float = TOLERANCE,
    recalibrate: bool = False,
    effort: float = 4,
    known: Solution | None = None,
) -> Solution:
    """Climb from the allowed point ``z``, with the curvature and multipliers of ``guide``.

    An ascent that reaches the quadratic cap of the ``known`` maximum ends with a copy of that.
    """
    if not z.size:
        multipliers = np.zeros(problem.is_equality.size)
        return Solution(problem.full(z), value, True, np.empty((0, 0)), multipliers, score=0.0)
    ascent = _Ascent(problem, z, value, guide, tolerance, recalibrate)
    try:
        return ascent.run(int(effort * (40 + 3 * z.size)), known)
    except np.linalg.LinAlgError:  # scales beyond the range of floating point
        return ascent.solution(False)


class _Ascent:
    def __init__(
        self,
        problem: Problem,
        z: Floats,
        value: float,
        guide: Solution | None,
        tolerance: float,
        recalibrate: bool,
    ) -> None:
        self.problem, self.z, self.value = problem, z, value
        self.tolerance, self.recalibrate = tolerance, recalibrate
        self.multipliers, self.push = np.zeros(problem.is_equality.size), np.zeros(z.size)
        self.radius, self.score, self.n_measured, self.n_steps = 1.0, math.nan, 0, 0
        likelihood = problem.likelihood
        # Measure the curvature anew once updates have cost about as much as measuring does.
        self.patience = (
            1 if likelihood.has_hessian else 3 + z.size // (1 if likelihood.has_gradient else 2)
        )
        if guide is None or guide.curvature is None:
            self.curvature = np.diag(problem.unit**-2.0)
            self.age, self.is_cold = self.patience, True
        else:
            self.curvature, self.age, self.is_cold = guide.curvature, 1, False
        if guide is not None and guide.multipliers.size == self.multipliers.size:
            self.multipliers = guide.multipliers
        self.blocked: Floats | None = None
        self.n_blocked = 0
        self.may_saturate = (
            problem.surface.saturation is not None
            and problem.surface.saturation.index in problem.free
        )

    def run(self, max_steps: int, known: Solution | None) -> Solution:
        problem = self.problem
        # Differences need the curvature to choose their steps, so a cold start measures that first.
        is_premature = self.is_cold and not problem.likelihood.has_gradient
        gradient = np.zeros(self.z.size) if is_premature else self._slope()
        limits = problem.limits(self.z)
        history = [self.value]
        must_measure = self.is_cold
        for _ in range(max_steps):
            if not np.isfinite(gradient).all():
                break
            noise = problem.noise(self.z, self.value)
            tolerance = max(self.tolerance, 10 * noise)
            step = None if must_measure else solve_step(gradient, self.curvature, limits)
            if step is None or (step.gain > tolerance and self.age >= self.patience):
                gradient = self._measure(gradient)
                step, must_measure = solve_step(gradient, self.curvature, limits), False
                if step is None or not math.isfinite(step.gain):
                    break
            self.multipliers, self.push = step.multipliers, step.push
            self.score = math.sqrt(2 * max(step.gain, 0.0))
            before, previous = self.z, self.value
            if step.gain <= tolerance:
                self._last_step(step, noise)
                # A gain well above the prediction means that the model is too stiff to be trusted.
                if self.value - previous <= 1.5 * max(step.gain, 0.0) + max(
                    10 * noise, tolerance / 100
                ):
                    return self.solution(True)
            elif not self._line_search(gradient, self._shortened(step, gradient, limits), noise):
                if self.age == 0 and self.n_measured > 1:
                    return self.solution(step.gain < max(1e-7, 100 * noise))
                must_measure = True
                continue
            if known is not None and self._is_on_cap(known):
                return replace(known)
            self.n_steps += 1
            history.append(self.value)
            if len(history) > 25 and self.value - history[-25] < 10 * tolerance:
                return self.solution(step.gain < 1e3 * tolerance)
            if self.may_saturate and problem.is_saturated(problem.full(self.z), 1.2):
                return self.solution(True)  # `conclude` takes it from here
            if self.n_blocked > 4 or self.value > 1e30 or np.abs(self.z).max() > 1e100:
                break
            change = gradient + self.multipliers @ limits.jacobian
            gradient, limits = self._slope(), problem.limits(self.z)
            if self.patience > 1:
                change -= gradient + self.multipliers @ limits.jacobian
                self.curvature = update_curvature(self.curvature, self.z - before, change)
            self.age += 1
        return self.solution(False)

    def _is_on_cap(self, known: Solution) -> bool:
        """Whether this is within two standard errors of a maximum, at the height it predicts."""
        move = self.z - known.x[self.problem.free]
        fall = (
            0.5 * float(move @ known.curvature @ move) if known.curvature is not None else math.inf
        )
        return fall < 2 and abs(known.value - self.value - fall) < 0.1 * fall

    def _slope(self) -> Floats:
        return slope(self.problem, self.z, self.value, self.curvature, self.n_measured > 3)

    def _measure(self, gradient: Floats) -> Floats:
        """Replace the curvature, and return a gradient that suits it."""
        problem, surface = self.problem, self.problem.surface
        if self.recalibrate and surface.is_stale(self.value):
            calibrate(problem, self.z, self.value)
        guess = self.curvature
        self.n_measured += 1
        self.curvature = measure_curvature(
            problem,
            self.z,
            self.value,
            gradient,
            guess,
            self.multipliers,
            self.push,
            self.n_measured > 3,
        )[1]
        self.age = 0
        return gradient if problem.likelihood.has_gradient else self._slope()

    def _extent(self, direction: Floats) -> float:
        return float((np.abs(direction) / self.problem.reach(self.z)).max())

    def _shortened(self, step: Step, gradient: Floats, limits: Limits) -> Floats:
        """Damp the step until it lies in the trust region, which keeps it off distant plateaus."""
        if self._extent(step.direction) <= self.radius:
            return step.direction
        reach = self.problem.reach(self.z)
        damping = (
            1e-3 * abs(gradient @ step.direction) / float(np.sum((step.direction / reach) ** 2))
        )
        for _ in range(40):
            damping *= max(4.0, self._extent(step.direction) / self.radius)
            damped = solve_step(gradient, self.curvature + np.diag(damping / reach**2), limits)
            step = damped or step
            if damped is None or self._extent(step.direction) <= self.radius:
                break
        return step.direction

    def _trial(self, direction: Floats) -> tuple[Floats, float]:
        problem, z = self.problem, self.z
        trial = z + direction
        if self.push.any():  # land on a bound exactly, whatever the rounding of the sum
            trial = np.where(direction == problem.low - z, problem.low, trial)
            trial = np.where(direction == problem.high - z, problem.high, trial)
        restored = problem.restore(trial, self.curvature)
        return (z, -math.inf) if restored is None else (restored, problem.value(restored))

    def _is_real(self, z: Floats, value: float, gain: float, noise: float) -> bool:
        """Whether a gain stands above the rounding at ``z``, which may be worse than it is here."""
        there = self.problem.noise(z, value)
        return there <= 2 * noise or gain > 5 * there

    def _last_step(self, step: Step, noise: float) -> None:
        if (
            step.gain > (1e-20 if self.tolerance <= TIGHT else 1e-14)
            or step.direction[step.push != 0].any()
        ):
            z, value = self._trial(step.direction)
            if value >= self.value - 2 * noise and self._is_real(
                z, value, value - self.value, noise
            ):
                self.z, self.value = z, value

    def _line_search(self, gradient: Floats, direction: Floats, noise: float) -> bool:
        rise = float(gradient @ direction)
        extent, length = self._extent(direction), 1.0
        self.blocked = None
        for _ in range(40):
            z, value = self._trial(length * direction)
            gain = value - self.value
            if gain > 1e-4 * length * rise and gain > 0:
                if self._is_real(z, value, gain, noise):
                    break
                length *= 0.3
                continue
            if math.isfinite(value):
                length *= min(max(0.5 * length * rise / (length * rise - gain + 1e-300), 0.1), 0.5)
            else:  # a bound at which the likelihood is undefined can still be approached quickly
                self.blocked = length * direction
                length *= 0.9 if length == 1 and self.push.any() else 0.3
            if not length * rise > noise:
                return False
        else:
            return False
        if length == 1 and gain > 0.6 * rise:  # flatter than modelled, as on the way to a supremum
            while length < 8 and 2 * length * extent <= 2 * self.radius:
                further, higher = self._trial(2 * length * direction)
                if higher <= value + noise or not self._is_real(
                    further, higher, higher - value, noise
                ):
                    break
                z, value, length = further, higher, 2 * length
        self.n_blocked = 0 if self.blocked is None else self.n_blocked + (length < 0.05)
        if length < 0.9:
            self.radius = max(
                2 * length * extent, self.radius / 10, 0.3 if self.patience == 1 else 1e-3
            )
        else:
            self.radius = min(max(self.radius, 3 * length * extent), 1e3)
        self.z, self.value = z, value
        return True

    def solution(self, converged: bool) -> Solution:
        return Solution(
            x=self.problem.full(self.z),
            value=self.value,
            converged=converged,
            curvature=self.curvature,
            multipliers=self.multipliers,
            push=self.push,
            score=self.score,
            n_steps=self.n_steps,
            blocked=self.blocked,
        )
