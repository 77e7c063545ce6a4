"""The best labels for the rows at hand."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from .. import _core
from .._base.arguments import Floats, Labels, read_integer, read_labels, read_n_bins
from .._base.display import Result, Summary, show
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.criteria import Criterion, resolve
from ..data.sample import read_sample, require_plain
from ..limits import MAX_RESTARTS
from ..report.information import InformationReport, build_report
from ..rule.quantizer import Quantizer


@dataclass(frozen=True, kw_only=True)
class DExchangeConfig:
    """Settings of the exchange solver.

    Parameters
    ----------
    seed
        What the call's ``seed`` is, if it gives none.
    initializer_restarts
        Seeded starts within each search. They run on a small summary of a large table.
    solver_restarts
        Independent searches, of which the best is kept.
    max_scans
        Passes over all rows that one descent may take before it gives up on stability.
    """

    seed: int = 0
    initializer_restarts: int = 8
    solver_restarts: int = 1
    max_scans: int = 10_000

    def __post_init__(self) -> None:
        ranges = {
            "seed": (0, 2**64 - 1),
            "initializer_restarts": (1, MAX_RESTARTS),
            "solver_restarts": (1, MAX_RESTARTS),
            "max_scans": (1, 2**63 - 1),
        }
        for name, (low, high) in ranges.items():
            vars(self)[name] = read_integer(getattr(self, name), name, low, high)


_DEFAULT_CONFIG = DExchangeConfig()


def seeded(config: DExchangeConfig, seed: int | None) -> DExchangeConfig:
    """Return the config with a call's ``seed``."""
    if seed is None:
        return config
    if config.seed not in (0, seed):
        raise ScoreQuantError("seed is given twice, here and in config; drop the one in config")
    return replace(config, seed=seed)


@dataclass(frozen=True, eq=False, repr=False)
class GeometryReport(Result):
    """How far the labels are from the nearest-mean rule of their own metric.

    Attributes
    ----------
    metric
        The criterion's gradient: the inverse information, or ``L.T @ inv(S) @ L`` if profiled.
    violating_moves
        Pairs of a distinct row and another cell whose mean is nearer than the row's own.
    maximum_positive_violation
        The largest such difference of squared distances.
    """

    metric: Floats
    violating_moves: int
    maximum_positive_violation: float

    def summary(self) -> Summary:
        facts = [(name.replace("_", " "), value) for name, value in vars(self).items()]
        return Summary("Nearest-mean geometry", facts[1:])


@dataclass(frozen=True, eq=False, repr=False)
class ProfiledGeometryReport(GeometryReport):
    """The geometry of a profiled partition, with the bound on its violations.

    In a stable partition, no move from cell a to b violates the geometry by more than
    ``w * q_aa * (1 / W_a + 1 / W_b)``, with ``q_aa`` the row's squared distance from its mean
    in the inverse information.

    Attributes
    ----------
    maximum_theoretical_bound
        The largest of those bounds.
    maximum_bound_residual
        The largest violation less its own bound. Only rounding can make it positive.
    bound_certified
        Whether the partition is exchange-stable, so that the bound applies.
    """

    maximum_theoretical_bound: float
    maximum_bound_residual: float
    bound_certified: bool


