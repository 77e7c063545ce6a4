"""A pyhf workspace whose Fisher information is the report's.

HistFactory offers free factors on whole samples, and unit Gaussian constraints. So a nuisance with
a constraint of its own becomes a ``normsys`` or a ``histosys``. Every other parameter becomes a
``normfactor``: on the processes that it scales, or else on a sample that holds its slope. What is
left of the prior becomes an auxiliary channel.
"""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._base.arguments import Floats
from .._base.errors import ScoreQuantError
from .._base.files import write_atomically
from ..report.information import InformationReport
from ..report.sources import read_observed
from .templates import Templates, templates_of

# A slope within this share of a multiple of the yields is that multiple. It allows for float32.
_PROPORTIONAL = 1e-6
# Enough for a Poisson count to stand for a Gaussian, and few enough that rounding spares MINUIT.
_AUXILIARY_COUNT = 1000.0


@dataclass
class _Sample:
    """``yields`` at the reference point, where its normfactors multiply to ``factor``."""

    name: str
    yields: Floats
    errors: Floats | None
    factor: float = 1.0
    normfactors: list[str] = field(default_factory=list)
    shifts: dict[str, Floats] = field(default_factory=dict)

    def spec(self) -> dict[str, Any]:
        data = self.yields / self.factor
        modifiers = [_modifier(name, "normfactor", None) for name in self.normfactors]
        for name, shift in self.shifts.items():
            rate = _common_rate(shift, self.yields)
            # pyhf interpolates a normsys by a polynomial, whose slope drifts for large rates.
            if rate is not None and abs(rate) <= 1:
                ends = {"hi": float(np.exp(rate)), "lo": float(np.exp(-rate))}
                modifiers.append(_modifier(name, "normsys", ends))
            else:
                step = shift / self.factor
                shapes = {"hi_data": (data + step).tolist(), "lo_data": (data - step).tolist()}
                modifiers.append(_modifier(name, "histosys", shapes))
        return {"name": self.name, "data": data.tolist(), "modifiers": modifiers}


def _modifier(name: str, kind: str, data: Any) -> dict[str, Any]:
    return {"name": name, "type": kind, "data": data}


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _common_rate(slopes: Floats, yields: Floats) -> float | None:
    """The number that ``yields`` must be multiplied by to give ``slopes``, if there is one."""
    if not yields.any():
        return None
    rate = float((slopes * np.sign(yields)).sum() / np.abs(yields).sum())
    fits = np.abs(slopes - rate * yields) <= _PROPORTIONAL * np.abs(rate * yields)
    return rate if fits.all() else None


def _own_constraints(report: InformationReport) -> dict[int, float]:
    """The prior sigma of each column that a unit Gaussian parameter can stand for."""
    root = report._model.prior_root
    sizes = np.linalg.norm(root, axis=0)
    directions = root / np.where(sizes > 0, sizes, 1)
    alone = np.count_nonzero(np.abs(directions.T @ directions) > 1e-12, axis=0) == 1
    # Such a parameter counts in units of its constraint, which a reported one must not.
    return {
        column: 1 / sizes[column]
        for column in np.flatnonzero(alone).tolist()
        if column in report.nuisance or np.isclose(sizes[column], 1, rtol=1e-12, atol=0)
    }


def _flat_columns(report: InformationReport) -> set[int]:
    """Nuisances to hold still, because all that they do to the bins others do too."""
    filled = report.yields > 0
    deviations = np.sqrt(report.yields[filled])
    prior_root = report._model.prior_root
    root = np.vstack([report.slopes[filled] / deviations[:, None], prior_root])
    sizes = np.sqrt(np.diag(report.information_unbinned))
    total = np.append(deviations / np.linalg.norm(deviations), np.zeros(len(prior_root)))
    span, flat = total[:, None] * report._model.fixed_total, set()
    for column in report.nuisance:
        size = max(sizes[column], np.linalg.norm(root[:, column])) or 1.0
        direction = root[:, column] / size
        rest = direction - span @ (span.T @ direction)
        if column in report.redundant or np.linalg.norm(rest) < 1e-9:
            flat.add(column)
        else:
            span = np.column_stack([span, rest / np.linalg.norm(rest)])
    return flat


