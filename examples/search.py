"""A search from weighted simulation to a pyhf fit and limit. Writes search.png and the exports."""

import matplotlib.pyplot as plt
import numpy as np
import pyhf
from scipy.special import softmax

import scorequant as sq

PROCESSES = np.array(["signal", "top", "jets"])
YIELDS = np.array([80.0, 900.0, 4000.0])
CENTRES = np.array([[2.0, 1.2], [1.2, -0.4], [0.0, 0.0]])


def simulate(n_events, seed):
    """Return a score sample, each event's process, and a classifier's signal probability."""
    rng = np.random.default_rng(seed)
    index = rng.integers(3, size=n_events)
    pulls = rng.normal(size=(n_events, 2))
    x = CENTRES[index] + pulls
    weights = rng.lognormal(sigma=0.3, size=n_events) * rng.choice(
        [1, -1], n_events, p=[0.95, 0.05]
    )
    weights *= (YIELDS / np.bincount(index, weights))[index]
    # The ideal classifier of the three processes stands for one that you would train.
    posteriors = softmax(np.log(YIELDS) - 0.5 * ((x[:, None] - CENTRES) ** 2).sum(axis=2), axis=1)
    changes = {"energy_scale": 0.05 * pulls[:, 0], "top_shape": 0.1 * pulls[:, 1] * (index == 1)}
    sample = sq.scores.from_variations(
        posteriors,
        weights,
        process=PROCESSES[index],
        signal="signal",
        rates={"top_rate": {"top": 0.2}, "jets_rate": {"jets": 0.1}},
        variations={name: (weights * (1 + by), weights * (1 - by)) for name, by in changes.items()},
    )
    return sample, PROCESSES[index], posteriors[:, 0] / (posteriors @ (YIELDS[0] / YIELDS))


sample, process, classifier = simulate(60_000, seed=0)
criterion = sq.ProfiledDOptimality("mu", dict.fromkeys(sample.names[1:], 1), mc_uncertainty=True)
fit = sq.fit_quantizer(sample, n_bins=6, criterion=criterion)
labels = fit.predict_scores(sample)
comparison = sq.compare_binnings(sample, labels, classifier=classifier, criterion=criterion)
print(fit, comparison, sep="\n\n")

templates = sq.export.fill_templates(sample, labels, process=process, criterion=criterion)
fit.quantizer.to_cpp("binning.h")
workspace = pyhf.Workspace(sq.export.to_pyhf(templates, "workspace.json"))
model = workspace.model()
pyhf.set_backend("numpy", "minuit")
fitted = pyhf.infer.mle.fit(workspace.data(model), model, return_uncertainties=True)
mu, sigma = fitted[model.config.poi_index]
print(f"\npyhf fits mu = {mu:.3f} +- {sigma:.4f}; we reported {fit.train_report.sigma[0]:.4f}")
assert abs(sigma / fit.train_report.sigma[0] - 1) < 0.01

background = fit.train_report.background_yields
workspace = pyhf.Workspace(sq.export.to_pyhf(templates, observed=background, nonnegative=True))
model = workspace.model()
pyhf.set_backend("numpy", "scipy")
limit, _ = pyhf.infer.intervals.upper_limits.upper_limit(
    workspace.data(model), model, scan=np.linspace(1, 3, 6) * sigma
)
print(f"without a signal, the expected 95% limit is mu < {limit:.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
sq.plot.yields(templates, ax=left)
sq.plot.impacts(fit, ax=right)
figure.savefig("search.png", dpi=100)
