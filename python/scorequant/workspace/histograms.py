"""A workspace from the histograms of several channels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.arguments import Floats, Names, read_mapping, read_names, read_vector
from .._base.errors import ScoreQuantError
from ..data.histograms import Flow, read_templates
from ..data.processes import process_index, process_name
from .bounds import bounded_spec
from .draft import SampleDraft, Setting
from .schema import Spec


def _by_channel(given: Any, argument: str, form: str, channels: Names) -> dict[str, Any]:
    entries = {str(name): entry for name, entry in read_mapping(given, argument, form).items()}
    if unknown := [name for name in entries if name not in channels]:
        raise ScoreQuantError(
            f"{argument} names channel {unknown[0]!r}; the channels are {list(channels)}"
        )
    return entries


def _read_channel(
    channel: str, given: Any, variations: Mapping[str, Any], observed: Any, flow: Flow
) -> tuple[list[SampleDraft], Floats, Floats | None]:
    """Return a channel's samples, its counts and its edges."""
    title = f"channels[{channel!r}]"
    if not (templates := read_mapping(given, title, "{process: histogram}")):
        raise ScoreQuantError(f"{title} has no process; give it one, or leave the channel out")
    processes, varied = read_names([*map(process_name, templates)], title), []
    for name, by_channel in variations.items():
        argument = f"variations[{name!r}][{channel!r}]"
        pairs = read_mapping(by_channel.get(channel), argument, "{process: (up, down)}")
        for label, pair in pairs.items():
            place = process_index(label, processes, argument)
            varied.append(((name, place), place, f"{argument}[{label!r}]", pair))
    nominal = [(f"{title}[{label!r}]", one) for label, one in templates.items()]
    data = None if observed is None else (f"observed[{channel!r}]", observed)
    histograms, sides, counts = read_templates(nominal, varied, flow, data)
    samples = [
        SampleDraft(name, one.values, None if one.variances is None else np.sqrt(one.variances))
        for name, one in zip(processes, histograms, strict=True)
    ]
    for (name, place), (up, down) in sides.items():
        samples[place].vary(name, up, down)
    if counts is None:
        counts = np.maximum(np.sum([sample.yields for sample in samples], axis=0), 0)
    elif counts.min() < 0:
        raise ScoreQuantError(
            f"observed[{channel!r}] has {counts.min():g} in bin {counts.argmin()}; a count cannot "
            "be negative"
        )
    return samples, counts, histograms[0].edges


def _named(samples: list[SampleDraft], labels: Any, argument: str) -> list[SampleDraft]:
    """The samples of one process or of several."""
    processes = tuple(dict.fromkeys(sample.name for sample in samples))
    labels = labels if isinstance(labels, list | tuple | set) else [labels]
    if not (names := {processes[process_index(label, processes, argument)] for label in labels}):
        raise ScoreQuantError(f"{argument} names no process; the processes are {list(processes)}")
    return [sample for sample in samples if sample.name in names]


def _add_rates(name: str, effects: Any, samples: list[SampleDraft], argument: str) -> None:
    for label, change in read_mapping(effects, argument, "{process: relative change}").items():
        where = f"{argument}[{label!r}]"
        factors = (1 + read_vector(np.atleast_1d(change), where)).tolist()
        if len(factors) not in (1, 2) or min(factors) <= 0:
            raise ScoreQuantError(
                f"{where} is {change!r}; give a relative change above -1, such as 0.05, or a pair"
            )
        for sample in _named(samples, label, argument):
            hi, lo = sample.rates.get(name, (1.0, 1.0))
            down = factors[1] if len(factors) == 2 else 1 / factors[0]
            sample.rates[name] = hi * factors[0], lo * down


def spec_from_histograms(
    channels: Any, signal: Any, rates: Any, free: Any, variations: Any, observed: Any, flow: Flow
) -> tuple[Spec, dict[str, Floats]]:
    """Return the model of `Workspace.from_histograms`, and the edges that its histograms have."""
    if not (given := read_mapping(channels, "channels", "{channel: {process: histogram}}")):
        raise ScoreQuantError("channels is empty; give {channel: {process: histogram}}")
    names, form = read_names(list(given), "channels"), "{channel: {process: (up, down)}}"
    variations = {
        str(name): _by_channel(varied, f"variations[{name!r}]", form, names)
        for name, varied in read_mapping(variations, "variations", f"{{parameter: {form}}}").items()
    }
    rates = read_mapping(rates, "rates", "{parameter: {process: relative change}}")
    free = read_mapping(free, "free", "{parameter: [process, ...]}")
    constrained = dict.fromkeys([*map(str, rates), *variations])
    read_names(["mu", *free, *constrained], "mu with free, rates and variations")
    data = _by_channel(observed, "observed", "{channel: histogram}", names)
    if observed is not None and (missing := [name for name in names if data.get(name) is None]):
        raise ScoreQuantError(f"observed lacks channel {missing[0]!r}; give data for all or none")

    drafts, counts, edges = {}, {}, dict[str, Floats]()
    for name, templates in zip(names, given.values(), strict=True):
        drafts[name], counts[name], axis = _read_channel(
            name, templates, variations, data.get(name), flow
        )
        edges |= {} if axis is None else {name: axis}
    samples = [sample for channel in drafts.values() for sample in channel]
    for name, labels in [("mu", signal), *free.items()]:
        for sample in _named(samples, labels, "signal" if name == "mu" else f"free[{name!r}]"):
            sample.factors.append(str(name))
    for name, effects in rates.items():
        argument = f"rates[{name!r}]"
        for key, effect in read_mapping(effects, argument, "{process: relative change}").items():
            if isinstance(effect, Mapping):
                _by_channel({key: effect}, argument, form, names)
                _add_rates(str(name), effect, drafts[str(key)], f"{argument}[{key!r}]")
            else:
                _add_rates(str(name), {key: effect}, samples, argument)
    settings = {str(name): Setting(1.0, low=0.0) for name in ["mu", *free]}
    return bounded_spec(drafts, counts, ["mu"], settings), edges
