"""What all selection models can do: fit, profile, tabulate and predict."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from .._base.arguments import Floats, Names, check_aligned, read_matrix, read_names, read_vector
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..likelihood.arguments import LikelihoodModel, Structure, read_model
from ..likelihood.describe import describe_profile
from ..likelihood.interest import Parameters, Reported, Scale
from ..likelihood.profile import LEVELS, run_contour, run_fit, run_intervals, run_profile
from ..likelihood.results import ContourResult, LikelihoodFit, ProfileIntervals, ProfileResult
from .formulas import FormulaData
from .prediction import Prediction
from .sampling import RobustModel, Sampling
from .sensitivity import Sensitivity, grid_with_zero, tabulate
from .sweep import EffectSweep

INTEGRATION_TOLERANCE = 1e-7
_Result = TypeVar("_Result", bound=Any)
_Terms = TypeVar("_Terms")

SIGMA = Scale("sigma", np.exp, np.log, np.exp)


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

    Every model takes these, with one entry for each row (for `Dropout`, each subject):

    - ``weights``: how many identical units a row stands for.
    - ``sampling_weights``: inverse chances of being sampled, on any scale.
    - ``clusters``: labels of groups of rows that are not independent.
    - ``robust=True``: sandwich errors, which the last two imply. Likelihood-ratio thresholds are
      then multiplied by the design effect, as Rao and Scott do.

    Every call that maximises takes these ``options``:

    - ``start``: values by name for some or all parameters, or a vector in the order of ``names``.
    - ``fixed``: parameters to hold, by name, such as ``{"rho": 0}``.
    - ``n_starts``, ``seed``, ``n_threads``, ``progress``: as for `scorequant.profile_likelihood`.
      ``n_starts=1`` gives the local maximum nearest to the start, as other software does.

    Attributes
    ----------
    names, start
        The parameters as results report them, and the default start.
    working_names, working_start
        The unconstrained parameters that the search uses. They can be profiled by name too.
    """

    title: ClassVar[str]
    working_names: Names
    working_start: Floats
    _scales: Mapping[int, Scale]
    _facts: tuple[tuple[str, object], ...]
    _sweep: EffectSweep
    _sampling: Sampling
    _designs: dict[str, tuple[Floats, Names]]  # x, and z if it has the same rows
    _formulas: dict[str, Any] | None = None  # how to build those from a data frame
    _n_random = 0  # starts besides the sweep, which is enough for a normal outcome

    def _evaluator(self, resolution: int) -> Evaluator[Any]:
        raise NotImplementedError

    def _row_logliks(self, resolution: int, p: Floats) -> Floats:
        raise NotImplementedError

    def _predict(self, p: Floats, designs: dict[str, Floats]) -> Prediction:
        raise NotImplementedError

    def _is_exact(self) -> bool:
        """Whether the likelihood needs no numerical integration."""
        return True

    def _name(self, *groups: Sequence[str]) -> None:
        self.working_names = read_names([name for group in groups for name in group], "the model")

    def _outcome_names(self) -> list[str]:
        return [name for name in self.names if name.startswith("out:")]

    @property
    def names(self) -> Names:
        scales = self._scales
        return tuple(scales[i].name if i in scales else n for i, n in enumerate(self.working_names))

    @property
    def start(self) -> Floats:
        start = self.working_start.copy()
        for i, scale in self._scales.items():
            start[i] = scale.report(start[i])
        return start.view(Reported)

    def __repr__(self) -> str:
        facts = ", ".join(f"{label}: {value}" for label, value in self._facts)
        return f"<{self.title}; {facts}; parameters: {', '.join(self.names)}>"

    def loglik(self, parameters: Any, *, working: bool | None = None) -> float:
        """The observed-data log likelihood.

        ``parameters`` is a fit, a dict by name, or a vector. A result's ``parameters`` and
        ``start`` know that they are in ``names``. Any other vector is in ``working_names``, unless
        ``working=False``.
        """
        with np.errstate(all="ignore"):
            return self._evaluator(0).loglik(self._read_all(parameters, working)[0])

    def gradient(self, parameters: Any, *, working: bool | None = None) -> Floats:
        """The analytic gradient of `loglik`, in the parameters that it takes."""
        p, working = self._read_all(parameters, working)
        with np.errstate(all="ignore"):
            return np.asarray(self._evaluator(0).gradient(p) / self._slopes(p, working))

    def hessian(self, parameters: Any, *, working: bool | None = None) -> Floats:
        """The analytic Hessian of `loglik`, in the parameters that it takes."""
        (p, working), evaluator = self._read_all(parameters, working), self._evaluator(0)
        slopes = self._slopes(p, working)
        bends = self._slopes(p + 1e-20j, working).imag * 1e20  # the complex step is exact
        with np.errstate(all="ignore"):
            matrix = evaluator.hessian(p) - np.diag(evaluator.gradient(p) * bends / slopes)
            return np.asarray(matrix / np.outer(slopes, slopes))

    def _slopes(self, p: Any, working: bool) -> Any:
        slopes = np.ones_like(p)
        for i, scale in {}.items() if working else self._scales.items():
            slopes[i] = scale.slope(p[i])
        return slopes

    def _read_values(self, given: Any, argument: str, names: Names) -> dict[int, float]:
        """Working values by index, from values by name or a vector in the order of ``names``."""
        given = given.estimates if isinstance(given, LikelihoodFit) else given
        if isinstance(given, Mapping) or any(
            isinstance(k, str) for k in getattr(given, "keys", tuple)()
        ):
            names, given = tuple(dict(given)), list(dict(given).values())
        numbers, values = read_vector(given, argument).tolist(), {}
        if len(numbers) != len(names):
            raise ScoreQuantError(f"{argument} has {len(numbers)} entries; give {list(names)}")
        for name, number in zip(names, numbers, strict=True):
            if name in self.working_names:
                values[self.working_names.index(name)] = number
                continue
            if name not in self.names:
                raise ScoreQuantError(f"{argument} names {name!r}; give some of {list(self.names)}")
            with np.errstate(all="ignore"):
                value = float(self._scales[i := self.names.index(name)].work(number))
            if argument == "parameters" and i == self._sweep.index:  # a fit can end on a limit
                value = float(np.clip(value, -self._sweep.steps[-1], self._sweep.steps[-1]))
            if not np.isfinite(value):
                raise ScoreQuantError(
                    f"{argument} has {name}={number}; give a value inside its range, or name "
                    f"{self.working_names[i]}"
                )
            values[i] = value
        return values

    def _read_all(self, parameters: Any, working: bool | None = None) -> tuple[Floats, bool]:
        """The working parameters, and whether they were given as such."""
        if working is None:
            is_named = isinstance(parameters, LikelihoodFit) or hasattr(parameters, "keys")
            working = not (is_named or isinstance(parameters, Reported | Parameters))
        names = self.working_names if working else self.names
        values = self._read_values(parameters, "parameters", names)
        if missing := [name for i, name in enumerate(names) if i not in values]:
            raise ScoreQuantError(f"parameters lacks {missing}; give a value for each")
        return np.array([values[i] for i in range(len(names))]), working

    def fit(self, **options: Any) -> LikelihoodFit:
        """Find the maximum, searching along the response effect for the highest one."""
        return self._run("fit", run_fit, **options)

    def profile(
        self, interest: Any = -1, *, grid: Any = None, level: float = 0.95, **options: Any
    ) -> ProfileResult:
        """Profile the response effect, any other parameter, or a function of the parameters.

        The arguments are those of `scorequant.profile_likelihood`.
        """

        def job(model: LikelihoodModel, call: Call) -> ProfileResult:
            return describe_profile(*run_profile(model, interest, grid, level, call), float(level))

        return self._run("profile", job, **options)

    def intervals(
        self, interest: Any = None, *, level: float = 0.95, **options: Any
    ) -> ProfileIntervals:
        """The profile intervals of all parameters, or of a list or dict of quantities."""
        return self._run("intervals", lambda m, c: run_intervals(m, interest, level, c), **options)

    def contour(
        self, interest: Any, *, grid: Any = None, levels: Any = LEVELS, **options: Any
    ) -> ContourResult:
        """Profile a pair of quantities on a grid, as `scorequant.profile_contour` does."""
        return self._run(
            "contour", lambda m, c: run_contour(m, interest, grid, levels, c), **options
        )

    def sensitivity(
        self, estimates: Any = None, *, grid: Any = 11, level: float = 0.95, **options: Any
    ) -> Sensitivity:
        """Show how estimates change when the response effect is fixed at each value of ``grid``.

        Parameters
        ----------
        estimates
            A name, an index or a function of the parameters; a list of them; or a dict that
            labels them. By default, the coefficients of the outcome.
        grid
            The effects, or how many to spread over its confidence set and missing at random.
        """

        def job(model: LikelihoodModel, call: Call) -> Sensitivity:
            free = [model.names[i] for i in model.problem.free]
            given = (
                [n for n in self._outcome_names() if n in free] if estimates is None else estimates
            )
            wanted = model.read_interests(given, "an entry of estimates")
            profiler, values = run_profile(model, -1, grid, level, call, grid_with_zero)
            return tabulate(profiler, values, wanted, float(level))

        return self._run("sensitivity", job, **options)

    def predict(
        self, parameters: Any = None, data: Any = None, *, x: Any = None, z: Any = None
    ) -> Prediction:
        """Expected outcomes, and chances of being observed, for the model's rows or for new ones.

        Parameters
        ----------
        parameters
            As for `loglik`. By default the model is fitted.
        data, x, z
            New rows: a data frame for a model built from formulas, or else regressors.
        """
        given = {role: one for role, one in (("x", x), ("z", z)) if one is not None}
        if data is not None and self._formulas is not None and not given:
            table = FormulaData(data)
            given = {role: table.apply(spec, "data") for role, spec in self._formulas.items()}
        elif data is not None or (given and given.keys() != self._designs.keys()):
            raise ScoreQuantError(
                f"give new rows as {' and '.join(f'{role}=' for role in self._designs)}, or as "
                "data= if the model was built from formulas"
            )
        check_aligned(given)
        designs = {}
        for role, one in given.items():
            names = self._designs[role][1]
            designs[role] = read_matrix(one, role, select=names, finite=False)[0].astype(float)
            if designs[role].shape != (len(designs["x"]), len(names)):
                raise ScoreQuantError(
                    f"{role} has shape {designs[role].shape}; give the columns {list(names)} for "
                    "each new row"
                )
        p, _ = self._read_all(self.fit() if parameters is None else parameters, working=False)
        with np.errstate(all="ignore"):
            return self._predict(p, designs)

    def _run(
        self,
        title: str,
        job: Callable[[LikelihoodModel, Call], _Result],
        *,
        start: Any = None,
        fixed: Any = None,
        n_starts: int | None = None,
        seed: int = 0,
        n_threads: int | None = 1,
        progress: bool | None = None,
    ) -> _Result:
        """Run a job, and again with more nodes for as long as they would change its numbers."""
        first = self.working_start.copy()
        for i, value in self._read_values(
            {} if start is None else start, "start", self.names
        ).items():
            first[i] = value
        held = self._read_values({} if fixed is None else fixed, "fixed", self.names)
        with Call(title, n_threads, progress) as call, np.errstate(all="ignore"):
            for resolution in range(4):
                evaluator = self._evaluator(resolution)
                model = read_model(
                    evaluator.loglik,
                    first,
                    call.n_threads,
                    Structure(self._scales, self._sweep, self._n_random),
                    names=self.working_names,
                    gradient=evaluator.gradient,
                    hessian=evaluator.hessian,
                    fixed=held,
                    n_starts=n_starts,
                    seed=seed,
                )
                if self._sampling.is_robust:
                    rows = partial(self._row_logliks, resolution)
                    model = RobustModel(
                        **vars(model), sandwich=partial(self._sampling.sandwich, rows)
                    )
                result = job(model, call)
                if self._is_exact():
                    return self._signed(result, None, ())
                finer = self._evaluator(resolution + 1)
                error = max(abs(finer.loglik(found.x) - found.value) for found in model.reported)
                if error < max(INTEGRATION_TOLERANCE, 1e-14 * abs(model.reported[-1].value)):
                    return self._signed(result, error, ())
        problem = f"The quadrature has an error of {error:.1g} even at its finest."
        return self._signed(result, error, (f"{problem} Keep the grid nearer to zero.",))

    def _signed(self, result: _Result, error: float | None, problems: tuple[str, ...]) -> _Result:
        """The result with the model's title, facts and integration error in its fit."""
        if not isinstance(result, LikelihoodFit):
            part = "profile" if isinstance(result, Sensitivity) else "fit"
            return replace(result, **{part: self._signed(getattr(result, part), error, problems)})
        return replace(
            result,
            title=self.title,
            facts=self._facts + self._sampling.facts + result.facts,
            integration_error=error,
            problems=result.problems + problems,
        )


def sampling_columns(table: FormulaData, options: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """The options with columns' names resolved, and the rows that have any weight."""
    resolved, counts = dict(options), table.all_rows
    for role in {"weights", "sampling_weights", "clusters"} & options.keys():
        resolved[role] = table.column(options[role], role)
        if role != "clusters" and resolved[role] is not None:
            counts = counts & (read_vector(resolved[role], role, counts.size) != 0)
    return resolved, counts
