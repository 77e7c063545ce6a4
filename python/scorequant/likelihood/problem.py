"""One maximisation: the likelihood over the parameters that are left free."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .function import Likelihood
from .space import Constraint, Space
from .steps import Limits, solve_step
from .types import Floats, Indices

EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Saturation:
    """A model's parameter, such as atanh(rho), that is as good as infinite past ``size``.

    Knowing that spares the costly diagnosis of a very stiff surface. ``straighten`` is a function
    of it in which the other parameters approach their limits linearly.
    """

    index: int
    size: float
    straighten: Callable[[Any], Any]


@dataclass
class Surface:
    """A likelihood on its space, with the scales that make the search independent of units."""

    likelihood: Likelihood
    space: Space
    start: Floats
    unit: Floats  # a move of this size in one parameter changes the likelihood by about one
    measured_noise: float = 0.0
    measured_at: float = 0.0  # the log likelihood where units and noise were measured
    stretch: float = 1.0  # the coarseness there
    home: Floats | None = None  # the sizes of the parameters up to which that noise is trusted
    saturation: Saturation | None = None
    far_noise: dict[bytes, float] = field(default_factory=dict)

    def noise(self, value: float, x: Floats | None = None) -> float:
        """The rounding error of a log likelihood of about this value, at ``x`` if that is given."""
        shrunk = min(1.0, (abs(value) + 1e4) / (abs(self.measured_at) + 1e-300))
        noise = max(self.measured_noise * shrunk, 2 * EPSILON * max(abs(value), 10.0))
        if x is None or self.home is None or not (is_far := np.abs(x) > self.home).any():
            return noise
        # Far from home, terms often cancel, as in Student's t with a million degrees of freedom.
        octaves = np.where(is_far, np.frexp(x / self.home)[1], 0).tobytes()
        if octaves not in self.far_noise:
            line = [x * (1 - 1e-9 * k**1.5 * is_far) for k in range(1, 8)]
            values = [
                self.likelihood.value(np.clip(p, self.space.low, self.space.high)) for p in line
            ]
            residuals = np.array(values) - values[0]
            if np.isfinite(residuals).all():
                places = np.arange(1, 8) ** 1.5
                residuals -= np.polyval(np.polyfit(places, residuals, 2), places)
            self.far_noise[octaves] = float(np.nan_to_num(2 * residuals.std()))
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
    blocked: Floats | None = None  # the direction in which the likelihood ceased to be finite
    smooth: bool = True  # False when derivatives could not certify the maximum
    walls: tuple[Active, ...] = ()
    # The rest is set by `diagnosis`.
    examined: bool = False
    delicate: bool = False  # not plainly quadratic, so that neighbours must be examined too
    information: Floats | None = None  # only at a regular maximum
    diverging: dict[int, float] = field(default_factory=dict)  # parameter -> its limit
    flat: tuple[int, ...] = ()
    approach: tuple[Floats, ...] = ()  # the maxima under a light and a very light pull

    @property
    def tame(self) -> Floats:
        """A nearby point clear of any plateau, for neighbours to start from."""
        return self.approach[0] if self.approach else self.x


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
        self.is_equality = np.concatenate(
            [np.empty(0, dtype=bool), *(c.is_equality for c in self.constraints)]
        )
        self.is_curved = any(c.matrix is None for c in self.constraints)

    @classmethod
    def joint(cls, surface: Surface) -> Problem:
        return cls(surface, surface.start, np.flatnonzero(surface.space.low < surface.space.high))

    def pulled(self, pull: Floats) -> Problem:
        return Problem(self.surface, self.template, self.free, self.targets, pull)

    def holding(self, index: int, value: float) -> Problem:
        template = self.template.copy()
        template[index] = value
        return Problem(self.surface, template, self.free[self.free != index], self.targets)

    def requiring(self, target: Constraint) -> Problem:
        return Problem(self.surface, self.template, self.free, (*self.targets, target), self.pull)

    @property
    def unit(self) -> Floats:
        return self.surface.unit[self.free]

    def is_saturated(self, x: Floats, share: float = 1.0) -> bool:
        saturation = self.surface.saturation
        return saturation is not None and abs(x[saturation.index]) >= share * saturation.size

    def reach(self, z: Floats) -> Floats:
        """For each parameter, a move that counts as large."""
        return np.maximum(np.abs(z), 10 * self.surface.stretch * self.unit)

    def full(self, z: Floats) -> Floats:
        x = self.template.copy()
        x[self.free] = z
        return x

    def noise(self, z: Floats, value: float) -> float:
        return self.surface.noise(value, self.full(z))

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
        if not self.constraints:
            return np.empty(0)
        x = self.full(z)
        return np.concatenate([c.values(x) for c in self.constraints])

    def jacobian(self, z: Floats) -> Floats:
        blocks = [self.constraint_jacobian(c, z) for c in self.constraints]
        return np.vstack(blocks) if blocks else np.empty((0, z.size))

    def constraint_jacobian(self, constraint: Constraint, z: Floats) -> Floats:
        if constraint.matrix is not None:
            return constraint.matrix[:, self.free]
        x = self.full(z)
        centre = constraint.values(x)
        # Steps shrink with the values, for the sake of ratios and logarithms near zero.
        steps = np.maximum(
            np.clip(1e-5 * np.abs(z), 1e-7 * self.unit, 1e-3 * self.unit), 1e-11 * np.abs(z)
        )
        jacobian = np.empty((centre.size, z.size))
        for k, i in enumerate(self.free):
            sides = []
            for end in (max(z[k] - steps[k], self.low[k]), min(z[k] + steps[k], self.high[k])):
                x[i] = end
                values = constraint.values(x)
                sides.append((end, values) if np.isfinite(values).all() else (z[k], centre))
            x[i] = z[k]
            jacobian[:, k] = (sides[1][1] - sides[0][1]) / (sides[1][0] - sides[0][0])
        return np.nan_to_num(jacobian)

    def limits(self, z: Floats) -> Limits:
        """The bounds and the linearised constraints, for a step from ``z``."""
        down, up = self.low - z, self.high - z
        return Limits(down, up, self.slack(z), self.jacobian(z), self.is_equality)

    def violation(self, slack: Floats) -> Floats:
        return np.where(self.is_equality, np.abs(slack), np.maximum(-slack, 0.0))

    def restore(self, z: Floats, curvature: Floats | None = None) -> Floats | None:
        """An allowed point near ``z``, by Newton steps on the constraints alone; or None."""
        z = self.clip(z)
        if not self.constraints:
            return z
        violation = self.violation(self.slack(z))
        if not violation.any():
            return z
        if not z.size:
            return z if (violation <= 1e-12).all() else None
        metric = np.diag(self.unit**-2.0)
        if curvature is not None:
            metric = curvature + np.diag(self.reach(z) ** -2.0)
        n_short = 0
        for _ in range(60):
            limits = self.limits(z)
            # Violations are measured in moves of the parameters, so a constraint's units cancel.
            size = np.abs(limits.jacobian) @ (self.unit + 1e-3 * np.abs(z))
            size[size == 0] = 1.0
            distance = np.linalg.norm(violation / size)
            if distance < 1e-12:
                return z
            step = solve_step(np.zeros(z.size), metric, limits)
            if step is None or n_short > 2:
                break
            for length in 0.25 ** np.arange(10):
                trial = self.clip(z + length * step.direction)
                remaining = self.violation(self.slack(trial))
                if np.linalg.norm(remaining / size) < (1 - 0.1 * length) * distance:
                    z, violation, n_short = trial, remaining, n_short + (length < 0.05)
                    break
            else:
                break
        return z if distance < 1e-10 else None

    def normals(self, z: Floats, multipliers: Floats, push: Floats) -> Floats:
        """The normals of the bounds and constraints that hold a solution."""
        normals: Floats = np.eye(z.size)[push != 0]
        if not self.constraints:
            return normals
        rows: Floats = self.jacobian(z)[self.is_equality | (multipliers != 0)]
        return np.vstack([normals, rows])
