"""Bins for one parameter against bins for all, with the ceiling. Writes binning.png."""

import matplotlib.pyplot as plt
import numpy as np

import scorequant as sq

# The score of mu is correlated with that of a nuisance, which a side measurement constrains.
rng = np.random.default_rng(0)
scores = rng.normal(size=(20_000, 2)) @ [[1.0, 0.7], [0.0, 0.7]]
sample = sq.ScoreSample(scores, np.full(len(scores), 0.01), names=["mu", "nuisance"])
prior = {"nuisance": 0.15}
profiled = sq.ProfiledDOptimality("mu", prior)

aware, plain, plain_labels = {}, {}, {}
print("bins  sigma(mu): plain D  nuisance-aware  best possible")
for n_bins in range(3, 11):
    best = aware[n_bins] = sq.optimize_partition(sample, n_bins=n_bins, criterion=profiled)
    labels = sq.optimize_partition(sample, n_bins=n_bins, criterion=sq.DOptimality(prior)).labels
    plain_labels[n_bins] = labels
    plain[n_bins] = sq.information_report(sample, labels, criterion=profiled)
    sigmas = plain[n_bins].sigma[0], best.sigma[0], np.exp(-best.ceiling / 2)
    print("{:4}  {:18.4f}  {:14.4f}  {:13.4f}".format(n_bins, *sigmas))

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
for ax, title, labels, report in [
    (left, "plain D", plain_labels[5], plain[5]),
    (middle, "nuisance-aware", aware[5].labels, aware[5].report),
]:
    sq.plot.cells(sample, labels, ax=ax).get_legend().remove()
    ax.set_title(f"{title}: 5 bins keep {report.retention:.0%}")
sq.plot.retention(aware.values(), label="nuisance-aware", ax=right)
sq.plot.retention(plain.values(), label="plain D", ax=right)
right.set_title("information on mu")
figure.savefig("binning.png", dpi=90)
