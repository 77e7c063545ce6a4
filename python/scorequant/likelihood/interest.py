"""The quantity to profile: one parameter, or a function of them all."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .diagnosis import runs_away
from .function import LikelihoodError, call_user
from .problem import Problem, Solution
from .space import Constraint
from .types import Floats, UserFunction


@dataclass(frozen=True)
class Coordinate:
    """One parameter, which is held by removing it from the free ones."""

    name: str
    index: int
    low: float
    high: float

    def of(self, x: Floats) -> float:
        return float(x[self.index])

    def gradient(self, problem: Problem, x: Floats) -> Floats:
        return np.where(problem.free == self.index, 1.0, 0.0)

    def held(self, problem: Problem, value: float) -> Problem:
        return problem.holding(self.index, value)

    def limit(self, problem: Problem, solution: Solution) -> float:
        return solution.diverging.get(self.index, self.of(solution.x))


@dataclass(frozen=True)
class Derived:
    """A function of the parameters, which is held by an equality constraint."""

    name: str
    function: UserFunction
    names: tuple[str, ...]
    low: float = -math.inf
    high: float = math.inf

    def of(self, x: Floats) -> float:
        return float(call_user(self.function, "interest", x, self.names, ()))

    def gradient(self, problem: Problem, x: Floats) -> Floats:
        return np.asarray(problem.constraint_jacobian(self._target(0.0), x[problem.free])[0])

    def held(self, problem: Problem, value: float) -> Problem:
        return problem.requiring(self._target(value))

    def limit(self, problem: Problem, solution: Solution) -> float:
        value = self.of(solution.x)
        if solution.diverging and solution.approach:
            near, nearer = map(self.of, solution.approach)
            span = 10 * float(np.linalg.norm(self.gradient(problem, solution.tame) * problem.unit))
            if sign := runs_away(near, nearer, value, span):
                return sign * math.inf
        return value

    def check(self, problem: Problem, x: Floats) -> None:
        """Refuse a function that has no profile about the maximum ``x``."""
        if not math.isfinite(value := self.of(x)):
            remedy = "That is the maximum; give a function that is finite there."
            raise LikelihoodError.at(x, self.names, f"interest is {value}", remedy)
        z = x[problem.free]
        moves = (size * problem.inward(z) for size in (1, -1, 30, -30, 1000, -1000))
        if all(self.of(problem.full(problem.clip(z + move))) == value for move in moves):
            remedy = "Give a continuous function of the free parameters."
            raise LikelihoodError.at(
                x, self.names, "interest is constant about the maximum", remedy
            )

    def _target(self, value: float) -> Constraint:
        return Constraint(lambda x: np.array([self.of(x) - value]), np.array([True]), (self.name,))


Interest = Coordinate | Derived
