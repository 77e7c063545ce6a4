"""Fitting and applying rules, beside the peer, k-means libraries and NumPy.

python benches/fit.py [speed] [predict] [wide] [shapes]     the default
python benches/fit.py gaussian halves search
"""

import sys

import numpy as np

import scorequant as sq
from harness import SHARED, duration, header, row, run_peer, timed

MIXING = np.array([[1.0, 0.6, -0.3], [0.0, 1.1, 0.4], [0.0, 0.0, 0.9]])
PROFILED = sq.ProfiledDOptimality(0)
PEER_FIT = """sq.fit_quantizer(
    sq.ScoreSample(scores, weights), n_bins=int(n_bins), execution=numpy_backend,
    criterion=sq.ProfiledDOptimality(tuple(interest.tolist())), config=sq.SoftVoronoiConfig())"""


def gaussian(n_rows, seed):
    return np.random.default_rng(seed).normal(size=(n_rows, 3)) @ MIXING


def kept(events, labels, criterion=PROFILED):
    return sq.information_report(events, labels, criterion=criterion)


def peer_fit(scores, weights, n_bins, interest, fresh):
    arrays = {"scores": scores, "weights": weights, "n_bins": n_bins, "interest": interest}
    return run_peer(PEER_FIT, "result.predict_scores(fresh)", 90, fresh=fresh, **arrays)


def speed():
    fresh = gaussian(300_000, 999)
    header("rows", "K", "ours", "peer's soft fit", "ratio", "fresh retention", "peer's")
    for n_rows, n_bins in [(4000, 4), (4000, 8), (20_000, 4), (20_000, 8)]:
        scores = gaussian(n_rows, 0)
        options = {"n_bins": n_bins, "criterion": PROFILED}
        ours, fit = timed(lambda: sq.fit_quantizer(scores, **options))  # noqa: B023
        peer, labels = peer_fit(scores, np.ones(n_rows), n_bins, [0], fresh)
        theirs = "-" if labels is None else f"{kept(fresh, labels).retention:.3f}"
        retention = f"{kept(fresh, fit.predict_scores(fresh)).retention:.3f}"
        row(
            f"{n_rows:,}",
            n_bins,
            duration(ours),
            duration(peer),
            f"{peer / ours:.0f}",
            retention,
            theirs,
        )


def predict_row(width, n_bins):
    import faiss
    from sklearn.cluster import KMeans

    scores = np.random.default_rng(0).normal(size=(10**6, width))
    rule = sq.fit_quantizer(scores[:4000], n_bins=n_bins).quantizer
    for table in (scores, scores.astype(np.float32)):
        kmeans = KMeans(n_bins, n_init=1, random_state=0).fit(table[:4000])
        index = faiss.IndexFlatL2(width)
        index.add(kmeans.cluster_centers_)
        calls = [rule.predict_scores, kmeans.predict, lambda rows: index.search(rows, 1)]  # noqa: B023
        ours, *others = (timed(lambda: call(table))[0] for call in calls)  # noqa: B023
        row(
            width, n_bins, table.dtype, *map(duration, (ours, *others)), f"{min(others) / ours:.1f}"
        )


def predict():
    header("columns", "K", "type", "ours", "`KMeans.predict`", "faiss", "ratio to the better")
    for width, n_bins in [(3, 8), (8, 32)]:
        predict_row(width, n_bins)


def wide_row(title, sample, criterion):
    scores, weights = sample.scores, sample.weights
    gram, _ = timed(lambda: (scores * weights[:, None]).T @ scores, budget=1.5)
    ours, fit = timed(lambda: sq.fit_quantizer(sample, n_bins=10, criterion=criterion), budget=3)
    row(
        title,
        duration(ours),
        duration(gram),
        f"{ours / gram:.1f}",
        f"{fit.validation_report.retention:.4f}",
    )


def wide():
    rng, n_rows = np.random.default_rng(0), 10**6
    x = rng.normal(size=(n_rows, 8))
    scores = np.empty((n_rows, 51))
    scores[:, 0], scores[:, 1] = 0.01 * np.exp(x[:, 0]), 0.02
    scores[:, 2:] = np.column_stack([x, x**2 - 1]) @ (0.005 * rng.normal(size=(16, 49)))
    weights = rng.lognormal(sigma=0.3, size=n_rows) * 6000 / n_rows
    prior = dict.fromkeys(range(1, 51), 1.0)
    header("10^6 rows, 50 nuisances, K = 10", "ours", "NumPy's Gram matrix", "ratio", "retention")
    wide_row("positive weights", sq.ScoreSample(scores, weights), sq.ProfiledDOptimality(0, prior))
    weights = weights * np.where(rng.random(n_rows) < 0.05, -1, 1)
    derivatives = weights[:, None] * scores * rng.normal(1, 0.5, (n_rows, 1))
    sample = sq.ScoreSample(scores, weights, derivatives=derivatives, background=x[:, 7] < 1)
    criterion = sq.ProfiledDOptimality(0, prior, mc_uncertainty=True)
    wide_row("signed weights, own derivatives, `mc_uncertainty`", sample, criterion)


def correlated(n_rows, n_columns):
    rng = np.random.default_rng(n_columns)
    mixing = np.eye(n_columns) + 0.3 * rng.normal(size=(n_columns,) * 2) / n_columns**0.5
    return rng.normal(size=(n_rows, n_columns)) @ mixing


def beside(title, ours, name, other):
    seconds, yardstick = (timed(call, budget=2)[0] for call in (ours, other))
    row(title, duration(seconds), f"{seconds / yardstick:.1f} {name}")