class _Builder:
    """The samples of the main channel, as parameters are added one by one."""

    def __init__(self, templates: Templates) -> None:
        self.templates, self.report = templates, templates.report
        sums = zip(templates.processes, templates.yields, templates.yield_errors, strict=True)
        self.processes = [_Sample(name, yields, errors) for name, yields, errors in sums]
        self.slope_samples: list[_Sample] = []
        self.references: dict[int, float] = {}

    @property
    def samples(self) -> list[_Sample]:
        return [*self.processes, *self.slope_samples]

    @property
    def yields(self) -> Floats:
        return np.stack([process.yields for process in self.processes])

    def add_constrained(self, column: int, name: str, sigma: float) -> None:
        shifts = sigma * self.templates.slopes[:, :, column]
        moved = np.flatnonzero(shifts.any(axis=1)).tolist()
        for process in moved or [0]:
            self.processes[process].shifts[name] = shifts[process]

    def scale_processes(self, column: int, name: str) -> bool:
        """Put a normfactor on whole processes, if that is all that the parameter does."""
        slopes = self.templates.slopes[:, :, column]
        moved = slopes.any(axis=1)
        rate = _common_rate(slopes[moved], self.yields[moved])
        if rate is None or rate <= 0:
            return False
        rate = float(f"{rate:.7g}")
        # staterror adds up the samples without their factors, and needs that sum to be positive.
        if rate != 1 and (self.yields < 0).any():
            return False
        for process in np.flatnonzero(moved):
            self.processes[process].factor /= rate
            self.processes[process].normfactors.append(name)
        self.references[column] = 1 / rate
        return True

    def add_slope_sample(self, column: int, name: str) -> None:
        slopes = self.templates.slopes[:, :, column]
        slope = slopes.sum(axis=0)
        rest = self.yields.sum(axis=0) - slope
        touched = [self.processes[process] for process in np.flatnonzero(slopes.any(axis=1))]
        # A slope that can be part of the yield is a signal, and is absent at zero.
        is_signal = (
            column in self.report.interest
            and not any(process.normfactors for process in touched)
            and slope.sum() > 0.9 * np.abs(slope).sum()
            and bool(np.all(rest[self.report.yields > 0] > 0))
        )
        if is_signal:
            for process, part in zip(self.processes, slopes, strict=True):
                process.yields = process.yields - part
        self.references[column] = float(is_signal)
        title = _unused(name if is_signal else f"{name}_slope", [s.name for s in self.samples])
        errors = np.zeros_like(slope) if is_signal else None
        self.slope_samples.append(_Sample(title, slope, errors, normfactors=[name]))

    def specs(self, staterror: str | None) -> list[dict[str, Any]]:
        specs = [sample.spec() for sample in self.samples]
        if staterror is not None:
            pairs = zip(self.samples, specs, strict=True)
            present = [(sample.errors, spec) for sample, spec in pairs if sample.errors is not None]
            nominal = np.sum([spec["data"] for _, spec in present], axis=0)
            scale = nominal / np.where(self.report.yields > 0, self.report.yields, 1)
            for errors, spec in present:
                modifier = _modifier(staterror, "staterror", (errors * scale).tolist())
                spec["modifiers"].append(modifier)
        return specs


def _auxiliary_samples(
    report: InformationReport, references: dict[int, float], names: list[str]
) -> list[dict[str, Any]]:
    """One bin for each constraint: a count ``N + √N r·θ`` has the information ``r rᵀ``."""
    columns = [column for column in references if report._model.prior_root[:, column].any()]
    if not columns:
        return []
    root = report._model.prior_root[:, columns]
    slopes = np.sqrt(_AUXILIARY_COUNT) * root[root.any(axis=1)]
    base = _AUXILIARY_COUNT - slopes @ [references[column] for column in columns]
    samples = [
        _Sample(f"prior_{names[column]}", slope, None, normfactors=[names[column]])
        for column, slope in zip(columns, slopes.T, strict=True)
    ]
    return [sample.spec() for sample in (_Sample("prior", base, None), *samples)]


