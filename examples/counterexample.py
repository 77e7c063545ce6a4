"""A proved profiled optimum that is no nearest-mean rule. Writes counterexample.png."""

from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np

import scorequant as sq

rows = np.array([(4, -4), (-5, 2), (-1, 0), (-5, -1), (2, -2), (4, 3), (2, 4), (2, -4)])
table = rows - rows.mean(axis=0)  # eighths, which floats hold exactly
problem = {"weights": [Fraction(1, 8)] * 8, "criterion": sq.ProfiledDOptimality(0)}

optimum = sq.certify_partition(table, n_bins=3, **problem)
geometry = sq.certify_geometry(table, optimum.labels, **problem)
print(optimum, geometry, sep="\n\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")

# The metric has rank one, so its nearest-mean cells are bands of the efficient score.
sq.plot.cells(table, optimum.labels, ax=left)
tilt = geometry.metric[0, 1] / geometry.metric[0, 0]
means = (geometry.cell_score_means @ [1, tilt]).astype(float)
for edge in np.convolve(np.sort(means), [0.5, 0.5], "valid"):
    left.axline((edge, 0), (edge - float(tilt), 1), color="0.4", linestyle="--", linewidth=1)
for cell, mean in enumerate(means):
    left.axvline(mean, ymax=0.05, color=f"C{cell}", linewidth=3)
for row in geometry.misplaced_rows:
    note = f"row {row} is nearer another\nmean, by {geometry.margins[row]}"
    left.annotate(note, table[row], (-2.1, 2.2), arrowprops={"arrowstyle": "->", "shrinkB": 6})
left.set_title(f"the optimum, and bands of s₀ + {tilt} s₁")

# On a larger table nothing can be enumerated, but the ceiling says how little is left.
mixing = [[1.0, 0.6, -0.3], [0.0, 1.1, 0.4], [0.0, 0.0, 0.9]]
scores = np.random.default_rng(13).normal(size=(400, 3)) @ mixing
results = [
    sq.optimize_partition(scores, n_bins=n_bins, criterion=problem["criterion"])
    for n_bins in range(3, 9)
]
sq.plot.retention(results, label="optimize_partition", ax=right)
right.set_title(f"400 rows: at most {max(result.gap for result in results):.1g} nat from the best")
figure.savefig("counterexample.png", dpi=100)
