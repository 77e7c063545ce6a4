"""The map from features to scores: its bins against those of the true scores, and its speed.

python benches/features.py [accuracy] [speed] [trees] [--seeds N] [--rows N]
"""

import argparse
import sys
from functools import partial

import numpy as np

import scorequant as sq
from harness import ROOT, duration, header, row, timed

sys.path.append(str(ROOT / "tests"))
from feature_problems import PROBLEMS


def true_sigma(problem, truth, labels):
    return sq.information_report(truth, labels, criterion=problem.criterion).sigma[0]


def accuracy(n_rows, n_seeds):
    header("problem", "features", "over true scores", "worst", "printed over true", "covered")
    for name, problem in PROBLEMS.items():
        features, truth = problem.truth(200_000, seed=10**6)
        fit_rule = partial(sq.fit_quantizer, n_bins=8, criterion=problem.criterion)
        found = []
        for seed in range(n_seeds):
            sample = problem.simulate(n_rows, seed)
            parts = {part: getattr(sample, part) for part in ("names", "derivatives", "background")}
            scores = problem.scores(problem.draw(n_rows, seed)[0])
            fit, rival = fit_rule(sample), fit_rule(sq.ScoreSample(scores, sample.weights, **parts))
            true = true_sigma(problem, truth, fit.predict(features))
            ideal = true_sigma(problem, truth, rival.predict_scores(truth))
            low, high = fit.validation_report.sigma_interval[0]
            found.append([true / ideal, fit.sigma[0] / true, low <= true <= high])
        ratios, printed, covered = np.transpose(found)
        figures = (f"{value:.3f}" for value in (ratios.mean(), ratios.max(), printed.mean()))
        row(name, features.shape[1], *figures, f"{covered.sum():.0f} of {n_seeds}")


def speed(n_rows=10**6):
    header("problem", "variations", "from_variations", "fit", "predict", "predict_scores")
    for name, n_variations in [("narrow peak", 1), ("ridge", 1), ("skewed, jets", 50)]:
        x, weights, process = PROBLEMS[name].draw(n_rows, seed=0)
        rng, bounded, variations = np.random.default_rng(0), np.tanh(x - x.mean(axis=0)), {}
        for number in range(n_variations):
            first, second = bounded.T[rng.integers(x.shape[1], size=2)]
            change = 0.02 * weights * first * (second if number % 2 else 1)
            variations[f"v{number}"] = weights + change, weights - change
        model = {"process": process, "signal": 0, "variations": variations}
        row(name, n_variations, *timings(x, weights, model))


def timings(x, weights, model):
    learning, sample = timed(lambda: sq.scores.from_variations(x, weights, **model))
    criterion = sq.ProfiledDOptimality("mu", dict.fromkeys(sample.names[1:], 1))
    fitting, fit = timed(lambda: sq.fit_quantizer(sample, n_bins=8, criterion=criterion))
    predicting = (timed(lambda: fit.predict(x))[0], timed(lambda: fit.predict_scores(sample))[0])
    return map(duration, (learning, fitting, *predicting))


def trees(n_rows=200_000):
    """The signal's share of the events, from the map and from scikit-learn's boosted trees."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    header("problem", "map: time", "error", "trees: time", "error")
    for name in ["ridge", "skewed, jets", "six, correlated"]:
        problem = PROBLEMS[name]
        x, weights, process = problem.draw(n_rows, seed=0)
        features, truth = problem.truth(100_000, seed=10**6)
        ours, sample = timed(
            partial(sq.scores.from_variations, x, weights, process=process, signal=0)
        )
        theirs, model = timed(
            partial(HistGradientBoostingClassifier(random_state=0).fit, x, process)
        )
        yields = model.predict_proba(features) * np.bincount(process, weights)
        mapped = sq.scores.for_new_events(sample, x, features).scores[:, 0]
        shares, true = np.array([mapped, yields[:, 0] / yields.sum(axis=1)]), truth.scores[:, 0]
        errors = np.sqrt((shares - true) ** 2 @ truth.weights / (true**2 @ truth.weights))
        row(name, duration(ours), f"{errors[0]:.1%}", duration(theirs), f"{errors[1]:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "speed", "trees"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rows", type=int, default=60_000)
    arguments = parser.parse_args()
    if "accuracy" in arguments.parts:
        accuracy(arguments.rows, arguments.seeds)
    if "speed" in arguments.parts:
        speed()
    if "trees" in arguments.parts:
        trees()
