"""Loading, fitting and setting a limit, beside NextStat and pyhf. Both are run as black boxes.

Name engines or models to run only those: ``python benches/workspace.py nextstat cms_htt_7TeV``.
"""

import gzip
import json
import sys

import numpy as np

import scorequant as sq
from harness import ROOT, SHARED, duration, header, row, timed

sys.path.append(str(ROOT / "tests"))
from binned_models import large_workspace


def ours(text, _):
    """Functions that load a model, fit it for -2 log L, and find its observed limit."""
    model = sq.Workspace(json.loads(text))
    return (
        lambda: sq.Workspace(json.loads(text)),
        lambda: -2 * model.fit().loglik,
        lambda: model.upper_limit().observed,
    )


def nextstat(text, highest):
    import nextstat

    model = nextstat.from_pyhf(text)
    return (
        lambda: nextstat.from_pyhf(text),
        lambda: nextstat.fit(model).twice_nll,
        # Like ours, this method gives the five expected limits too.
        lambda: nextstat.upper_limit(model, method="root", hi=highest)[0],
    )


def pyhf(text, _):
    import pyhf

    workspace = pyhf.Workspace(json.loads(text))
    model = workspace.model()
    data = workspace.data(model)
    return (
        lambda: pyhf.Workspace(json.loads(text)).model(),
        lambda: float(pyhf.infer.mle.fit(data, model, return_fitted_val=True)[1]),
        None,  # a limit takes it some fifty fits
    )


def measure(call):
    try:
        return timed(call) if call else (np.nan, np.nan)
    except Exception as error:  # a peer's failure is a result
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return np.nan, np.nan


def models():
    for path in sorted((SHARED / "workspaces").glob("*.json.gz")):
        yield path.name.removesuffix(".json.gz"), gzip.decompress(path.read_bytes()).decode()
    yield "generated", json.dumps(large_workspace())


def main(peers, only):
    header("model", "engine", "load", "fit", "-2 log L", "limit", "observed limit", "times ours")
    ratios = {peer: [] for peer in peers}
    for name, text in models():
        if only and name not in only:
            continue
        highest = 1.5 * max((limit := sq.Workspace(json.loads(text)).upper_limit()).expected)
        own = None
        for engine in (ours, *peers):
            if name == "generated" and engine is not ours and not only:
                continue  # a peer's fit of it runs for long, so it must be asked for by name
            calls = engine(text, max(highest, 1.5 * limit.observed))
            (load, _), (fit, twice), (search, found) = map(measure, calls)
            own = own or (fit, search)
            times = np.array([fit, search]) / own
            figures = (duration(fit), f"{twice:.4f}", duration(search), f"{found:.4f}")
            row(name, engine.__name__, duration(load), *figures, f"{times[0]:.0f}, {times[1]:.0f}")
            if engine is not ours and name != "generated":
                ratios[engine].append(times)
    for peer, times in ratios.items():
        if times:
            means = np.exp(np.ma.masked_invalid(np.log(times)).mean(axis=0))
            print(f"\n{peer.__name__}, geometric mean for a fit and a limit: {means.round()}")


if __name__ == "__main__":
    engines = {"nextstat": nextstat, "pyhf": pyhf}
    chosen = [engines[word] for word in sys.argv[1:] if word in engines]
    main(chosen or [*engines.values()], [word for word in sys.argv[1:] if word not in engines])
