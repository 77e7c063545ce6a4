"""One maximisation: the likelihood over the parameters that are left free."""

from __future__ import annotations

import copy
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..options import OPTIONS
from ..space import Constraint, Space
from ..types import Floats, Indices, UserFunction
from .likelihood import Likelihood
from .steps import Limits, solve_step

EPSILON = float(np.finfo(np.float64).eps)

# Places on a line, uneven so that the steps of a staircase cannot fall evenly between them.
LINE = np.array([1.0, 1.83, 2.71, 3.97, 4.79, 6.11, 7.0])
_BEYOND_CUBIC = np.linalg.qr(np.vander(LINE, 4), mode="complete")[0][:, 4:]


def roughness(values: Floats) -> float:
    """The scatter about a cubic of values at `LINE`, which on a short line is all rounding."""
    scatter = float(np.linalg.norm((values - values[0]) @ _BEYOND_CUBIC))
    return scatter if math.isfinite(scatter) else 0.0


@dataclass(frozen=True)
class Sweep(ABC):
    """A parameter in which a model knows its maxima to differ, and the model's way along it."""

    index: int
    steps: Floats  # it is held at plus and minus each; the last is as good as infinite
    far: float  # past this the surface is too stiff for a free ascent to follow
    has_regular_limit: bool  # whether standard errors have a meaning at infinity

    def is_far(self, x: Floats) -> bool:
        return bool(abs(x[self.index]) >= self.far)

    @abstractmethod
    def straighten(self, values: Floats) -> Any:
        """A function of it in which the other parameters move linearly."""

    @abstractmethod
    def across(
        self, problem: Problem, origin: Solution, floor: float, known: Sequence[Solution] = ()
    ) -> tuple[list[Solution], list[Solution], list[Solution]]:
        """The path and limits both ways, as far as ``known`` passes ``floor``, and their peaks."""

    @abstractmethod
    def between(self, path: list[Solution], of: UserFunction, value: float) -> list[Floats]:
        """Far points of a path at which a quantity that grows along it has this value."""

    @abstractmethod
    def tail(self, problem: Problem, solution: Solution, floor: float) -> Solution:
        """The maximum beyond ``solution``; unconverged if that is below ``floor``."""


@dataclass
class Surface:
    """A likelihood on its space, with the scales that make the search independent of units."""

    likelihood: Likelihood
    space: Space
    start: Floats
    unit: Floats  # a move of this size in one parameter changes the likelihood by about one
    sweep: Sweep | None = None
    measured_noise: float = 0.0
    measured_at: float = 0.0  # the log likelihood where units and noise were measured
    stretch: float = 1.0  # the coarseness there
    home: Floats | None = None  # the sizes of the parameters up to which that noise is trusted
    centre: Floats = field(default_factory=lambda: np.empty(0))  # where it was measured
    far_noise: dict[tuple[int, ...], float] = field(default_factory=dict)

    @cached_property
    def has_limits(self) -> bool:
        free = self.space.low < self.space.high
        is_bounded = np.isfinite([self.space.low[free], self.space.high[free]]).any()
        return bool(self.space.constraints or is_bounded)

    def noise(self, value: float, x: Floats | None = None) -> float:
        """The rounding error of a log likelihood of about this value, at ``x`` if that is given."""
        shrunk = min(1.0, (abs(value) + 1e4) / (abs(self.measured_at) + 1e-300))
        noise = max(self.measured_noise * shrunk, 2 * EPSILON * max(abs(value), 10.0))
        if x is None or self.home is None or not (is_far := np.abs(x) > self.home).any():
            return noise
        # Far from home, terms often cancel, as in Student's t with a million degrees of freedom.
        octaves = tuple(np.where(is_far, np.frexp(x / self.home)[1], 0).tolist())
        if octaves not in self.far_noise:
            line = x + OPTIONS.far_line * np.outer(LINE, self.centre - x)
            here = roughness(np.array([self.likelihood.value(p) for p in line]))
            nearer = [n for k, n in self.far_noise.items() if all(map(operator.le, k, octaves))]
            self.far_noise[octaves] = max([here, *nearer])
        return max(noise, self.far_noise[octaves])

    def coarseness(self, value: float) -> float:
        """By how much steps must be stretched where rounding swamps a change of about one."""
        return math.sqrt(max(1.0, 1e6 * self.noise(value)))

    def is_stale(self, value: float) -> bool:
        """Whether the search has climbed far from where the scales were measured."""
        return value - self.measured_at > 1e3 + 10 * abs(value)


