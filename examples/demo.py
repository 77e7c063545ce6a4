"""Rebin a search, and bin real data for the effect of coinsurance on doctor visits.

The data is the RAND Health Insurance Experiment (public domain), which ships with statsmodels.
"""

import time

import numpy as np
import statsmodels.api as sm

import scorequant as sq

x = np.linspace(0.01, 0.99, 50)
tagged = {"higgs": 6 * x**4, "top": 200 * (1 - x) ** 3 + 1}
untagged = {"higgs": 3 * x**2, "top": 600 * (1 - x) ** 2 + 5}
channels = {"tagged": tagged, "untagged": untagged}
search = sq.Workspace.from_histograms(channels, signal="higgs", free={"top_rate": ["top"]})
print(sq.rebin(search, n_bins=8), end="\n\n")

people = sm.datasets.randhie.load_pandas().data
covariates = sm.add_constant(people[["lncoins", "idp", "physlm", "disea", "hlthp"]])
model = sm.NegativeBinomial(people["mdvis"], covariates)
estimate = model.fit(disp=False, maxiter=200).params
scores = sq.ScoreSample(model.score_obs(estimate.to_numpy()), names=estimate.index)

start = time.perf_counter()
fit = sq.optimize_partition(scores, n_bins=16, criterion=sq.ProfiledDOptimality("lncoins"))
seconds = time.perf_counter() - start

print(f"{len(scores):,} person-years, {len(estimate)} parameters, {fit.n_bins} bins")
print(f"retention      {fit.retention:.4f} of the information on the coinsurance effect")
print(f"certified gap  {fit.gap:.1e} nat: no other {fit.n_bins} bins of these rows add more")
print(f"time           {seconds * 1e3:.0f} ms")
