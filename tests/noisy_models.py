"""Workspaces from a finite simulation, with the exact templates that they fluctuate about."""

import numpy as np

from binned_models import modifier, sample, workspace


def _beta(centres, a, b):
    return centres ** (a - 1) * (1 - centres) ** (b - 1)


def classifier(n_bins=60):
    """Densities of the signal and a background, and the background under two variations."""
    x = (np.arange(n_bins) + 0.5) / n_bins
    return _beta(x, 5, 2), _beta(x, 1.5, 3), _beta(x**1.05, 1.5, 3), _beta(x, 1.7, 3.1)


def narrow_peak(n_bins=80):
    """A signal of about one bin, beside a background's own peak, which a variation moves."""
    x = (np.arange(n_bins) + 0.5) / n_bins

    def peak(centre):
        return np.exp(-(((x - centre) * n_bins / 0.7) ** 2) / 2)

    falling = np.exp(-3 * x)
    moved, steeper = falling + 0.6 * peak(0.565), falling * (1.1 - 0.2 * x) + 0.6 * peak(0.56)
    return peak(0.6), falling + 0.6 * peak(0.56), moved, steeper


def unrolled_grid(rows=8, columns=6):
    x, y = (np.mgrid[:rows, :columns].reshape(2, -1) + 0.5) / [[rows], [columns]]
    background = np.exp(-2 * x - 2.5 * y)
    return x**2 * y**3, background, background * (1 + 0.2 * y), background * (1 + 0.3 * x * y)


def simulated(shapes, seed=None, n_events=20_000):
    """One channel. Without a seed the templates are exact, but state the same errors."""
    rng = np.random.default_rng(seed)

    def fill(shape, total, size):
        expected = size * shape / shape.sum()
        return total / size * (expected if seed is None else rng.poisson(expected))

    def errors(contents, total):
        return modifier("stat", "staterror", list(np.sqrt(contents * total / n_events)))

    signal, nominal = fill(shapes[0], 100, n_events), fill(shapes[1], 5000, n_events)
    modifiers = [errors(nominal, 5000), modifier("rate", "normsys", {"hi": 1.2, "lo": 1 / 1.2})]
    for name, shape in zip("ab", shapes[2:], strict=True):
        up = fill(shape, 5000, n_events // 2)
        sides = {"hi_data": list(up), "lo_data": list(2 * nominal - up)}
        modifiers.append(modifier(name, "histosys", sides))
    samples = [
        sample("signal", signal, modifier("mu", "normfactor"), errors(signal, 100)),
        sample("background", nominal, *modifiers),
    ]
    return workspace({"region": samples}, {"region": signal + nominal})