def shapes():
    from sklearn.cluster import KMeans

    def rule(scores, n_bins, criterion=PROFILED):
        return lambda: sq.fit_quantizer(scores, n_bins=n_bins, criterion=criterion)

    def constrained(scores, sigma):
        return sq.ProfiledDOptimality(0, dict.fromkeys(range(1, scores.shape[1]), sigma))

    header("call", "time", "as long as")
    long, broad, wide, huge = (
        correlated(*shape) for shape in [(10**5, 4), (30_000, 40), (4000, 301), (2 * 10**6, 8)]
    )
    beside(
        "rule, 10^5 by 4, K = 8",
        rule(long, 8),
        "profiled partitions",
        lambda: sq.optimize_partition(long, n_bins=8, criterion=PROFILED),
    )
    kmeans = KMeans(60, n_init=1, random_state=0)
    beside("rule, 30,000 by 40, K = 60", rule(broad, 60), "k-means fits", lambda: kmeans.fit(broad))
    beside(
        "rule, 4,000 rows, 300 constrained nuisances, K = 8",
        rule(wide, 8, constrained(wide, 0.05)),
        "QR factorisations",
        lambda: np.linalg.qr(wide, mode="r"),
    )
    values, criterion = huge[:, 0].copy(), constrained(huge, 0.001)
    labels = np.digitize(values, np.linspace(-2, 2, 7))
    beside(
        "`fit_edges`, 2·10^6 by 8, K = 8",
        lambda: sq.fit_edges(huge, values, n_bins=8, criterion=criterion),
        "reports",
        lambda: kept(huge, labels, criterion),
    )


def gaussian_law():
    fresh = gaussian(10**6, 999)
    header("rows", "K", "fresh retention, seeds 0 to 4", "mean error of the reported figure")
    for n_rows, n_bins in [(400, 4), (4000, 4), (4000, 8), (100_000, 8)]:
        fits = [
            sq.fit_quantizer(gaussian(n_rows, seed), n_bins=n_bins, criterion=PROFILED)
            for seed in range(5)
        ]
        true = np.array([kept(fresh, fit.predict_scores(fresh)).retention for fit in fits])
        error = np.abs([fit.validation_report.retention for fit in fits] - true).mean()
        row(f"{n_rows:,}", n_bins, ", ".join(f"{one:.3f}" for one in true), f"{error:.3f}")


def halves():
    tables = {"atlas_htautau": 10, "cms_zmumu": 8, "magic_gamma": 8, "nlo_drellyan": 10}
    header("table", "K", "ours", "95% interval", "our D rule", "peer's soft rule")
    for name, n_bins in (tables | {"rand_visits": 16, "flights_delay": 12}).items():
        table = np.load(SHARED / "scores" / f"{name}.npz")
        scores, criterion = table["scores"][:20_200], sq.ProfiledDOptimality(table["interest"])
        weights = table["weights"][:20_200] if "weights" in table else np.ones(len(scores))
        scores = scores / scores.std(axis=0).clip(1e-9) if name != "nlo_drellyan" else scores
        train, test = (sq.ScoreSample(scores[half::2], weights[half::2]) for half in (0, 1))
        ours = sq.fit_quantizer(
            train, n_bins=n_bins, criterion=criterion, validation=test
        ).validation_report
        rivals = [sq.fit_quantizer(train, n_bins=n_bins).predict_scores(test), None]
        if weights.min() >= 0:
            rivals[1] = peer_fit(
                train.scores, train.weights, n_bins, table["interest"], test.scores
            )[1]
        figures = (
            "-" if labels is None else f"{kept(test, labels, criterion).retention:.3f}"
            for labels in rivals
        )
        row(
            f"`{name}`",
            n_bins,
            f"{ours.retention:.3f}",
            "{:.3f} to {:.3f}".format(*ours.retention_interval),
            *figures,
        )


def search():
    sys.path.append(str(SHARED.parent))
    import search_toy as toy

    fresh = toy.simulate(10**6, 1000)
    header(
        "events",
        "`mc_uncertainty`",
        "K",
        "true sigma",
        "transformation D",
        "reported over true",
        "mean error",
    )
    for n_events, limited, seeds in [(20_000, False, 3), (2000, True, 10)]:
        criterion = sq.ProfiledDOptimality(0, toy.PRIOR, mc_uncertainty=limited)
        for n_bins in (4, 6, 10):
            figures = []
            for events in (toy.simulate(n_events, seed) for seed in range(seeds)):
                extras = {"derivatives": events.derivatives, "background": events.process > 0}
                sample = sq.ScoreSample(events.scores, events.weights, **extras)
                fit = sq.fit_quantizer(sample, n_bins=n_bins, criterion=criterion)
                variance = limited * fit.train_report.yield_errors**2
                true = toy.sigma_mu(fresh, fit.predict_scores(fresh.scores), variance)
                ratio = fit.validation_report.sigma[0] / true
                edges = sq.compare_binnings(
                    sample,
                    fit.predict_scores(sample),
                    classifier=events.classifier,
                    criterion=criterion,
                ).edges["transformation D"]
                variance = limited * np.bincount(
                    np.digitize(events.classifier, edges), events.weights**2
                )
                usual = toy.sigma_mu(fresh, np.digitize(fresh.classifier, edges), variance)
                figures.append((true, usual, ratio, abs(ratio - 1)))
            row(
                f"{n_events:,}",
                limited,
                n_bins,
                *(f"{one:.3f}" for one in np.mean(figures, axis=0)),
            )


if __name__ == "__main__":
    sections = {one.__name__: one for one in (speed, predict, wide, shapes, halves, search)}
    for name in sys.argv[1:] or ["speed", "predict", "wide", "shapes"]:
        (sections | {"gaussian": gaussian_law})[name]()
