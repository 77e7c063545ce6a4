"""The arguments that all likelihood calls share, checked and put in working form."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._base.arguments import read_integer, read_names, read_vector
from .._base.errors import ScoreQuantError
from ..limits import MAX_GRID_POINTS, MAX_PARAMETERS, MAX_RESTARTS
from .function import Likelihood
from .interest import Coordinate, Derived, Interest
from .problem import Problem, Solution, Surface
from .space import Space, parameter_index, parse_bounds, parse_constraints
from .starts import Search
from .types import Floats, UserFunction


@dataclass(frozen=True)
class Scale:
    """A rising function of a working parameter under which it is reported."""

    name: str
    report: Callable[[Any], Any] = np.asarray
    work: Callable[[Any], Any] = np.asarray
    slope: Callable[[Any], Any] = np.ones_like


@dataclass(frozen=True)
class Task:
    """A joint problem, how hard to search it, and how to report its parameters."""

    problem: Problem
    search: Search
    scales: Mapping[int, Scale] = field(default_factory=dict)
    reported: list[Solution] = field(default_factory=list)  # filled with what results are made of

    @property
    def names(self) -> tuple[str, ...]:
        working = self.problem.likelihood.names
        return tuple(self.scales[i].name if i in self.scales else n for i, n in enumerate(working))

    def report(self, x: Floats) -> Floats:
        """Working parameters, along the last axis, as they are reported."""
        reported = np.array(x)
        for i, scale in self.scales.items():
            reported[..., i] = scale.report(x[..., i])
        return reported

    def read_interest(self, interest: Any) -> tuple[Interest, Scale]:
        """Resolve an index, a name or a function of the reported parameters."""
        space, working = self.problem.surface.space, self.problem.likelihood.names
        if callable(interest):
            name = getattr(interest, "__name__", "")
            name = name if name.isidentifier() else "function"
            return Derived(name, lambda x: interest(self.report(x)), working), Scale(name)
        if isinstance(interest, list | tuple | np.ndarray):
            if np.ndim(interest) != 1 or len(interest) != 1:
                raise ScoreQuantError(
                    f"interest is {interest!r}. Give one index, name or function; "
                    "profile_contour takes two."
                )
            return self.read_interest(interest[0])
        is_working = interest in working and interest not in self.names
        index = parameter_index(interest, working if is_working else self.names, "interest")
        if space.low[index] == space.high[index]:
            raise ScoreQuantError(f"interest is {working[index]}, which bounds fixes. Widen them.")
        scale = Scale(working[index])
        scale = scale if is_working else self.scales.get(index, scale)
        return Coordinate(scale.name, index, space.low[index], space.high[index]), scale


def read_task(
    loglik: UserFunction,
    start: Any,
    *,
    names: Any = None,
    gradient: UserFunction | None = None,
    hessian: UserFunction | None = None,
    bounds: Any = None,
    constraints: Any = None,
    n_starts: int | None = None,
    seed: int = 0,
    n_threads: int = 1,
) -> Task:
    """Check the arguments of `profile_likelihood` and its relatives."""
    for role, function in (("loglik", loglik), ("gradient", gradient), ("hessian", hessian)):
        if not callable(function) and (function is not None or role == "loglik"):
            raise ScoreQuantError(f"{role} is {function!r}. Give a function of one vector.")
    x, labels = _read_start(start, names)
    low, high = parse_bounds(bounds, labels)
    x = np.clip(x, low, high)
    space = Space(low, high, parse_constraints(constraints, x, labels))
    likelihood = Likelihood(loglik, gradient, hessian, labels, space.excuses)
    unit = np.minimum(np.where(x == 0, 0.01, 0.01 * np.abs(x)), (high - low) / 4)
    rng = np.random.default_rng(read_integer(seed, "seed", 0, 2**64 - 1))
    counts = (13, 5, 2)
    if n_starts is not None:
        counts = (count := read_integer(n_starts, "n_starts", 1, MAX_RESTARTS), count, count)
    return Task(Problem.joint(Surface(likelihood, space, x, unit)), Search(*counts, rng, n_threads))


def _read_start(start: Any, names: Any) -> tuple[Floats, tuple[str, ...]]:
    labels = None if names is None else read_names(names, "names")
    if hasattr(start, "keys"):
        given = dict(start)
        if any(isinstance(key, str) for key in given) or isinstance(start, Mapping):
            given = dict(zip(read_names(list(given), "start"), given.values(), strict=True))
            labels = labels or tuple(given)
            if set(labels) != set(given):
                raise ScoreQuantError(f"start has {list(given)} but names has {list(labels)}.")
            start = [given[label] for label in labels]
    x = read_vector([start] if isinstance(start, numbers.Real) else start, "start").copy()
    if not 1 <= x.size <= MAX_PARAMETERS:
        raise ScoreQuantError(f"start has {x.size:,} parameters; give 1 to {MAX_PARAMETERS:,}.")
    if labels is not None and len(labels) != x.size:
        raise ScoreQuantError(f"names has {len(labels)} entries for the {x.size} of start.")
    return x, labels or tuple(f"x{i}" for i in range(x.size))


def read_level(level: Any, argument: str = "level") -> float:
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise ScoreQuantError(f"{argument} is {level!r}. Give a probability, such as 0.95.")
    return float(level)


def read_grid(grid: Any, default: int, argument: str = "grid") -> Floats | int:
    """The values to profile at, or how many to choose."""
    if grid is None or isinstance(grid, int | np.integer):
        return read_integer(default if grid is None else grid, argument, 0, MAX_GRID_POINTS)
    values = read_vector([grid] if isinstance(grid, numbers.Real) else grid, argument).copy()
    if values.size > MAX_GRID_POINTS:
        raise ScoreQuantError(
            f"{argument} has {values.size:,} values; the limit is {MAX_GRID_POINTS:,}."
        )
    return values