def _settings(name: str, reference: float, sigma: float, fixed: bool) -> dict[str, Any]:
    # Near or lopsided bounds distort MINUIT's errors by several percent.
    bounds = [reference - 20 * sigma, reference + 20 * sigma]
    return {"name": name, "inits": [reference], "bounds": [bounds], "fixed": fixed}


def to_pyhf(
    source: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    observed: Any = None,
    channel: str = "bins",
    nonnegative: bool = False,
) -> dict[str, Any]:
    """Return a workspace for ``pyhf.Workspace``, whose fit gets the report's ``sigma``.

    It has one measurement for each parameter of interest, named after it. Parameters start at the
    reference point. Those of interest keep the units of their columns.

    Parameters
    ----------
    source
        A report, a result that holds one, or `Templates` for one sample for each process.
    path
        Also write the workspace to this JSON file.
    observed
        The count in each bin. By default the expected yields: the Asimov data.
    channel
        The channel's name.
    nonnegative
        Bound the parameters of interest at zero, as the default test statistic of
        ``pyhf.infer.hypotest`` requires.
    """
    templates = templates_of(source, "background")
    report, model = templates.report, templates.report._model
    if not np.isfinite(report.sigma).all():
        raise ScoreQuantError(
            "these bins cannot separate the parameters, so no fit to them converges; "
            "use more bins, or give a prior"
        )
    names = list(report.names or (f"column_{index}" for index in range(report.slopes.shape[1])))
    constrained, flat = _own_constraints(report), _flat_columns(report)
    builder = _Builder(templates)
    free = [column for column in (*report.interest, *report.nuisance) if column not in constrained]
    for column in free:
        if not builder.scale_processes(column, names[column]):
            builder.add_slope_sample(column, names[column])
    for column, sigma in constrained.items():
        builder.add_constrained(column, names[column], sigma)

    # A nuisance that shares its effect with a fixed one has no sigma of its own in the report.
    information = np.diag(report.information_binned)
    spans = 10 / np.sqrt(np.where(information > 0, information, 1))
    sigmas = np.where(np.isfinite(report.column_sigmas), report.column_sigmas, spans).tolist()
    parameters = [
        _settings(
            names[column], builder.references.get(column, 0.0), sigmas[column], column in flat
        )
        for column in dict.fromkeys([*report.interest, *free])
    ]
    if nonnegative:
        for settings in parameters[: len(report.interest)]:
            settings["bounds"][0][0] = 0.0
    if model.fixed_total:
        total = _unused("normalisation", names)
        parameters.append({"name": total, "inits": [1.0], "bounds": [[0.0, 2.0]]})
        for sample in builder.samples:
            sample.normfactors.append(total)

    # pyhf cuts a staterror's name at a slash.
    staterror = _unused(f"staterror_{channel}".replace("/", "_"), names)
    samples = {channel: builder.specs(staterror if model.mc_uncertainty else None)}
    counts = {channel: read_observed(observed, report).tolist()}
    if auxiliary := _auxiliary_samples(report, builder.references, names):
        samples[f"{channel}_prior"] = auxiliary
        counts[f"{channel}_prior"] = [_AUXILIARY_COUNT] * len(auxiliary[0]["data"])
    workspace = {
        "channels": [{"name": name, "samples": specs} for name, specs in samples.items()],
        "observations": [{"name": name, "data": data} for name, data in counts.items()],
        "measurements": [
            {"name": names[column], "config": {"poi": names[column], "parameters": parameters}}
            for column in report.interest
        ],
        "version": "1.0.0",
    }
    if path is not None:
        write_atomically(path, json.dumps(workspace, indent=1, allow_nan=False) + "\n")
    return workspace
