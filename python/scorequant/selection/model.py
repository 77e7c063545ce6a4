"""What all selection models can do: fit, profile, contour and sensitivity."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from .._base.arguments import Floats, Names, read_names, read_vector
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..likelihood.contour import LEVELS, run_contour
from ..likelihood.problem import Saturation
from ..likelihood.profile import run_fit, run_profile
from ..likelihood.results import ContourResult, LikelihoodFit, ProfileResult
from ..likelihood.starts import Sweep
from ..likelihood.task import Scale, Task, read_task
from .sensitivity import Sensitivity, tabulate

INTEGRATION_TOLERANCE = 1e-7
_Result = TypeVar("_Result", LikelihoodFit, ProfileResult, ContourResult)
_Terms = TypeVar("_Terms")

SIGMA = Scale("sigma", np.exp, np.log, np.exp)


def logistic_sweep(index: int, spread: float, n_missing: float) -> Sweep:
    """Values of psi from a slight effect to near certainty, for an outcome of this spread."""
    steps = np.array([0.4, 0.9, 1.6, 3.0, 6.0, 12.0])
    return Sweep(index, steps / spread, 10 + n_missing / (1 + steps**2))


@dataclass(frozen=True)
class Derivatives:
    """The gradient at a point, and the way to its Hessian from the same intermediate results."""

    gradient: Floats
    hessian: Callable[[], Floats]


class Evaluator(Generic[_Terms]):
    """Shares the work on one point between the value, the gradient and the Hessian."""

    def __init__(
        self,
        terms: Callable[[Floats], tuple[float, _Terms]],
        derivatives: Callable[[Floats, _Terms], Derivatives],
    ) -> None:
        self._terms, self._derivatives = terms, derivatives
        # Each is replaced whole, so that threads never see one point's key with another's data.
        self._valued: tuple[bytes, float, _Terms] | None = None
        self._derived: tuple[bytes, Derivatives] | None = None

    def _at(self, p: Floats) -> tuple[bytes, float, _Terms]:
        known, key = self._valued, p.tobytes()
        if known is None or known[0] != key:
            self._valued = known = (key, *self._terms(p))
        return known

    def _derive(self, p: Floats) -> Derivatives:
        known = self._derived
        if known is None or known[0] != p.tobytes():
            key, _, terms = self._at(p)
            self._derived = known = (key, self._derivatives(p, terms))
        return known[1]

    def loglik(self, p: Floats) -> float:
        return self._at(p)[1]

    def gradient(self, p: Floats) -> Floats:
        return self._derive(p).gradient

    def hessian(self, p: Floats) -> Floats:
        return self._derive(p).hessian()


class SelectionModel:
    """An observed-data likelihood whose last parameter ties response to the unseen outcome.

    Attributes
    ----------
    names
        The parameters as results report them.
    working_names, start
        The unconstrained parameters that `loglik`, `gradient` and `hessian` take, and the default
        start. They can be profiled by name too.
    """

    title: ClassVar[str]
    working_names: Names
    start: Floats
    _scales: Mapping[int, Scale]
    _facts: tuple[tuple[str, object], ...]
    _sweep: Sweep
    _saturation: Saturation | None = None
    _n_starts: tuple[int, int, int]  # for the joint fit, for each end, for each grid value

    def _evaluator(self, resolution: int) -> Evaluator[Any]:
        raise NotImplementedError

    def _is_exact(self) -> bool:
        """Whether the likelihood needs no numerical integration."""
        return True

    def _name(self, *groups: Sequence[str]) -> None:
        self.working_names = read_names([name for group in groups for name in group], "the model")

    @property
    def names(self) -> Names:
        scales = self._scales
        return tuple(scales[i].name if i in scales else n for i, n in enumerate(self.working_names))

    def __repr__(self) -> str:
        facts = ", ".join(f"{label}: {value}" for label, value in self._facts)
        return f"<{self.title}; {facts}; parameters: {', '.join(self.names)}>"

    def loglik(self, parameters: Any) -> float:
        """The observed-data log likelihood of the working parameters."""
        evaluator, p = self._resolved(parameters)
        return evaluator.loglik(p)

    def gradient(self, parameters: Any) -> Floats:
        """The analytic gradient of `loglik`."""
        evaluator, p = self._resolved(parameters)
        return evaluator.gradient(p)

    def hessian(self, parameters: Any) -> Floats:
        """The analytic Hessian of `loglik`."""
        evaluator, p = self._resolved(parameters)
        return evaluator.hessian(p)

    def _resolved(self, parameters: Any) -> tuple[Evaluator[Any], Floats]:
        p = read_vector(parameters, "parameters")
        if p.size != self.start.size:
            raise ScoreQuantError(
                f"parameters has {p.size} entries; give {list(self.working_names)}"
            )
        return self._evaluator(0), p

    def fit(
        self,
        *,
        start: Any = None,
        n_starts: int | None = None,
        seed: int = 0,
        n_threads: int | None = 1,
        progress: bool | None = None,
    ) -> LikelihoodFit:
        """Find the maximum, searching along the response effect for the highest one.

        Parameters
        ----------
        start
            Values by name for some or all parameters, or a vector in the order of ``names``.
        n_starts, seed, n_threads, progress
            As for `scorequant.profile_likelihood`. ``n_starts=1`` gives the local maximum nearest
            to the start, as other software does.
        """
        with Call("fit", n_threads, progress) as call:
            return self._run(lambda task: run_fit(task, call), start, n_starts, seed, call)

    def profile(
        self,
        interest: Any = -1,
        *,
        grid: Any = None,
        level: float = 0.95,
        start: Any = None,
        n_starts: int | None = None,
        seed: int = 0,
        n_threads: int | None = 1,
        progress: bool | None = None,
    ) -> ProfileResult:
        """Profile the response effect, any other parameter, or a function of the parameters.

        A function takes a vector in the order of ``names``. The other arguments are those of `fit`
        and of `scorequant.profile_likelihood`.
        """
        with Call("profile", n_threads, progress) as call:
            return self._run(
                lambda task: run_profile(task, interest, grid, level, call),
                start,
                n_starts,
                seed,
                call,
            )

    def contour(
        self,
        interest: Any,
        *,
        grid: Any = None,
        levels: Any = LEVELS,
        start: Any = None,
        n_starts: int | None = None,
        seed: int = 0,
        n_threads: int | None = 1,
        progress: bool | None = None,
    ) -> ContourResult:
        """Profile a pair of quantities on a grid, as `scorequant.profile_contour` does."""
        with Call("contour", n_threads, progress) as call:
            return self._run(
                lambda task: run_contour(task, interest, grid, levels, call),
                start,
                n_starts,
                seed,
                call,
            )

    def sensitivity(
        self,
        estimates: Any = None,
        *,
        grid: Any = 11,
        level: float = 0.95,
        start: Any = None,
        n_starts: int | None = None,
        seed: int = 0,
        n_threads: int | None = 1,
        progress: bool | None = None,
    ) -> Sensitivity:
        """Show how estimates change when the response effect is fixed at each value of ``grid``.

        Parameters
        ----------
        estimates
            A name, an index or a function of the parameter vector; a list of them; or a dict that
            labels them. By default, the coefficients of the outcome.

        The other arguments are those of `profile`.
        """
        profile = self.profile(
            grid=grid,
            level=level,
            start=start,
            n_starts=n_starts,
            seed=seed,
            n_threads=n_threads,
            progress=progress,
        )
        return tabulate(
            profile, self._outcome_names() if estimates is None else estimates, self._covariance
        )

    def _outcome_names(self) -> list[str]:
        return [name for name in self.names if name.startswith("out:")]

    def _covariance(self, reported: Floats) -> Floats:
        """The covariance of the other parameters with the response effect held fixed."""
        p, slopes = self._working(reported), np.ones(reported.size)
        for i, scale in self._scales.items():
            slopes[i] = scale.slope(p[i])
        covariance = np.zeros((p.size, p.size))
        covariance[:-1, :-1] = np.linalg.inv(-self._evaluator(1).hessian(p)[:-1, :-1])
        return covariance * np.outer(slopes, slopes)

    def _working(self, reported: Floats) -> Floats:
        p = np.array(reported)
        with np.errstate(all="ignore"):
            for i, scale in self._scales.items():
                p[i] = scale.work(p[i])
        return p

    def _read_start(self, start: Any) -> Floats:
        if start is None:
            return self.start
        if not hasattr(start, "keys"):
            start = read_vector(start, "start")
            if start.size != self.start.size:
                raise ScoreQuantError(f"start has {start.size} entries; give {list(self.names)}")
            start = dict(zip(self.names, start, strict=True))
        p, values = self.start.copy(), read_vector(list(dict(start).values()), "start")
        for name, value in zip(dict(start), values, strict=True):
            if name in self.working_names:
                p[self.working_names.index(name)] = value
            elif name in self.names:
                i = self.names.index(name)
                p[i] = self._working(np.full(p.size, value))[i]
            else:
                raise ScoreQuantError(
                    f"start names {name!r}; the parameters are {list(self.names)}"
                )
            if not np.isfinite(p).all():
                raise ScoreQuantError(f"start has {name}={value}; give a value inside its range")
        return p

    def _run(
        self,
        job: Callable[[Task], _Result],
        start: Any,
        n_starts: int | None,
        seed: int,
        call: Call,
    ) -> _Result:
        """Run a job, and again with more nodes for as long as they would change its numbers."""
        for resolution in range(4):
            evaluator = self._evaluator(resolution)
            task = read_task(
                evaluator.loglik,
                self._read_start(start),
                names=self.working_names,
                gradient=evaluator.gradient,
                hessian=evaluator.hessian,
                n_starts=n_starts,
                seed=seed,
                n_threads=call.n_threads,
            )
            task.problem.likelihood.is_trusted = True
            task.problem.surface.saturation = self._saturation
            if n_starts is None:
                task.search.n_joint, task.search.n_end, task.search.n_point = self._n_starts
            if n_starts != 1:
                task.search.sweep = self._sweep
            result = job(replace(task, scales=self._scales))
            error = None if self._is_exact() else self._integration_error(task, resolution)
            tolerance = max(INTEGRATION_TOLERANCE, 1e-14 * abs(result.loglik))  # or else rounding
            if error is None or error < tolerance:
                break
        fit = result if isinstance(result, LikelihoodFit) else result.fit
        problems = fit.problems
        if error is not None and not error < tolerance:
            problems += (
                f"The quadrature has an error of {error:.1g} even at its finest. "
                "Keep the grid nearer to zero.",
            )
        fit = replace(
            fit, title=self.title, facts=self._facts, integration_error=error, problems=problems
        )
        if isinstance(result, LikelihoodFit):
            return replace(result, **vars(fit))
        return replace(result, fit=fit)

    def _integration_error(self, task: Task, resolution: int) -> float:
        """The most that doubling the nodes changes the likelihood at any point that is reported."""
        finer = self._evaluator(resolution + 1)
        with np.errstate(all="ignore"):
            return max(abs(finer.loglik(found.x) - found.value) for found in task.reported)
