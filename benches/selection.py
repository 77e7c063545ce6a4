"""Interval ends of the selection models against a many-start profile, on small data sets.

python benches/selection.py [data sets for each model, 200 by default]
"""

import sys
import time

import numpy as np

from harness import ROOT, duration, header, row

sys.path.insert(0, str(ROOT / "tests"))
from small_samples import KINDS, left_out, many_start_profile, small_model

if __name__ == "__main__":
    header("model", "data sets", "too short", "maximum missed", "median time", "longest")
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for kind in KINDS:
        short, missed, times = 0, 0, []
        for seed in range(count):
            model, name = small_model(kind, seed)
            started = time.process_time()
            result = model.profile(name, grid=0)
            times.append(time.process_time() - started)
            short += left_out(model, result) > 0
            best = max(result.loglik, many_start_profile(model)[0])
            missed += model.fit().loglik < best - 1e-4
        row(kind, count, short, missed, duration(np.median(times)), duration(max(times)))
