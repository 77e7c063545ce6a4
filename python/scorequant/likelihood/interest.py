"""The quantity to profile: one parameter, or a function of them all."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .diagnose import runs_away
from .function import LikelihoodError, call_user
from .local.problem import Problem, Solution
from .options import OPTIONS
from .space import Constraint, parameter_index
from .types import Floats, UserFunction


@dataclass(frozen=True)
class Scale:
    """A rising function of a working parameter under which it is reported."""

    name: str
    report: Callable[[Any], Any] = np.asarray
    work: Callable[[Any], Any] = np.asarray
    slope: Callable[[Any], Any] = np.ones_like


class Reported(np.ndarray[Any, Any]):
    """Parameters on the scales that results report, marked to tell them from working ones."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(Reported)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class Parameters(np.ndarray[Any, Any]):
    """The vector that a function of interest gets, which can also be indexed by name."""

    names: tuple[str, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        index = parameter_index(key, self.names, "a name") if isinstance(key, str) else key
        return np.asarray(self)[index]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]


@dataclass(frozen=True)
class Coordinate:
    """One parameter, which is held by removing it from the free ones."""

    scale: Scale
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

    def checked(self, problem: Problem, x: Floats, names: tuple[str, ...]) -> Coordinate:
        return self


@dataclass(frozen=True)
class Derived:
    """A function of the parameters, which is held by an equality constraint."""

    scale: Scale
    function: UserFunction
    names: tuple[str, ...]
    low: float = -math.inf
    high: float = math.inf
    index: None = None

    def of(self, x: Floats) -> float:
        return float(call_user(self.function, "interest", x, self.names, ()))

    def gradient(self, problem: Problem, x: Floats) -> Floats:
        return np.asarray(problem.constraint_jacobian(self._target(0.0), x[problem.free])[0])

    def held(self, problem: Problem, value: float) -> Problem:
        return problem.requiring(self._target(value))

    def limit(self, problem: Problem, solution: Solution) -> float:
        value = self.of(solution.x)
        if solution.diverging and solution.approach:
            near, nearer = map(self.of, solution.approach[-2:])
            unit = float(np.linalg.norm(self.gradient(problem, solution.interior) * problem.unit))
            if sign := runs_away(near, nearer, value, OPTIONS.reach * unit):
                return sign * math.inf
        return value

    def checked(self, problem: Problem, x: Floats, names: tuple[str, ...]) -> Derived:
        """Refuse a function with no profile about the maximum ``x``; name one that has no name."""
        if not math.isfinite(value := self.of(x)):
            remedy = "That is the maximum; give a function that is finite there."
            raise LikelihoodError.at(x, self.names, f"interest is {value}", remedy)
        z = x[problem.free]
        moves = (size * problem.inward(z) for size in (1, -1, 30, -30, 1000, -1000))
        points = (problem.full(problem.clip(z + move)) for move in moves)
        if (moved := next((point for point in points if self.of(point) != value), None)) is None:
            remedy = "Give a continuous function of the free parameters."
            raise LikelihoodError.at(x, self.names, "interest is constant", remedy)
        used = [names[i] for i in problem.free[self.gradient(problem, moved) != 0]]
        label = f"f({', '.join(used if len(used) < 5 else [*used[:3], '...'])})"
        return self if self.scale.name else replace(self, scale=Scale(label))

    def _target(self, value: float) -> Constraint:
        return Constraint(lambda x: np.array([self.of(x) - value]), np.array([True]), ("interest",))


Interest = Coordinate | Derived
