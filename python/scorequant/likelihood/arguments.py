"""The arguments that all likelihood calls share, checked and put in working form."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._base.arguments import read_integer, read_names, read_vector
from .._base.errors import ScoreQuantError
from ..limits import MAX_GRID_POINTS, MAX_PARAMETERS, MAX_RESTARTS
from .diagnose import identified_root
from .interest import Coordinate, Derived, Interest, Parameters, Reported, Scale
from .local.likelihood import Likelihood
from .local.problem import Problem, Solution, Surface, Sweep
from .options import OPTIONS
from .space import Space, parameter_index, parse_bounds, parse_constraints
from .starts import Search
from .types import Floats, Mask


@dataclass(frozen=True)
class Structure:
    """What a built-in model knows about its likelihood."""

    scales: Mapping[int, Scale] = field(default_factory=dict)
    sweep: Sweep | None = None
    n_random: int = OPTIONS.n_random


@dataclass(frozen=True)
class LikelihoodModel:
    """A joint problem, how hard to search it, and how to report its parameters."""

    problem: Problem
    search: Search
    structure: Structure
    names: tuple[str, ...]
    reported: list[Solution]  # filled with what results are made of

    def report(self, x: Floats) -> Floats:
        """Working parameters, along the last axis, as they are reported."""
        reported = np.array(x)
        for i, scale in self.structure.scales.items():
            reported[..., i] = scale.report(x[..., i])
        return reported.view(Reported) if self.structure.scales else reported

    def error_root(self, problem: Problem, solution: Solution) -> tuple[Floats, Mask]:
        """A root of the working parameters' covariance, and those of them that it describes."""
        return identified_root(problem, solution)

    def design_effect(self, best: Solution, interests: Sequence[Interest]) -> float:
        """The factor on likelihood-ratio thresholds, for a model whose rows are not independent."""
        return 1.0

    def read_interests(self, given: Any, argument: str = "interest") -> list[Interest]:
        """Resolve indices, names and functions, given alone, in a list or in a dict by label."""
        if isinstance(given, Mapping):
            return [self._interest(one, str(label), argument) for label, one in given.items()]
        if isinstance(given, list | tuple) or np.ndim(given) == 1:
            return [found for one in given for found in self.read_interests(one, argument)]
        return [self._interest(given, "", argument)]

    def _interest(self, given: Any, label: str, argument: str) -> Interest:
        space, working = self.problem.surface.space, self.problem.likelihood.names
        if callable(given):

            def function(x: Floats) -> Any:
                parameters = self.report(x).view(Parameters)
                parameters.names = self.names
                return given(parameters)

            name = getattr(given, "__name__", "")
            return Derived(Scale(label or name * name.isidentifier()), function, working)
        is_working = given in working and given not in self.names
        index = parameter_index(given, working if is_working else self.names, argument)
        if space.low[index] == space.high[index]:
            raise ScoreQuantError(
                f"{argument} is {self.names[index]}, which bounds fixes, or fixed does. Release it."
            )
        scale = Scale(working[index])
        scale = scale if is_working else self.structure.scales.get(index, scale)
        scale = replace(scale, name=label or scale.name)
        return Coordinate(scale, index, space.low[index], space.high[index])


def read_model(
    loglik: Any,
    start: Any,
    n_threads: int,
    structure: Structure | None = None,
    *,
    names: Any = None,
    gradient: Any = None,
    hessian: Any = None,
    bounds: Any = None,
    fixed: Any = None,
    constraints: Any = None,
    n_starts: int | None = None,
    seed: int = 0,
) -> LikelihoodModel:
    """Check the arguments of `profile_likelihood` and its relatives."""
    if hasattr(getattr(loglik, "model", loglik), "loglike") and not callable(loglik):
        loglik, start, names, bounds = _read_statsmodels(loglik, start, names, bounds)
    given = {"loglik": loglik, "gradient": gradient, "hessian": hessian}
    functions = {role: one for role, one in given.items() if one is not None or role == "loglik"}
    for role, function in functions.items():
        if not callable(function):
            raise ScoreQuantError(f"{role} is {function!r}. Give a function of one vector.")
    x, labels = _read_start(start, names)
    low, high = parse_bounds(bounds, labels)
    if not (fixed is None or hasattr(fixed, "items")):
        raise ScoreQuantError(f"fixed is {fixed!r}. Give a dict from parameters to their values.")
    for key, value in () if fixed is None else fixed.items():
        i = parameter_index(key, labels, "a key of fixed")
        if not low[i] <= read_vector([value], f"fixed[{key!r}]")[0] <= high[i]:
            raise ScoreQuantError(f"fixed has {labels[i]}={value}, outside its bounds. Widen them.")
        low[i] = high[i] = value
    x = np.clip(x, low, high)
    space = Space(low, high, parse_constraints(constraints, x, labels))
    likelihood = Likelihood(functions, labels, space, is_trusted=structure is not None)
    structure = structure or Structure()
    unit = np.minimum(np.where(x == 0, 0.01, 0.01 * np.abs(x)), (high - low) / 4)
    rng = np.random.default_rng(read_integer(seed, "seed", 0, 2**64 - 1))
    if n_starts is not None:
        n_starts = read_integer(n_starts, "n_starts", 1, MAX_RESTARTS)
    return LikelihoodModel(
        Problem.joint(Surface(likelihood, space, x, unit, structure.sweep)),
        Search(n_starts, structure.n_random, rng, n_threads),
        structure,
        tuple(structure.scales.get(i, Scale(name)).name for i, name in enumerate(labels)),
        reported=[],
    )


def _read_statsmodels(given: Any, start: Any, names: Any, bounds: Any) -> tuple[Any, ...]:
    """A model or its results. Their derivatives are left, since some are of the mean."""
    fitted = given if hasattr(given, "params") else given.fit(disp=0)
    model, estimates = fitted.model, np.asarray(fitted.params, dtype=np.float64)
    own = list(getattr(model, "param_names", None) or model.data.param_names)
    if estimates.shape != (len(own),) or not math.isclose(model.loglike(estimates), fitted.llf):
        raise ScoreQuantError(
            f"the loglike of this {type(model).__name__} does not take the parameters that its "
            "fit reports. Give a function of one vector, and a start."
        )
    is_state_space = hasattr(model, "untransform_params")

    def loglik(p: Floats) -> Any:
        # Outside the range of its transform, such as the stationary region, it returns nonsense.
        image = model.transform_params(model.untransform_params(p)) if is_state_space else p
        try:
            return model.loglike(p) if np.allclose(image, p) else -math.inf
        except np.linalg.LinAlgError:
            return math.nan

    names = own if names is None else names
    if bounds is None or isinstance(bounds, Mapping):
        variances = [i for i, name in enumerate(own) if is_state_space and "sigma2" in name]
        bounds = dict.fromkeys(variances, (0, None)) | dict(bounds or {})
    return loglik, estimates if start is None else start, names, bounds


def _read_start(start: Any, names: Any) -> tuple[Floats, tuple[str, ...]]:
    if start is None:
        raise ScoreQuantError("start is missing. Give a vector, or a dict from names to values.")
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
