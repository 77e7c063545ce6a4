"""Local maximisation by sequential quadratic programming through allowed points only.

Every trial is first moved back onto the constraints, so the likelihood itself is the merit
function, and whatever value is returned belongs to an allowed point. The curvature is handed in
and out, so that neighbouring points of a profile share it.
"""

import math
from dataclasses import replace

import numpy as np

from ..options import OPTIONS
from ..types import Floats
from .differences import measure_curvature, slope
from .problem import Problem, Solution
from .scales import calibrate
from .steps import Limits, Step, solve_step, update_curvature


def ascend(
    problem: Problem,
    z: Floats,
    value: float,
    guide: Solution | None = None,
    tolerance: float = OPTIONS.tolerance,
    *,
    effort: float = 4,
    fresh: bool = False,
    recalibrate: bool = False,
    known: Solution | None = None,
    floor: float = -math.inf,
) -> Solution:
    """Climb from the allowed point ``z``, with the curvature and multipliers of ``guide``.

    ``fresh`` measures the curvature first, if that is cheap. An ascent that reaches the quadratic
    cap of the ``known`` maximum ends with a copy of that. Below ``floor`` a rough height will do.
    """
    if not z.size:
        multipliers = np.zeros(problem.is_equality.size)
        return Solution(problem.full(z), value, True, np.empty((0, 0)), multipliers, score=0.0)
    if sweep := problem.sweep:  # `diagnose` follows it from there
        problem = problem.confined(abs(problem.full(z)[sweep.index]))
    ascent = _Ascent(problem, z, value, guide, tolerance, recalibrate)
    fresh = fresh or guide is None or guide.curvature is None
    n_steps = effort * (OPTIONS.base_steps + OPTIONS.steps_per_parameter * z.size)
    try:
        return ascent.run(int(n_steps), fresh and problem.has_cheap_hessian, known, floor)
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
        self.age, self.n_blocked = 1, 0  # steps since the curvature was measured, and cut by -inf
        self.blocked: Floats | None = None
        self.is_rough = False
        self.curvature = problem.curvature_of(guide)
        if guide is not None and guide.multipliers.size == self.multipliers.size:
            self.multipliers = guide.multipliers

    def run(self, max_steps: int, fresh: bool, known: Solution | None, floor: float) -> Solution:
        problem = self.problem
        # Differences need the curvature to choose their steps, so that is measured first.
        is_premature = fresh and not problem.likelihood.has_gradient
        gradient = np.zeros(self.z.size) if is_premature else self._slope()
        limits = problem.limits(self.z)
        history = [-math.inf] * OPTIONS.stall
        for _ in range(max_steps):
            if not np.isfinite(gradient).all():
                break
            noise = problem.noise(self.z, self.value)
            slack = min(floor - self.value, 1.0) * OPTIONS.coarse
            tolerance = max(self.tolerance, 10 * noise, slack)
            step = None if fresh else solve_step(gradient, self.curvature, limits)
            # Measure the curvature anew once updates have cost about as much as measuring does.
            if step is None or (step.gain > tolerance and self.age >= problem.hessian_cost):
                gradient = self._measure(gradient)
                step, fresh = solve_step(gradient, self.curvature, limits), False
                if step is None or not math.isfinite(step.gain):
                    break
            self.multipliers, self.push = step.multipliers, step.push
            self.score = math.sqrt(2 * max(step.gain, 0.0))
            before, previous = self.z, self.value
            if step.gain <= tolerance:
                self._last_step(step, noise)
                # A gain well above the prediction means that the model is too stiff to be trusted.
                allowed = 1.5 * max(step.gain, 0.0) + max(10 * noise, tolerance / 100)
                if self.value - previous <= allowed:
                    self.is_rough = slack > self.tolerance
                    return self.solution(True)
            elif not self._line_search(gradient, self._shortened(step, gradient, limits), noise):
                if self.age == 0 and self.n_measured > 1:
                    return self.solution(step.gain < max(OPTIONS.equal, 100 * noise))
                fresh = True
                continue
            self.n_steps += 1
            if known is not None and self._is_on_cap(known):
                return replace(known, work=self.solution(True).work)
            history.append(self.value)
            if self.value - history[-OPTIONS.stall] < 10 * tolerance:
                return self.solution(step.gain < 1e3 * tolerance)
            is_unbounded = self.value > OPTIONS.unbounded or np.abs(self.z).max() > 1e100
            if self.n_blocked > OPTIONS.max_blocked or is_unbounded:
                break
            last, gradient = gradient, self._slope()
            jacobian, limits = limits.jacobian, problem.limits(self.z)
            if problem.hessian_cost > 1:
                change = last - gradient + self.multipliers @ (jacobian - limits.jacobian)
                self.curvature = update_curvature(self.curvature, self.z - before, change)
            self.age += 1
        return self.solution(False)

    def _is_on_cap(self, known: Solution) -> bool:
        """Whether this is near a maximum, at the height that its curvature predicts."""
        if known.curvature is None:
            return False
        move = self.problem.full(self.z) - known.x
        move[list(known.diverging)] = 0.0
        move = move[self.problem.free]
        fall = 0.5 * float(move @ known.curvature @ move)
        return fall < OPTIONS.cap and abs(known.value - self.value - fall) < 0.1 * fall

    def _slope(self) -> Floats:
        return slope(self.problem, self.z, self.value, self.curvature, self.n_measured > 3)

    def _measure(self, gradient: Floats) -> Floats:
        """Replace the curvature, and return a gradient that suits it."""
        problem, surface = self.problem, self.problem.surface
        if self.recalibrate and surface.is_stale(self.value):
            calibrate(problem, self.z, self.value)
        self.n_measured += 1
        here = self.solution(False)
        self.curvature = measure_curvature(problem, here, gradient, self.n_measured > 3)[1]
        self.age = 0
        return gradient if problem.likelihood.has_gradient else self._slope()

    def _extent(self, direction: Floats) -> float:
        return float((np.abs(direction) / self.problem.reach(self.z)).max())

    def _shortened(self, step: Step, gradient: Floats, limits: Limits) -> Floats:
        """Damp the step until it lies in the trust region, which keeps it off distant plateaus."""
        if self._extent(step.direction) <= self.radius:
            return step.direction
        reach = self.problem.reach(self.z)
        damping = 1e-3 * abs(gradient @ step.direction) / np.sum((step.direction / reach) ** 2)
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
        if (
            problem.has_limits and self.push.any()
        ):  # land on a bound exactly, whatever the rounding of the sum
            trial = np.where(direction == problem.low - z, problem.low, trial)
            trial = np.where(direction == problem.high - z, problem.high, trial)
        return problem.enter(trial, self.curvature)

    def _is_real(self, z: Floats, value: float, gain: float, noise: float) -> bool:
        """Whether a gain stands above the rounding at ``z``, which may be worse than it is here."""
        there = self.problem.noise(z, value)
        return there <= 2 * noise or gain > 5 * there

    def _last_step(self, step: Step, noise: float) -> None:
        if step.gain > min(self.tolerance**2 * 100, 1e-14) or step.direction[step.push != 0].any():
            z, value = self._trial(step.direction)
            gain = value - self.value
            if gain >= -2 * noise and self._is_real(z, value, gain, noise):
                self.z, self.value = z, value

    def _line_search(self, gradient: Floats, direction: Floats, noise: float) -> bool:
        rise = float(gradient @ direction)
        extent, length = self._extent(direction), 1.0
        self.blocked = None
        for _ in range(40):
            z, value = self._trial(length * direction)
            gain = value - self.value
            if gain > OPTIONS.sufficient_rise * length * rise and gain > 0:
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
                gain = higher - value
                if gain <= noise or not self._is_real(further, higher, gain, noise):
                    break
                z, value, length = further, higher, 2 * length
        self.n_blocked = 0 if self.blocked is None else self.n_blocked + (length < 0.05)
        if length < 0.9:
            least = 0.3 if self.problem.hessian_cost == 1 else 1e-3
            self.radius = max(2 * length * extent, self.radius / 10, least)
        else:
            self.radius = min(max(self.radius, 3 * length * extent), OPTIONS.max_radius)
        self.z, self.value = z, value
        return True

    def solution(self, converged: bool) -> Solution:
        work = 1 + self.n_steps + self.n_measured * self.problem.hessian_cost
        push = self.push * (self.problem.surface.sweep is None)  # its confines are no bounds
        state = self.curvature, self.multipliers, push, self.score, self.n_steps, work, self.blocked
        x = self.problem.full(self.z)
        return Solution(x, self.value, converged, *state, is_rough=self.is_rough)