@dataclass(frozen=True, eq=False, repr=False)
class PartitionResult(Result):
    """Labels for the rows of one table.

    Attributes
    ----------
    labels
        Each row's cell, numbered by first appearance.
    objective
        The log determinant of the binned, profiled information, in the data's units.
    retention
        The share of the unbinned information that is kept.
    ceiling
        With one parameter of interest, an objective that no partition of these rows into this
        many cells exceeds. Otherwise ``None``.
    report
        The full `InformationReport` of the labels.
    exchange_stable
        Whether no single row can move to advantage. False if ``max_scans`` ran out.
    scans, accepted_moves, objective_history
        The passes over all rows, the rows moved, and the rising objective of the descent that
        gave the labels.
    geometry, profiled_geometry
        The first under `DOptimality`, the second under `ProfiledDOptimality`.
    """

    labels: Labels
    objective: float
    retention: float
    ceiling: float | None
    report: InformationReport
    exchange_stable: bool
    scans: int
    accepted_moves: int
    objective_history: Floats
    geometry: GeometryReport | None
    profiled_geometry: ProfiledGeometryReport | None
    config: DExchangeConfig
    _rule: Mapping[str, Any] | None
    _fingerprint: int | None

    @property
    def n_bins(self) -> int:
        """The number of cells. None is empty."""
        return self.report.n_bins

    @property
    def criterion(self) -> Criterion:
        """The criterion that was maximised."""
        return self.report.criterion

    @property
    def sigma(self) -> Floats:
        """The expected uncertainty of each parameter of interest."""
        return self.report.sigma

    @property
    def gap(self) -> float | None:
        """``ceiling - objective``: the most, in nats, that any other labels could add."""
        return None if self.ceiling is None else self.ceiling - self.objective

    @property
    def profiled_report(self) -> InformationReport | None:
        """`report`, if the criterion is profiled."""
        return self.report if self.report.nuisance else None

    @property
    def information_partitioned(self) -> Floats:
        """The binned information matrix, prior included."""
        return self.report.information_binned

    @property
    def cell_weights(self) -> Floats:
        """Each cell's total weight."""
        return self.report.yields

    @property
    def cell_score_means(self) -> Floats:
        """Each cell's weighted mean score."""
        return self.report.slopes / self.report.yields[:, None]

    def compile_quantizer(self) -> Quantizer:
        """Return the nearest-mean rule that gives every training row its label.

        An exchange-stable D partition is always such a rule. A profiled one is not, even at the
        global optimum, so it is refused.
        """
        if self._rule is not None:
            return Quantizer(names=self.report.names, **self._rule)
        if self.report.nuisance:
            cause = "a profiled partition has no canonical inductive compilation"
        elif not self.exchange_stable:
            cause = "these labels are no rule, since max_scans ran out before they were stable"
        else:
            cause = "some cells are too close together for a rule in floats to tell apart"
        raise ScoreQuantError(f"{cause}; use fit_quantizer for a rule that bins new events")

    def summary(self) -> Summary:
        inner = self.report.summary()
        facts, problems = list(inner.facts), list(inner.problems)
        if self.gap is not None:
            facts.insert(1, ("gap to the ceiling", f"{self.gap:.2g} nat"))
        facts += [("objective", show(self.objective)), ("exchange-stable", self.exchange_stable)]
        if not self.exchange_stable:
            problems.insert(0, "The budget ran out while moves still gained. Raise max_scans.")
        return Summary(f"A partition of {inner.title}", facts, problems)

    def table(self) -> Mapping[str, Any]:
        return self.report.table()


def optimize_partition(
    data: Any,
    *,
    n_bins: int,
    weights: Any = None,
    criterion: Criterion | None = None,
    config: DExchangeConfig | None = None,
    initial_labels: Any = None,
    seed: int | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> PartitionResult:
    """Label these rows so that ``n_bins`` cells keep the most information.

    Every step raises the objective, and the labels end exchange-stable. Identical rows share a
    cell, and a row of zero weight follows the nearest one. To bin events that are not in
    ``data``, use `fit_quantizer`.

    Parameters
    ----------
    data
        Scores as an array, a data frame or a `ScoreSample`.
    n_bins
        The number of cells.
    weights
        Each row's expected yield, zero or more.
    criterion
        `DOptimality` (the default) or `ProfiledDOptimality`.
    config
        The solver's settings.
    initial_labels
        Where the first restart descends from, in place of its search. Identical rows take the
        label of the first of them.
    seed
        0 by default. The same seed gives the same labels, on any number of threads.
    n_threads, progress
        As for `information_report`.
    """
    n_bins = read_n_bins(n_bins)
    config = _DEFAULT_CONFIG if config is None else config
    if not isinstance(config, DExchangeConfig):
        raise ScoreQuantError(
            f"config must be a DExchangeConfig, not {config!r}; fit_quantizer takes the others"
        )
    config = seeded(config, seed)
    sample = read_sample(data, weights, initial_labels=initial_labels)
    model = resolve(criterion, sample.names, sample.scores.shape[1])
    require_plain(sample, model.mc_uncertainty, "optimize_partition")
    if initial_labels is not None:
        initial_labels = read_labels(initial_labels, "initial_labels", len(sample), n_bins)
    with Call("optimize_partition", n_threads, progress) as call:
        found = _core.optimize_partition(sample, model, n_bins, config, initial_labels, call)

    report = build_report(found["report"], model)
    metric = found["report"]["binned"]["metric"]
    violations = (metric, found["violating_moves"], found["maximum_violation"])
    bound = (found["maximum_bound"], found["maximum_residual"], found["stable"])
    return PartitionResult(
        labels=found["labels"],
        objective=report.objective,
        retention=report.retention,
        ceiling=found["ceiling"],
        report=report,
        exchange_stable=found["stable"],
        scans=found["scans"],
        accepted_moves=found["moves"],
        objective_history=found["history"],
        geometry=None if model.nuisance else GeometryReport(*violations),
        profiled_geometry=ProfiledGeometryReport(*violations, *bound) if model.nuisance else None,
        config=config,
        _rule=found["rule"],
        _fingerprint=found["fingerprint"],
    )