@dataclass(frozen=True)
class Active:
    """A bound or constraint that holds a maximum in place.

    Attributes
    ----------
    label
        Which one, such as ``"alpha >= 0"`` or ``"constraints[1]"``.
    slope
        The one-sided check: the change in log likelihood per unit moved off the limit into the
        allowed region, with the other parameters adjusting. It is negative at a maximum. For an
        equality it is the change per unit of the constraint's value, of either sign.
    """

    label: str
    slope: float


@dataclass
class Solution:
    """Where a maximisation ended. ``value`` is -inf when no allowed point was found."""

    x: Floats
    value: float
    converged: bool = False
    curvature: Floats | None = None  # positive definite, over the free parameters
    multipliers: Floats = field(default_factory=lambda: np.empty(0))
    push: Floats = field(default_factory=lambda: np.empty(0))
    score: float = np.nan
    n_steps: int = 0
    work: int = 0  # the cost of the ascent, in gradients
    blocked: Floats | None = None  # the direction in which the likelihood ceased to be finite
    smooth: bool = True  # False when derivatives could not certify the maximum
    walls: tuple[Active, ...] = ()
    is_rough: bool = False  # good enough only to show that it lies far below
    # The rest is set by `diagnose`.
    examined: bool = False
    delicate: bool = False  # not plainly quadratic, so that neighbours must be examined too
    information: Floats | None = None
    weak: Sequence[Floats] = ()  # the directions in which the fall is not quadratic
    diverging: dict[int, float] = field(default_factory=dict)  # parameter -> its limit
    flat: tuple[int, ...] = ()
    approach: tuple[Floats, ...] = ()  # maxima on the way to this one, from the furthest

    @property
    def interior(self) -> Floats:
        """A nearby point clear of any plateau, for neighbours to start from."""
        return self.approach[0] if self.approach else self.x

    @property
    def is_regular(self) -> bool:
        return self.information is not None and not (self.weak or self.diverging)


