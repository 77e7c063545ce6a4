"""`Workspace`: a binned model in several channels, as HistFactory and pyhf define it."""

import gzip
import json
import os
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from .. import _core
from .._base.arguments import Floats, Names, read_mapping, read_vector
from .._base.display import Result, Summary
from .._base.errors import ScoreQuantError
from .._base.files import write_atomically
from .._base.threads import Call
from ..data.histograms import Flow, read_edges, write_hist
from ..likelihood.results import ProfileResult
from . import inference
from .histograms import spec_from_histograms
from .impacts import NuisanceRanking
from .layout import START, Layout
from .merge import merge_spec, read_cuts
from .profile import profile
from .results import Exclusion, ExpectedSensitivity, WorkspaceFit
from .schema import Spec, read_spec, write_spec


def _read_number(value: Any, argument: str) -> float:
    return float(read_vector([value], argument, 1)[0])


def _read_channel_edges(edges: Any, sizes: Mapping[str, int]) -> dict[str, Floats]:
    edges = read_mapping(edges, "edges", "{channel: edges}")
    if unknown := [name for name in edges if name not in sizes]:
        raise ScoreQuantError(f"edges names channel {unknown[0]!r}; the channels are {list(sizes)}")
    read = {}
    for name in filter(edges.__contains__, sizes):
        values = read[name] = read_edges(edges[name], f"edges[{name!r}]")
        if len(values) != sizes[name] + 1:
            raise ScoreQuantError(f"edges[{name!r}] has {len(values)} edges for {sizes[name]} bins")
        values.flags.writeable = False
    return read


