"""A small search with a known model, for the tests of exports and comparisons."""

import numpy as np

import scorequant as sq

NAMES = ("mu", "rate", "lumi", "shift", "width")
PROCESSES = np.array(["signal", "top", "jets"])
MEANS, YIELDS = np.array([2.0, 1.0, 0.0]), np.array([80.0, 600.0, 3000.0])


def _process_scores(x, process):
    pull = x - MEANS[process]
    columns = [process == 0, 0.2 * (process == 1), 0.03, 0.05 * pull, 0.04 * (pull**2 - 1)]
    return np.column_stack(np.broadcast_arrays(*columns))


def simulate(n_events=4000, seed=0, negative_share=0.0, own_derivatives=True):
    """Return a sample, each event's observable and each event's process."""
    rng = np.random.default_rng(seed)
    process = rng.integers(3, size=n_events)
    x = MEANS[process] + rng.normal(size=n_events)
    weights = rng.lognormal(sigma=0.3, size=n_events)
    weights[rng.random(n_events) < negative_share] *= -1
    weights *= (YIELDS / np.bincount(process, weights))[process]
    shares = YIELDS * np.exp(-0.5 * (x[:, None] - MEANS) ** 2)
    shares /= shares.sum(axis=1, keepdims=True)
    scores = sum(shares[:, [p]] * _process_scores(x, p) for p in range(3))
    scores[:, 2] = 0.03
    derivatives = weights[:, None] * _process_scores(x, process) if own_derivatives else None
    sample = sq.ScoreSample(
        scores, weights, names=NAMES, derivatives=derivatives, background=process > 0
    )
    return sample, x, PROCESSES[process]


def cut(x):
    return np.digitize(x, [-1.5, -0.7, 0, 0.6, 1.2, 1.8, 2.4, 3.0])
