"""Laws of simulated events whose truth is known, for judging what a fit says of its own rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import stats

import scorequant as sq
from oracles import MIXING


@dataclass(frozen=True)
class Law:
    """``draw(rng, n)`` gives a sample and an observable; ``population()`` gives the same, large."""

    draw: Callable
    n_rows: int
    n_bins: int
    population: Callable
    prior: np.ndarray | None = None
    # The unbinned information, where even the population is too small to show it.
    information: np.ndarray | None = None
    # Whether the scores are learnt from the observable, so that a rule has to read that.
    learnt: bool = False

    def criterion(self, call):
        """One observable cannot tell free nuisances apart, so `fit_edges` gets a constraint."""
        if self.prior is None and call == "fit_edges":
            return sq.ProfiledDOptimality(0, np.diag([0.0, 1, 1]) * self.n_rows)
        return sq.ProfiledDOptimality(0, self.prior)

    def truth(self, labels, criterion):
        """The retention and sigma of the population in these bins."""
        population, _ = self.population()
        report = sq.information_report(population, labels, criterion=criterion)
        best = report.sigma_unbinned[0]
        if self.information is not None:
            prior = 0 if criterion.prior is None else criterion.prior
            best = np.sqrt(np.linalg.inv(self.information + prior)[0, 0])
        return (best / report.sigma[0]) ** 2, report.sigma[0]


def linear(noise, n_rows, n_bins, variance=1.0, copies=1):
    """Three correlated columns made of independent ``noise``, with two free nuisances."""

    def draw(rng, n, copies=copies):
        scores = np.repeat(noise(rng, (n // copies, 3)) @ MIXING, copies, axis=0)
        return sq.ScoreSample(scores, np.full(n, n_rows / n)), scores @ [1, -0.3, 0.2]

    population = cache(lambda: draw(np.random.default_rng(2**32), 10**6, 1))
    information = n_rows * variance * MIXING.T @ MIXING
    return Law(draw, n_rows, n_bins, population, information=information)


def _normal(rng, shape):
    return rng.normal(size=shape)


def _mixture(rng, n):
    """Three free yields, whose derivatives know each event's process."""
    shares, means = np.array([0.1, 0.3, 0.6]), np.array([2.0, 1, 0])
    process = rng.choice(3, n, p=shares)
    x = rng.normal(means[process])
    density = shares * np.exp(-0.5 * (x[:, None] - means) ** 2)
    scores, weights = density / density.sum(axis=1, keepdims=True), np.full(n, 3000 / n)
    own = weights[:, None] * np.eye(3)[process] if n < 10**6 else None
    return sq.ScoreSample(scores, weights, derivatives=own), x


def _weakly_constrained(rng, n):
    scores = rng.standard_normal((n, 31), np.float32)
    scores[:, 1:] += 0.2 * scores[:, :1]
    return sq.ScoreSample(scores, np.full(n, 30 / n)), scores[:, 0]


_MEANS, _YIELDS = np.array([3.5, 1, 0]), np.array([10, 600, 30_000.0])
_PROCESSES = np.array(["signal", "top", "jets"])


def _output(x):
    return 1 / (1 + np.exp(2 - 2 * x))


def _rare_search(rng, n):
    """A rare signal beyond the last simulated event of a heavily weighted background."""
    process = rng.integers(3, size=n)
    x, weights = rng.normal(_MEANS[process]), (_YIELDS / np.bincount(process))[process]
    sample = sq.scores.from_variations(
        _output(x),
        weights,
        process=_PROCESSES[process],
        signal="signal",
        rates={"top": {"top": 0.2}, "lumi": dict.fromkeys(_PROCESSES, 0.02)},
        variations={"scale": (weights * (1 + 0.03 * x), weights * (1 - 0.03 * x))},
    )
    return sample, _output(x)


def _rare_search_by_quadrature():
    x = np.linspace(-7, 9, 20_001)
    yields = stats.norm.pdf(x[:, None], _MEANS) * (x[1] - x[0]) * _YIELDS
    total = yields.sum(axis=1)
    scores = np.column_stack([*(yields[:, :2] * [1, 0.2]).T / total, 0 * x + 0.02, 0.03 * x])
    return sq.ScoreSample(scores, total), _output(x)


def _large(draw, n=10**6):
    return cache(partial(draw, np.random.default_rng(2**32), n))


LAWS = {
    "Gaussian": linear(_normal, 4000, 8),
    "400 rows": linear(_normal, 400, 4),
    "each event ten times": linear(_normal, 3000, 6, copies=10),
    "discrete": linear(lambda rng, shape: rng.poisson(2, shape) - 2.0, 3000, 6, 2),
    "lognormal": linear(
        lambda rng, shape: rng.lognormal(size=shape) - np.exp(0.5), 3000, 6, np.e * (np.e - 1)
    ),
    "Student's t(3)": linear(lambda rng, shape: rng.standard_t(3, shape), 3000, 6, 3),
    "own derivatives": Law(_mixture, 3000, 6, _large(_mixture)),
    "30 weak constraints": Law(
        _weakly_constrained,
        2000,
        8,
        _large(_weakly_constrained, 300_000),
        np.diag([0.0] + 30 * [1]),
    ),
    "rare search": Law(
        _rare_search,
        30_000,
        8,
        cache(_rare_search_by_quadrature),
        np.diag([0.0, 1, 1, 1]),
        learnt=True,
    ),
}


def trial(law, call, seed):
    """Fit one sample. Return retention and sigma as rows of printed, low, high and true."""
    sample, values = law.draw(np.random.default_rng(seed), law.n_rows)
    (population, new_values), criterion = law.population(), law.criterion(call)
    if call == "fit_edges":
        fit = sq.fit_edges(sample, values, n_bins=law.n_bins, criterion=criterion)
        labels = fit.predict(new_values)
    else:
        if call == "scan_bins":
            scan = sq.scan_bins(sample, n_bins=[4, 6, 8], target=0.85, criterion=criterion)
            fit = scan.fits[scan.fewest_bins or scan.n_bins[scan.retention.argmax()]]
        else:
            fit = sq.fit_quantizer(sample, n_bins=law.n_bins, criterion=criterion)
        labels = fit.predict(new_values) if law.learnt else fit.predict_scores(population)
    report, (retention, sigma) = fit.validation_report, law.truth(labels, criterion)
    return [
        [report.retention, *report.retention_interval, retention],
        [report.sigma[0], *report.sigma_interval[0], sigma],
    ]


def judge(law, call, seeds):
    """Coverage and median relative width, each for retention and sigma; then the mean printed
    sigma over the mean true one, the mean true retention, and the worst over the median one."""
    printed, low, high, true = np.transpose([trial(law, call, seed) for seed in seeds])
    return {
        "coverage": ((low <= true) & (true <= high)).mean(axis=1),
        "width": np.median((high - low) / printed, axis=1),
        "bias": printed[1].mean() / true[1].mean(),
        "kept": true[0].mean(),
        "worst": true[0].min() / np.median(true[0]),
    }
