"""Simulations whose true scores are known, for judging a map from features to scores."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import stats

import scorequant as sq


@dataclass
class Process:
    expected: float
    draw: Callable
    density: Callable


def gaussian(expected, mean, covariance=1.0):
    law = stats.multivariate_normal(mean, covariance)
    return Process(expected, lambda n, rng: law.rvs(n, rng).reshape(n, -1), law.pdf)


def independent(expected, *laws):
    def density(x):
        values = [getattr(law, "pmf" if hasattr(law.dist, "pmf") else "pdf") for law in laws]
        return np.prod([value(column) for value, column in zip(values, x.T, strict=True)], axis=0)

    return Process(expected, lambda n, rng: np.column_stack([f.rvs(n, rng) for f in laws]), density)


def mixture(*parts):
    expected = sum(part.expected for part in parts)
    shares = [part.expected / expected for part in parts]

    def draw(n, rng):
        counts = rng.multinomial(n, shares)
        rows = [part.draw(count, rng) for part, count in zip(parts, counts, strict=True)]
        return rng.permutation(np.vstack(rows))

    return Process(
        expected, draw, lambda x: sum(p.expected * p.density(x) for p in parts) / expected
    )


def in_channel(process, channel):
    def draw(n, rng):
        return np.column_stack([process.draw(n, rng), np.full(n, channel)])

    return Process(
        process.expected, draw, lambda x: process.density(x[:, :-1]) * (x[:, -1] == channel)
    )


@dataclass
class Problem:
    """The first process is the signal. Each background has a rate that is known to 10%."""

    processes: list
    # {parameter: (process, its relative slope at x)}
    tilts: dict = field(default_factory=dict)
    # What the analyst sees of x: a change of variables, which loses nothing.
    seen: Callable = np.asarray

    @property
    def names(self):
        return ("mu", *(f"rate{p}" for p in range(1, len(self.processes))), *self.tilts)

    @property
    def criterion(self):
        return sq.ProfiledDOptimality("mu", dict.fromkeys(self.names[1:], 1.0))

    def draw(self, n_rows, seed):
        """Features, weights and processes, with as many rows of each process."""
        rng, each = np.random.default_rng(seed), n_rows // len(self.processes)
        x = np.vstack([process.draw(each, rng) for process in self.processes]).astype(float)
        process = np.repeat(np.arange(len(self.processes)), each)
        return x, np.array([p.expected / each for p in self.processes])[process], process

    def simulate(self, n_rows, seed, **options):
        x, weights, process = self.draw(n_rows, seed)
        shifts = {name: weights * f(x) * (process == p) for name, (p, f) in self.tilts.items()}
        return sq.scores.from_variations(
            self.seen(x),
            weights,
            process=process,
            signal=0,
            rates={f"rate{p}": {p: 0.1} for p in range(1, len(self.processes))},
            variations={name: (weights + s, weights - s) for name, s in shifts.items()},
            **options,
        )

    def densities(self, x):
        return np.column_stack([process.density(x) for process in self.processes])

    def scores(self, x):
        yields = self.densities(x) * [process.expected for process in self.processes]
        shares = yields / yields.sum(axis=1, keepdims=True)
        tilts = [shares[:, p] * f(x) for p, f in self.tilts.values()]
        return np.column_stack([shares[:, 0], 0.1 * shares[:, 1:], *tilts])

    def truth(self, n_rows, seed):
        """Features and their true scores. Rows weigh by the densities, so that no bin has holes."""
        x, _, _ = self.draw(n_rows, seed)
        densities = self.densities(x)
        weights = densities @ [p.expected for p in self.processes] / densities.mean(axis=1) / len(x)
        return self.seen(x), sq.ScoreSample(self.scores(x), weights, names=self.names)


def correlated(size, rho):
    return np.full((size, size), rho) + (1 - rho) * np.eye(size)


def sigmoid(x):
    return 1 / (1 + np.exp(2 - 2 * x))


NORMAL, COIN = stats.norm(), stats.bernoulli(0.5)
PROBLEMS = {
    "narrow peak": Problem(
        [independent(150, stats.norm(1.25, 0.02)), independent(20_000, stats.expon())],
        {"slope": (1, lambda x: 0.05 * (x[:, 0] - 1))},
    ),
    "rare, squashed": Problem(
        [gaussian(10, [3.5]), gaussian(600, [1.0]), gaussian(30_000, [0.0])],
        {"scale": (2, lambda x: 0.03 * x[:, 0])},
        sigmoid,
    ),
    "opposite sides": Problem(
        [
            mixture(
                independent(50, stats.norm(1.5, 0.5), stats.bernoulli(0)),
                independent(50, stats.norm(-1.5, 0.5), stats.bernoulli(1)),
            ),
            independent(5000, NORMAL, COIN),
        ]
    ),
    "ridge": Problem(
        [gaussian(100, [0, 0], correlated(2, 0.98)), gaussian(10_000, [0, 0], 1.2)],
        {"twist": (1, lambda x: 0.05 * np.tanh(x[:, 0] * x[:, 1]))},
    ),
    "two spots, noise": Problem(
        [
            mixture(*(gaussian(40, [s, -s, 0], np.diag([0.1, 0.1, 1])) for s in (-1, 1))),
            gaussian(8000, [0, 0, 0]),
        ],
        {"wave": (1, lambda x: 0.03 * np.sin(2 * x[:, 0]) * x[:, 1])},
    ),
    "crossed by channel": Problem(
        [
            mixture(
                *(in_channel(gaussian(50, [0, 0], correlated(2, 0.9 - 1.8 * c)), c) for c in (0, 1))
            ),
            independent(10_000, NORMAL, NORMAL, COIN),
        ]
    ),
    "collinear": Problem(
        [
            gaussian(100, [0.2, -0.2, 0], correlated(3, 0.97)),
            gaussian(10_000, [0, 0, 0], correlated(3, 0.97)),
        ],
        {"scale": (1, lambda x: 0.03 * x[:, 0])},
    ),
    "skewed, jets": Problem(
        [
            independent(60, stats.gamma(4), stats.lognorm(0.4, scale=2), stats.poisson(4), COIN),
            independent(9000, stats.gamma(1.5), stats.lognorm(1), stats.poisson(1.5), COIN),
            independent(700, stats.gamma(3), stats.lognorm(0.7), stats.poisson(5), COIN),
        ],
        {"radiation": (2, lambda x: 0.04 * (x[:, 2] - 5)), "scale": (1, lambda x: 0.03 * x[:, 0])},
    ),
    "three spots": Problem(
        [
            mixture(*(gaussian(30, 1.5 * np.eye(4)[axis], 0.3) for axis in range(3))),
            gaussian(6000, np.zeros(4)),
        ]
    ),
    "six, four of noise": Problem(
        [
            gaussian(100, [1, 0, 0, 0, 0, 0], np.eye(6) + np.pad([[-0.3, 0.6], [0.6, 0]], (0, 4))),
            gaussian(10_000, np.zeros(6)),
        ],
        {"scale": (1, lambda x: 0.03 * x[:, 0] * x[:, 1])},
    ),
    "six, correlated": Problem(
        [
            gaussian(60, np.linspace(1, -0.5, 6), 0.7 * correlated(6, 0.5)),
            gaussian(10_000, np.zeros(6), correlated(6, -0.1)),
            gaussian(1000, np.full(6, 0.5), correlated(6, 0.3)),
        ],
        {"scale": (1, lambda x: 0.03 * x[:, 0]), "shape": (2, lambda x: 0.05 * x[:, 1] * x[:, 2])},
    ),
}
