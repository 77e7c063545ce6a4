"""Scores from a simulation that knows each event's process and varied weights."""

from typing import Any

import numpy as np

from .._base.arguments import (
    Floats,
    Labels,
    Names,
    check_aligned,
    read_integer,
    read_mapping,
    read_vector,
)
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..data.feature_map import read_features
from ..data.processes import read_processes
from ..data.sample import ScoreSample, indexed, read_groups
from .learning import Simulation, learn_map, pool
from .rates import read_pair, read_rates
from .varied import VariedEvents, as_weights


def _read_sides(
    pair: tuple[Any, Any], argument: str, simulation: Simulation, titles: Names, processes: Labels
) -> tuple[Floats, Floats]:
    """Return both sides of a variation as weights of the nominal events."""
    events = [side for side in pair if isinstance(side, VariedEvents)]
    try:
        reweighted = iter(as_weights(events, simulation, titles, processes))
    except ScoreQuantError as error:
        raise ScoreQuantError(f"in {argument}: {error}") from None

    def read(side: Any) -> Floats:
        given = next(reweighted) if isinstance(side, VariedEvents) else side
        return read_vector(given, argument, len(processes))

    up = read(pair[0])
    return up, 2 * simulation.weights - up if pair[1] is None else read(pair[1])


def _nominal_rows(side: Any) -> Any:
    """The part of a variation that has an entry for each nominal event, in their order."""
    if not isinstance(side, VariedEvents):
        return side
    return side.features if side.process is None else None


def from_variations(
    features: Any,
    weights: Any,
    *,
    process: Any,
    signal: Any,
    rates: Any = None,
    variations: Any = None,
    groups: Any = None,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> ScoreSample:
    """Return the scores of a signal strength ``mu`` and its nuisances, from simulated events.

    The truth gives each weight's derivatives, and so what any bins are worth. Real events have no
    truth, so the scores that choose the bins are those derivatives' smooth averages at the same
    ``features``. A rule that is fitted to the sample keeps this map, and its ``predict`` bins
    events by their features.

    Parameters
    ----------
    features
        A few quantities that real events have too: observables, a classifier's out-of-fold
        outputs, or categories. They may interact, in pairs and triples. A category is a column of
        text, or of few distinct numbers.
    weights
        Each event's expected yield.
    process
        Each event's process, as a name or an integer.
    signal
        The process, or the list of them, that ``mu`` scales. All others are background.
    rates
        ``{parameter: {process: relative change}}`` for one unit of that parameter.
    variations
        ``{parameter: (up, down)}``, at plus and minus one unit. A side is all events' whole
        weights, or `VariedEvents`. If ``down`` is None it mirrors ``up``.
    groups
        Each row's event number, if an event has several rows or comes again in `VariedEvents`.
    seed
        Deals the events into folds.
    n_threads
        By default all cores, or ``OMP_NUM_THREADS``. The answer does not depend on it.
    progress
        Show a bar always (True), never (False), or in long interactive calls (None).
    """
    nominal = read_vector(weights, "weights")
    matrix, feature_names, categories = read_features(features, "features")
    if len(matrix) != len(nominal) or not nominal.any():
        raise ScoreQuantError(
            f"features has {len(matrix):,} rows for {len(nominal):,} weights; give one for each "
            "event, and at least one event of some weight"
        )
    titles, processes = read_processes(process, len(nominal))
    variations = read_mapping(variations, "variations", "{parameter: (up, down)}")
    pairs = {f"variations[{name!r}]": pair for name, pair in variations.items()}
    pairs = {argument: read_pair(pair, argument) for argument, pair in pairs.items()}
    per_row = {"features": features, "weights": weights, "process": process, "groups": groups}
    for argument, pair in pairs.items():
        per_row |= {f"{argument}[{place}]": _nominal_rows(side) for place, side in enumerate(pair)}
    check_aligned(per_row)
    names, slopes = read_rates(titles, signal, rates, variations)
    background = slopes[processes, 0] == 0
    keys = None if groups is None else read_groups(groups, len(nominal))
    rng = np.random.default_rng(read_integer(seed, "seed", 0, 2**64 - 1))

    with Call("from_variations", n_threads, progress) as call:
        pooled = pool(processes, nominal, background)
        simulation = Simulation(matrix, feature_names, categories, nominal, pooled, keys, rng, call)
        derivatives = np.empty((len(nominal), len(names)), order="F")
        n_rates, sides = len(names) - len(pairs), {}
        derivatives[:, :n_rates] = nominal[:, None] * slopes[processes, :n_rates]
        for column, (argument, pair) in enumerate(pairs.items(), n_rates):
            up, down = _read_sides(pair, argument, simulation, titles, processes)
            sides[names[column]] = up, down
            np.subtract(up, down, out=derivatives[:, column])
        derivatives[:, n_rates:] /= 2
        learnt = learn_map(simulation, derivatives)
        scores = learnt.map.scores(matrix, call)
    sample = ScoreSample(
        scores, nominal, names=names, derivatives=derivatives, background=background, groups=keys
    )
    vars(sample).update(variations=sides, _learnt=learnt)
    return indexed(sample, **per_row)


def for_new_events(sample: ScoreSample, features: Any, new_features: Any) -> ScoreSample:
    """Return the scores that `from_variations` gave ``sample``, at the features of other events.

    To bin such events, use the rule's ``predict``, which needs no sample.

    Parameters
    ----------
    sample, features
        What `from_variations` returned, and the features that it took.
    new_features
        The same quantities for the new events. Beyond the range of ``features`` scores stay level.
    """
    learnt = getattr(sample, "_learnt", None)
    if learnt is None or not np.array_equal(learnt.map.read(features, "features"), learnt.features):
        raise ScoreQuantError(
            "sample was not made from these features; pass both as from_variations had them"
        )
    with Call("for_new_events", None, None) as call:
        scores = learnt.map.scores(learnt.map.read(new_features, "new_features"), call)
    return indexed(ScoreSample(scores, names=sample.names), new_features=new_features)
