"""`rebin` on the reference workspaces, on noisy templates, and on large generated models.

Name parts to run only those: ``python benches/rebin.py reference noise large``.
"""

import json
import runpy
import sys
from functools import partial

import numpy as np

import scorequant as sq
from harness import ROOT, SHARED, duration, header, row, timed

sys.path.append(str(ROOT / "tests"))
from binned_models import large_workspace

GOALS = ("sigma", "significance", "limit")


def reference():
    """Sigma beside the usual binnings, and the time of each goal with the default settings."""
    folder, floors = SHARED / "workspaces", sq.Floors(background=1, effective_rows=0)
    edges = json.loads((folder / "edges.json").read_text())
    usual = ("equal width", "equal signal", "transformation D")
    header("workspace", "bins", "rebin", *usual, "largest gap", *(f"time, {g}" for g in GOALS))
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        model = sq.Workspace(folder / f"{name}.json.gz", edges=edges.get(name))
        for entry in expected["rebinned"]:
            n_bins, goals = entry["n_bins"], [goal for goal in GOALS if goal in entry]
            call = partial(sq.rebin, model, n_bins=n_bins)
            results = [call(goal=goal, floors=floors, denoise=False) for goal in goals]
            sigmas = sq.compare_binnings(results[0]).values.values()
            row(
                f"`{name}`",
                f"{sum(model.channels.values())} to {n_bins}",
                *(f"{sigma / results[0].original_value - 1:.1%}" for sigma in sigmas),
                f"{max(found.gap for found in results):.2%}",
                *(duration(timed(partial(call, goal=goal), 0.1)[0]) for goal in goals),
            )


def noise(n_seeds=50):
    """Cuts chosen on a finite simulation, and judged on the exact templates."""
    toy = runpy.run_path(SHARED.parent / "template_toy.py")["workspace"]
    exact = sq.Workspace(toy(None))
    models = [sq.Workspace(toy(np.random.default_rng(seed))) for seed in range(n_seeds)]
    header("bins", "`denoise`", "true sigma over the best", "`value`", "`denoised_value`")
    for n_bins in (8, 14, 30):
        best = sq.rebin(exact, n_bins=n_bins).value
        for denoise in (False, True):
            results = [sq.rebin(model, n_bins=n_bins, denoise=denoise) for model in models]
            true = np.mean([exact.merged(found.cuts).sensitivity().sigma for found in results])
            said = np.mean([(found.value, found.denoised_value) for found in results], axis=0)
            row(n_bins, denoise, *(f"{ratio - 1:+.1%}" for ratio in (true / best, *said / true)))


def large():
    """Twenty channels and 500 parameters."""
    header("fine bins", "`n_bins`", *GOALS)
    for size, n_bins, goals in ((100, 100, GOALS), (100, None, GOALS), (1000, 100, GOALS[:2])):
        call = partial(sq.rebin, sq.Workspace(large_workspace(n_bins=size)), n_bins=n_bins)
        times = [timed(partial(call, goal=goal)) for goal in goals]
        cells = [f"{duration(seconds)}, gap {found.gap:.2%}" for seconds, found in times]
        row(f"{20 * size:,}", n_bins, *cells)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["reference", "noise", "large"]:
        globals()[part]()
