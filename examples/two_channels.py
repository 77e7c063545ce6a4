"""From simulated events in two channels to a limit, and to data binned from the saved files alone.

Run it without arguments. It then starts itself again, as a new process that sees only the files.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier

import scorequant as sq

# Expected events, and the centre of each process in three observables.
CHANNELS = {
    "electron": {"signal": (40, [1.4, 1.0, 0.6]), "top": (700, [0.9, -0.3, 0]), "jets": (3000, 0)},
    "muon": {"signal": (55, [1.2, 1.2, 0.4]), "top": (900, [0.9, -0.3, 0]), "jets": (1500, 0)},
}
OBSERVABLES = ["energy", "angle", "shape"]
N_FOLDS = 3


def generate(channel, counts, rng):
    """Stand in for a simulation, or for the detector."""
    parts = []
    for (process, (expected, centre)), count in zip(CHANNELS[channel].items(), counts, strict=True):
        part = pd.DataFrame(centre + rng.normal(size=(count, 3)), columns=OBSERVABLES)
        parts.append(part.assign(process=process, weight=expected / count))
    events = pd.concat(parts, ignore_index=True)
    return events.assign(number=rng.permutation(len(events)))


def train(events):
    """A classifier for each fold, which has seen only the other folds."""
    options = {"batch_size": 1000, "learning_rate_init": 0.02, "n_iter_no_change": 2}
    others = (events[events["number"] % N_FOLDS != fold] for fold in range(N_FOLDS))
    return [
        MLPClassifier([16], random_state=0, **options).fit(rows[OBSERVABLES], rows["process"])
        for rows in others
    ]


def features(events, classifiers):
    """Every event's out-of-fold outputs, for simulation and data alike, and one observable."""
    outputs = pd.DataFrame(0.0, events.index, classifiers[0].classes_)
    for fold, classifier in enumerate(classifiers):
        rows = events["number"] % N_FOLDS == fold
        outputs[rows] = classifier.predict_proba(events.loc[rows, OBSERVABLES])
    return outputs[["signal", "top"]].assign(energy=events["energy"])


def design(channel, rng):
    """Save a channel's classifiers and rule, and return its templates."""
    events = generate(channel, [20_000] * 3, rng)
    classifiers = train(events)
    nominal, weights = features(events, classifiers), events["weight"]
    shifted = (events.assign(energy=events["energy"] + shift) for shift in (0.03, -0.03))
    top_shape = weights * (1 + 0.05 * events["angle"] * (events["process"] == "top"))
    sample = sq.scores.from_variations(
        nominal,
        weights,
        process=events["process"],
        signal="signal",
        rates={"top_rate": {"top": 0.2}, f"jets_{channel}": {"jets": 0.1}},
        variations={
            "energy_scale": [sq.scores.VariedEvents(features(e, classifiers)) for e in shifted],
            "top_shape": (top_shape, None),
        },
    )
    prior = dict.fromkeys(sample.names[1:], 1)
    criterion = sq.ProfiledDOptimality("mu", prior, mc_uncertainty=True)
    fit = sq.fit_quantizer(sample, n_bins=6, criterion=criterion)
    print(f"{channel}: {fit}\n")
    fit.quantizer.save(f"{channel}.rule.json")
    Path(f"{channel}.classifiers.pickle").write_bytes(pickle.dumps(classifiers))
    labels = fit.predict(nominal)
    return sq.export.fill_templates(sample, labels, process=events["process"], criterion=criterion)


def prepare():
    rng = np.random.default_rng(0)
    model = sq.Workspace(sq.export.to_pyhf({name: design(name, rng) for name in CHANNELS}))
    model.save("workspace.json")
    print(model.sensitivity(), flush=True)
    for channel, processes in CHANNELS.items():
        data = generate(channel, rng.poisson([expected for expected, _ in processes.values()]), rng)
        data[["number", *OBSERVABLES]].to_csv(f"{channel}.data.csv", index=False)


def unblind():
    spec = sq.Workspace("workspace.json").spec
    for observation in spec["observations"]:
        channel = observation["name"]
        rule = sq.Quantizer.load(f"{channel}.rule.json")
        classifiers = pickle.loads(Path(f"{channel}.classifiers.pickle").read_bytes())
        labels = rule.predict(features(pd.read_csv(f"{channel}.data.csv"), classifiers))
        observation["data"] = np.bincount(labels, minlength=rule.n_bins).tolist()
        print(f"\n{channel}: observed {observation['data']}")
    model = sq.Workspace(spec)
    print(f"\n{model.upper_limit()}")


if __name__ == "__main__":
    if sys.argv[1:] == ["unblind"]:
        unblind()
    else:
        prepare()
        subprocess.run([sys.executable, __file__, "unblind"], check=True)