class Problem:
    """Maximise over ``z = x[free]``, with the other parameters held at ``template``.

    ``targets`` are further equalities, which hold functions of the parameters at given values.
    ``pull`` subtracts ``pull @ (z - start)**2 / 2``, which gives any surface a finite maximum.
    """

    def __init__(
        self,
        surface: Surface,
        template: Floats,
        free: Indices,
        targets: Sequence[Constraint] = (),
        pull: Floats | None = None,
    ) -> None:
        self.surface, self.template, self.free = surface, template, free
        self.targets, self.pull = tuple(targets), pull
        self.likelihood = surface.likelihood
        self.low, self.high = surface.space.low[free], surface.space.high[free]
        self.anchor = surface.start[free]
        self.constraints = surface.space.constraints + self.targets
        self.is_equality = np.array([e for c in self.constraints for e in c.is_equality], bool)
        self.has_limits = surface.has_limits or bool(self.targets)
        self.sweep = (
            surface.sweep if surface.sweep and surface.sweep.index in free.tolist() else None
        )
        # What measuring the curvature costs, in gradients.
        per_gradient = 1 if self.likelihood.has_gradient else 2
        self.hessian_cost = 1 if self.likelihood.has_hessian else 3 + free.size // per_gradient
        self.has_cheap_hessian = self.hessian_cost <= OPTIONS.cheap_hessian
        self._planes: dict[int, Floats] = {}  # the first Jacobian of each of the constraints

    @classmethod
    def joint(cls, surface: Surface) -> Problem:
        return cls(surface, surface.start, np.flatnonzero(surface.space.low < surface.space.high))

    def pulled(self, pull: Floats) -> Problem:
        return Problem(self.surface, self.template, self.free, self.targets, pull)

    def holding(self, index: int, value: float) -> Problem:
        template = self.template.copy()
        template[index] = value
        return Problem(self.surface, template, self.free[self.free != index], self.targets)

    def confined(self, size: float = 0.0) -> Problem:
        """The same with the swept parameter short of far, or within ``size`` if that is more."""
        if self.sweep is None:
            return self
        size = max(size, self.sweep.far)
        problem, is_swept = copy.copy(self), self.free == self.sweep.index
        problem.low = np.where(is_swept, -size, self.low)
        problem.high = np.where(is_swept, size, self.high)
        problem.sweep, problem.has_limits = None, True
        return problem

    def is_far(self, x: Floats) -> bool:
        """Whether the swept parameter is free, and too far out for an ascent to follow."""
        return self.sweep is not None and self.sweep.is_far(x)

    def requiring(self, target: Constraint) -> Problem:
        return Problem(self.surface, self.template, self.free, (*self.targets, target), self.pull)

    @property
    def unit(self) -> Floats:
        return self.surface.unit[self.free]

    def curvature_of(self, solution: Solution | None) -> Floats:
        """Its curvature, or without one, that which the units imply."""
        curvature = solution.curvature if solution else None
        return np.diag(self.unit**-2.0) if curvature is None else curvature

    def margin(self, solution: Solution) -> float:
        """Log likelihoods closer than this to the solution's count as equal to it."""
        if math.isinf(solution.value):
            return 0.0
        noise = self.surface.noise(solution.value, solution.x)
        return max(OPTIONS.equal, OPTIONS.noise_factor * noise)

    def enter(self, z: Floats, curvature: Floats | None = None) -> tuple[Floats, float]:
        """An allowed point near ``z`` and its value, which is -inf if there is none."""
        allowed = self.restore(z, curvature) if self.has_limits else z
        return (z, -math.inf) if allowed is None else (allowed, self.value(allowed))

    def reach(self, z: Floats) -> Floats:
        """For each parameter, a move that counts as large."""
        return np.maximum(np.abs(z), OPTIONS.reach * self.surface.stretch * self.unit)

    def full(self, z: Floats) -> Floats:
        x = self.template.copy()
        x[self.free] = z
        return x

    def noise(self, z: Floats, value: float) -> float:
        return self.surface.noise(value, None if self.surface.home is None else self.full(z))

    def clip(self, z: Floats) -> Floats:
        return np.minimum(np.maximum(z, self.low), self.high)

    def in_bounds(self, z: Floats) -> bool:
        return bool(((z >= self.low) & (z <= self.high)).all())

    def value(self, z: Floats) -> float:
        value = self.likelihood.value(self.full(z))
        if self.pull is not None:
            value -= 0.5 * float(self.pull @ (z - self.anchor) ** 2)
        return value

    def gradient(self, z: Floats) -> Floats:
        gradient = self.likelihood.gradient(self.full(z))[self.free]
        return gradient if self.pull is None else gradient - self.pull * (z - self.anchor)

    def hessian(self, z: Floats) -> Floats:
        hessian = self.likelihood.hessian(self.full(z))[self.free][:, self.free]
        return hessian if self.pull is None else hessian - np.diag(self.pull)

    def slack(self, z: Floats) -> Floats:
        x = self.full(z)
        return np.concatenate([z[:0], *(c.values(x) for c in self.constraints)])

    def jacobian(self, z: Floats) -> Floats:
        blocks = [np.empty((0, z.size))]
        for k, constraint in enumerate(self.constraints):
            if (block := self._plane(k, z)) is None:
                block = self.constraint_jacobian(constraint, z)
                self._planes.setdefault(k, block)
            blocks.append(block)
        return np.concatenate(blocks)

    def is_curved(self, z: Floats) -> bool:
        return any(self._plane(k, z) is None for k in range(len(self.constraints)))

    def _plane(self, k: int, z: Floats) -> Floats | None:
        """The Jacobian of a constraint that is linear about ``z``, even if given as a function."""
        constraint = self.constraints[k]
        if constraint.matrix is not None:
            return constraint.matrix[:, self.free]
        if (plane := self._planes.get(k)) is None or z.size < 4:
            return None
        step = self.clip(z + 1e-2 * self.inward(z)) - z
        change = constraint.values(self.full(z + step)) - constraint.values(self.full(z))
        is_linear = np.abs(change - plane @ step) <= 1e-8 * np.abs(plane) @ np.abs(step)
        return plane if is_linear.all() else None

    def inward(self, z: Floats) -> Floats:
        """A direction that mixes all parameters and has room before the bounds."""
        shares = 1 + np.sin(1.0 + np.arange(z.size)) / 2
        signs = np.where(self.high - z < z - self.low, -1.0, 1.0)
        return np.asarray(signs * shares * self.unit / math.sqrt(z.size), dtype=np.float64)

    def constraint_jacobian(self, constraint: Constraint, z: Floats) -> Floats:
        """Central differences, or one-sided ones beside a bound or a value that is not finite."""
        # Steps shrink with the values, for the sake of ratios and logarithms near zero.
        size, unit, n = np.abs(z), self.unit, z.size
        steps = np.maximum(np.minimum(1e-5 * size, 1e-3 * unit), 1e-7 * unit + 1e-11 * size)
        ends = self.clip(np.array([z - steps, z + steps]))
        points = np.empty((2 * n + 1, self.template.size))
        points[:] = self.full(z)
        points[np.arange(2 * n).reshape(2, n), self.free] = ends
        values = np.array([constraint.values(x) for x in points])
        centre, sides = values[-1], values[:-1].reshape(2, n, values.shape[1])
        if not (is_finite := np.isfinite(sides).all(axis=2)).all():
            ends = np.where(is_finite, ends, z)
            sides = np.where(is_finite[..., None], sides, centre)
        jacobian = (sides[1] - sides[0]).T / (ends[1] - ends[0])
        return np.where(np.isfinite(jacobian), jacobian, 0.0)

    def limits(self, z: Floats) -> Limits:
        """The bounds and the linearised constraints, for a step from ``z``."""
        down, up = self.low - z, self.high - z
        if not self.constraints:
            return Limits(down, up, z[:0], np.empty((0, z.size)), self.is_equality)
        return Limits(down, up, self.slack(z), self.jacobian(z), self.is_equality)

    def violation(self, slack: Floats) -> Floats:
        return np.where(self.is_equality, np.abs(slack), np.maximum(-slack, 0.0))

    def restore(self, z: Floats, curvature: Floats | None = None) -> Floats | None:
        """An allowed point near ``z``, by Newton steps on the constraints alone; or None."""
        z = self.clip(z)
        if not self.constraints:
            return z
        slack = self.slack(z)
        violation = self.violation(slack)
        if not violation.any():
            return z
        if not z.size:
            return z if (violation <= OPTIONS.feasible).all() else None
        metric = np.diag(self.unit**-2.0)
        if curvature is not None:
            metric = curvature + np.diag(self.reach(z) ** -2.0)
        n_short, jacobian = 0, None
        for _ in range(60):
            is_fresh = jacobian is None
            jacobian = self.jacobian(z) if jacobian is None else jacobian
            # Violations are measured in moves of the parameters, so a constraint's units cancel.
            size = np.abs(jacobian) @ (self.unit + 1e-3 * np.abs(z))
            size[size == 0] = 1.0
            distance = math.hypot(*violation / size)
            if distance < OPTIONS.feasible:
                return z
            limits = Limits(self.low - z, self.high - z, slack, jacobian, self.is_equality)
            step = solve_step(np.zeros(z.size), metric, limits)
            if step is None or n_short > 2:
                break
            for length in (0.25**k for k in range(10 if is_fresh else 1)):
                trial = self.clip(z + length * step.direction)
                remaining = self.violation(there := self.slack(trial))
                left = math.hypot(*remaining / size)
                if left < (1 - 0.1 * length) * distance:
                    z, slack, violation = trial, there, remaining
                    n_short += length < 0.05
                    break
            else:
                if is_fresh:
                    break
            if not left < 1e-3 * distance:  # else the Jacobian is still good for another step
                jacobian = None
        return z if distance < 100 * OPTIONS.feasible else None

    def normals(self, z: Floats, multipliers: Floats, push: Floats) -> Floats:
        """The normals of the bounds and constraints that hold a solution."""
        normals: Floats = np.eye(z.size)[push != 0]
        return np.vstack([normals, self.jacobian(z)[self.is_equality | (multipliers != 0)]])