class Workspace(Result):
    """A HistFactory model with its data. Its likelihood is pyhf's, and it needs no pyhf.

    Parameters
    ----------
    source
        pyhf's JSON as a dict, the path of a ``.json`` or ``.json.gz`` file, or a
        ``pyhf.Workspace``.
    measurement
        Which measurement's settings to use, by name or position. By default the first.
    edges
        ``{channel: bin edges}``, for figures and for `rebin`. pyhf's format holds none.

    Attributes
    ----------
    channels
        ``{channel: number of bins}``.
    edges
        ``{channel: bin edges}``, for the channels whose edges are known.
    measurement, interest
        The name of the measurement in use, and of its parameter of interest.
    parameters
        The names of all parameters, in pyhf's order.
    """

    def __init__(
        self, source: Any, *, measurement: str | int | None = None, edges: Any = None
    ) -> None:
        if isinstance(source, Workspace):
            measurement = source.measurement if measurement is None else measurement
            source, edges = source._spec, source.edges if edges is None else edges
        self._spec: Spec = source if isinstance(source, Spec) else read_spec(source)
        names = [entry["name"] for entry in self._spec.measurements]
        place = names.index(measurement) if measurement in names else measurement or 0
        if place not in range(len(names)):
            raise ScoreQuantError(f"measurement is {measurement!r}; the measurements are {names}")
        self._measurement = self._spec.measurements[int(place)]
        self._layout = Layout(self._spec, self._measurement)
        self.measurement: str = self._measurement["name"]
        self.interest: str = self._measurement["config"]["poi"]
        self.parameters: Names = self._layout.names
        self.channels = dict(self._layout.channels)
        self.edges: dict[str, Floats] = _read_channel_edges(edges, self.channels)

    @classmethod
    def from_histograms(
        cls,
        channels: Any,
        *,
        signal: Any,
        rates: Any = None,
        free: Any = None,
        variations: Any = None,
        observed: Any = None,
        flow: Flow = "refuse",
    ) -> Self:
        """Build a model whose parameter of interest, ``mu``, scales the signal.

        Parameters
        ----------
        channels
            ``{channel: {process: histogram}}``. A histogram is a `hist` or `uproot` object, whose
            variances become a ``staterror``; the pair of ``np.histogram``; or an array of exact
            yields. One of several dimensions is unrolled in C order.
        signal
            The process, or the list of them, that ``mu`` scales.
        rates
            ``{parameter: {process: relative change}}``, with a unit Gaussian constraint. A change
            ``r`` gives the factors ``1 + r`` and ``1 / (1 + r)``, or it may be a pair of changes,
            up and down. ``{parameter: {channel: {process: change}}}`` tells channels apart.
        free
            ``{parameter: [process, ...]}``: normalisations with no constraint.
        variations
            ``{parameter: {channel: {process: (up, down)}}}``: histograms at plus and minus one
            standard deviation. A down side of None mirrors the up side.
        observed
            ``{channel: histogram}``. By default the Asimov data at ``mu = 1``.
        flow
            What to do with events in an underflow or overflow: ``"refuse"`` them, ``"fold"`` them
            into the outer bins, or ``"drop"`` them.
        """
        spec, edges = spec_from_histograms(
            channels, signal, rates, free, variations, observed, flow
        )
        return cls(spec, edges=edges)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Workspace, measurement=self.measurement, edges=self.edges), (self.spec,)

    @property
    def _core(self) -> _core.BinnedLikelihood:
        return self._layout.core

    @property
    def spec(self) -> dict[str, Any]:
        """The model as pyhf's JSON, in a new dict."""
        return write_spec(self._spec)

    @property
    def observed(self) -> dict[str, Floats]:
        """``{channel: counts}``."""
        return {name: self._spec.observations[name].copy() for name in self.channels}

    @property
    def signal(self) -> dict[str, Names]:
        """``{channel: the samples that the parameter of interest acts on}``."""
        return {
            name: tuple(
                s.name for s in samples if any(m.name == self.interest for m in s.modifiers)
            )
            for name, samples in self._spec.channels.items()
        }

    def to_json(self) -> str:
        """Return the model as pyhf's JSON."""
        try:
            return json.dumps(self.spec, allow_nan=False)
        except ValueError:
            raise ScoreQuantError("JSON cannot hold an infinite bound; make it finite") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write pyhf's JSON, compressed if the name ends in ``.gz``. It does not hold `edges`."""
        content = (self.to_json() + "\n").encode()
        is_compressed = os.fspath(path).endswith(".gz")
        write_atomically(path, gzip.compress(content, 6, mtime=0) if is_compressed else content)

    def merged(self, cuts: Mapping[str, Any]) -> Self:
        """Return the model with neighbouring bins added up.

        Counts and templates add, uncertainties add in quadrature, and the settings of per-bin
        parameters follow.

        Parameters
        ----------
        cuts
            ``{channel: numbers of the edges that stay}``, from 0 to its number of bins. Other
            channels stay as they are.
        """
        kept = read_cuts(cuts, self.channels)
        edges = {name: values[kept[name]] for name, values in self.edges.items()}
        return type(self)(merge_spec(self._spec, kept), measurement=self.measurement, edges=edges)

    def _point(self, parameters: Any) -> Floats:
        parameters = getattr(parameters, "estimates", parameters)
        values = self._layout.table[:, START].copy()
        if isinstance(parameters, Mapping):
            places = {name: place for place, name in enumerate(self.parameters)}
            if unknown := [name for name in parameters if name not in places]:
                raise ScoreQuantError(f"the model has no parameter {unknown[0]!r}; see .parameters")
            given = read_vector(list(parameters.values()), "parameters")
            values[[places[name] for name in parameters]] = given
        elif parameters is not None:
            values = read_vector(parameters, "parameters")
            if len(values) != len(self.parameters):
                raise ScoreQuantError(
                    f"parameters has {len(values)} values; the model has {len(self.parameters)}"
                )
        return self._layout.point(values)

    def loglik(self, parameters: Any = None) -> float:
        """Return the log likelihood of the observed data: pyhf's ``logpdf``.

        ``parameters`` is a fit, a vector in the order of `parameters`, or a dict by name. Those
        not given are at their starting values.
        """
        return self._core.peak - self._core.loss_at(self._point(parameters))

    def yields(self, parameters: Any = None) -> dict[str, dict[str, Floats]]:
        """Return ``{channel: {sample: yields}}``, with ``parameters`` as for `loglik`."""
        channels = zip(
            self._spec.channels.items(), self._core.yields(self._point(parameters)), strict=True
        )
        return {
            name: {sample.name: row for sample, row in zip(samples, rows, strict=True)}
            for (name, samples), rows in channels
        }

    def yield_errors(self, fit: WorkspaceFit | None = None) -> dict[str, Floats]:
        """Return ``{channel: uncertainty of the total yields}``, to first order.

        It follows from a fit's covariance, or without one from the constraints.
        """
        if fit is not None and getattr(fit, "names", None) != self.parameters:
            raise ScoreQuantError("fit must be what this workspace's fit() returned")
        errors, ends = (
            inference.yield_errors(self._layout, fit),
            np.cumsum([*self.channels.values()]),
        )
        return dict(zip(self.channels, np.split(errors, ends[:-1]), strict=True))

    def to_hist(self, parameters: Any = None) -> dict[str, Any]:
        """Return ``{channel: hist.Hist}``, with the axes ``process`` and ``bin``.

        ``parameters`` are as for `loglik`. Variances are those of ``staterror`` and ``shapesys``,
        scaled with the yields.
        """
        histograms = {}
        for name, by_sample in self.yields(parameters).items():
            samples, yields = self._spec.channels[name], np.array([*by_sample.values()])
            nominal = np.array([sample.contents[0] for sample in samples])
            scales = np.divide(yields, nominal, out=np.ones_like(yields), where=nominal != 0)
            variances = scales**2 * [(sample.errors**2).sum(axis=0) for sample in samples]
            histograms[name] = write_hist([*by_sample], yields, variances, self.edges.get(name))
        return histograms

    @cached_property
    def _fittable(self) -> Layout:
        """The layout, once it is known that a fit can start."""
        yields = inference.total_yields(self._layout, self._point({}))
        counts = np.concatenate(list(self.observed.values()))
        start = self._layout.table[self._layout.shared, START]
        if (is_void := (yields <= 0) & (counts > 0)).any() and np.isinf(self._core.loss(start)):
            index = int(is_void.argmax())
            raise ScoreQuantError(
                f"{self._layout.name_bin(index)} has a count of {counts[index]:g} but expects "
                f"{yields[index]:g}, so the data have no likelihood; merge that bin"
            )
        return self._layout

    def sensitivity(self, mu: float = 1.0, *, progress: bool | None = None) -> ExpectedSensitivity:
        """Return the expected sigma, interval, significance and limit, before any fit to data.

        The Asimov data are those of the nuisances' starting values, with the parameter of
        interest at ``mu``, or at zero for the limit.
        """
        with Call("sensitivity", 1, progress) as call:
            return inference.sensitivity(self._layout, _read_number(mu, "mu"), call)

    def _covariance(self, fitted: Floats, errors: Floats) -> Floats:
        with Call("covariance", 1, False) as call:
            return inference.covariance(self._layout, fitted, errors, call)

    def fit(self, *, progress: bool | None = None) -> WorkspaceFit:
        """Fit the observed data. The result is a `LikelihoodFit`, whose ``loglik`` is pyhf's."""
        with Call("fit", 1, progress) as call:
            later = partial(partial, self._covariance)
            return inference.fit(self._fittable, call, later)

    def cls(self, mu: float = 1.0, *, progress: bool | None = None) -> Exclusion:
        """Return CLs at one value of the parameter of interest, as ``pyhf.infer.hypotest`` does."""
        if (value := _read_number(mu, "mu")) < 0:
            raise ScoreQuantError(f"mu must be zero or more, not {mu}")
        with Call("cls", 1, progress) as call:
            return inference.cls(self._fittable, value, call)

    def upper_limit(self, level: float = 0.95, *, progress: bool | None = None) -> Exclusion:
        """Return the observed and expected CLs upper limits, wherever they lie."""
        if not 0.5 < (confidence := _read_number(level, "level")) < 1:
            raise ScoreQuantError(f"level must be between 0.5 and 1, such as 0.95, not {level}")
        with Call("upper limit", 1, progress) as call:
            return inference.upper_limit(self._fittable, confidence, call)

    def profile(
        self,
        interest: Any = None,
        *,
        grid: Any = None,
        level: float = 0.95,
        n_starts: int = 1,
        progress: bool | None = None,
    ) -> ProfileResult:
        """Profile the likelihood of the observed data, starting from `fit`.

        Factors of one bin are profiled too, but are not listed among the result's nuisances.

        Parameters
        ----------
        interest
            A parameter's name, or a function of ``{name: value}`` for those that are not factors
            of one bin. By default the parameter of interest.
        grid, level, n_starts, progress
            As for `profile_likelihood`.
        """
        options = {"grid": grid, "level": level, "n_starts": n_starts, "progress": progress}
        return profile(self._spec, self._measurement, self._fittable, interest, **options)

    def rank_nuisances(
        self, *, n_threads: int | None = None, progress: bool | None = None
    ) -> NuisanceRanking:
        """Rank the nuisances by how far the estimate moves in refits with each held at ±1 sigma.

        The parameter of interest has no bounds here, since one would hide the moves.
        """
        _, name, _ = inference.interest_of(self._fittable)
        config = self._measurement["config"]
        settings = {entry["name"]: entry for entry in config["parameters"]}
        unbounded = {"name": self.interest, "bounds": [[-np.inf, np.inf]]}
        settings[self.interest] = settings.get(self.interest, {}) | unbounded
        config = config | {"parameters": list(settings.values())}
        model = Workspace(self._spec._replace(measurements=[{"name": name, "config": config}]))
        fitted = model.fit(progress=progress)
        with Call("rank nuisances", n_threads, progress) as call:
            return inference.rank_nuisances(model._layout, fitted, call)

    def summary(self) -> Summary:
        facts = [
            ("measurement", self.measurement),
            ("parameter of interest", self.interest or None),
            ("parameters", f"{len(self.parameters)}, of which {len(self._layout.shared)} shared"),
        ]
        size = f"{sum(self.channels.values())} bins in {len(self.channels)} channel"
        return Summary(f"Workspace of {size}{'s' * (len(self.channels) > 1)}", facts)

    def table(self) -> Mapping[str, Any]:
        return {
            "channel": list(self.channels),
            "bins": list(self.channels.values()),
            "samples": [len(samples) for samples in self._spec.channels.values()],
            "expected": [float(rows.sum()) for rows in self._core.yields(self._point({}))],
            "observed": [float(counts.sum()) for counts in self.observed.values()],
        }
