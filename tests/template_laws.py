"""Noisy templates with known exact contents, for judging what a fit says of them."""

from dataclasses import dataclass

import hist
import numpy as np
from scipy import stats

import scorequant as sq


@dataclass
class TemplateLaw:
    """A peak on a falling background, whose rate, and perhaps shape, is uncertain."""

    n_fine: int = 100
    n_events: int = 2000
    width: float = 0.25
    noisy_variation: bool = False
    mc_uncertainty: bool = False

    def __post_init__(self):
        self.edges = np.linspace(0, 1, self.n_fine + 1)
        peak = stats.truncnorm(-0.6 / self.width, 0.4 / self.width, 0.6, self.width)
        laws = peak, stats.truncexpon(2, scale=0.5), stats.truncexpon(2.4, scale=1 / 2.4)
        self.exact = np.array([np.diff(law.cdf(self.edges)) for law in laws]) * [
            [50],
            [1000],
            [1000],
        ]
        prior = {"rate": 1} | ({"shape": 1} if self.noisy_variation else {})
        self.criterion = sq.ProfiledDOptimality("mu", prior, mc_uncertainty=self.mc_uncertainty)

    def draw(self, seed):
        """The arguments of `from_templates`. The variation is a simulation of its own."""
        rng, filled = np.random.default_rng(seed), []
        for exact in self.exact:
            weight = exact.sum() / self.n_events
            counts = rng.poisson(exact / weight)
            filled.append(hist.Hist.new.Var(self.edges).Weight())
            filled[-1][...] = np.stack([weight * counts, weight**2 * counts], axis=1)
        variations = {"shape": {"other": (filled[2], None)}} if self.noisy_variation else None
        templates = {"signal": filled[0], "other": filled[1]}
        rates = {"rate": {"other": 0.1}}
        return {
            "templates": templates,
            "signal": "signal",
            "rates": rates,
            "variations": variations,
        }

    def sigma(self, labels):
        """What the exact templates give with these labels of the fine bins."""
        signal, other, varied = (np.bincount(labels, exact) for exact in self.exact)
        slopes = np.array([signal, 0.1 * other, self.noisy_variation * (varied - other)])
        variances = (
            signal + other + self.mc_uncertainty * (50 * signal + 1000 * other) / self.n_events
        )
        information = slopes / variances @ slopes.T + np.diag([0, 1, 1])
        return np.linalg.inv(information)[0, 0] ** 0.5

    def trial(self, call, seed, n_bins=6):
        """The report that a call gives, and the true sigma of its bins."""
        model = self.draw(seed)
        sample, options = sq.scores.from_templates(**model), {"criterion": self.criterion}
        if call == "fit_edges":
            found = sq.fit_edges(sample, self.edges, n_bins=n_bins, **options)
            return found.validation_report, self.sigma(found.predict(self.edges[:-1]))
        if call == "scan_bins":
            found = sq.scan_bins(sample, n_bins=[n_bins - 2, n_bins], **options).fits[n_bins]
        else:
            found = sq.fit_quantizer(sample, n_bins=n_bins, **options)
        labels = found.predict_scores(sq.scores.from_templates(**model, rows="bins"))
        return found.validation_report, self.sigma(labels)

    def judge(self, call, seeds):
        """The figures of `laws.judge`, where the unbinned limit is that of the exact fine bins."""
        reports, sigmas = zip(*(self.trial(call, seed) for seed in seeds), strict=True)
        true = np.array([(self.sigma(np.arange(self.n_fine)) / sigmas) ** 2, sigmas])
        printed = np.transpose([(report.retention, report.sigma[0]) for report in reports])
        intervals = [(report.retention_interval, report.sigma_interval[0]) for report in reports]
        low, high = np.transpose(intervals)
        return {
            "coverage": ((low <= true) & (true <= high)).mean(axis=1),
            "width": np.median((high - low) / printed, axis=1),
            "bias": printed[1].mean() / true[1].mean(),
            "kept": true[0].mean(),
            "worst": true[0].min() / np.median(true[0]),
        }


TEMPLATE_LAWS = {
    "templates": TemplateLaw(),
    "templates, noisy variation": TemplateLaw(width=0.1, noisy_variation=True),
}
