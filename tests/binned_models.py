"""Generated workspaces in pyhf's JSON, with every kind of modifier."""

import numpy as np


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def sample(name, data, *modifiers):
    return {"name": name, "data": [float(value) for value in data], "modifiers": list(modifiers)}


def workspace(channels, observed, parameters=(), poi="mu"):
    return {
        "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
        "observations": [{"name": n, "data": [*map(float, d)]} for n, d in observed.items()],
        "measurements": [{"name": "main", "config": {"poi": poi, "parameters": list(parameters)}}],
        "version": "1.0.0",
    }


def counting(signal, background, observed, *modifiers, parameters=()):
    """One channel, with these modifiers on the background."""
    samples = [
        sample("signal", signal, modifier("mu", "normfactor")),
        sample("background", background, *modifiers),
    ]
    return workspace({"region": samples}, {"region": observed}, parameters)


def _systematics(rng, nominal, names, share, lopsided):
    modifiers = []
    for name in names:
        if rng.random() < share:
            up = rng.normal(0, 0.08)
            down = -up + lopsided * rng.normal(0, 0.05)
            modifiers.append(modifier(name, "normsys", {"hi": np.exp(up), "lo": np.exp(down)}))
        if rng.random() < share:
            up = rng.normal(0, 0.06) * np.cos(rng.uniform(0, 6) * np.linspace(0, 1, len(nominal)))
            down = -up + lopsided * rng.normal(0, 0.03, len(nominal))
            sides = {"hi_data": list(nominal * (1 + up)), "lo_data": list(nominal * (1 + down))}
            modifiers.append(modifier(name, "histosys", sides))
    return modifiers


def random_workspace(seed, lopsided=1.0):
    """A few small channels, in no alphabetical order, with yields from tenths to thousands."""
    rng = np.random.default_rng(seed)
    channels, observed, n_bins = {}, {}, int(rng.integers(2, 6))
    scale = 10 ** rng.uniform(0, 3)
    for channel in rng.permutation(["top", "Z", "search"])[: rng.integers(1, 4)].tolist():
        contents = scale * rng.lognormal(0, 1, (4, n_bins))
        contents[0] *= np.linspace(0, 1, n_bins) * min(0.5, 3 / np.sqrt(scale))
        contents[3] *= 0.1 * rng.choice([0, 1, -0.2], n_bins) * (contents[1] > contents[3] / 10)
        samples = []
        for name, nominal in zip(["signal", "main", "fakes", "rare"], contents, strict=True):
            modifiers = _systematics(rng, nominal, "cab", 0.4, lopsided)
            errors = list(np.abs(nominal) * rng.choice([0, 0.03, 0.2], n_bins))
            if name != "signal":
                modifiers.append(
                    modifier(f"stat_{channel if seed % 2 else 0}", "staterror", errors)
                )
            if rng.random() < 0.3:
                modifiers.append(modifier(f"own_{channel}_{name}", "shapesys", errors[::-1]))
            if name == "fakes" and seed % 3 == 0:
                modifiers.append(modifier("fake_shape", "shapefactor"))
            if name == "main" and seed % 4 == 1:
                modifiers.append(modifier("k", "normfactor"))
            if name == "signal":
                modifiers.append(modifier("mu", "normfactor"))
            if name != "fakes":
                modifiers.append(modifier("lumi", "lumi"))
            samples.append(sample(name, nominal, *rng.permutation(modifiers)))
        channels[channel] = samples
        observed[channel] = rng.poisson(contents.sum(axis=0)) * (1 if seed % 5 else 0.93)
    settings = [
        {"name": "lumi", "inits": [1], "auxdata": [1.01], "sigmas": [0.03], "bounds": [[0.5, 1.5]]},
        {"name": "a", "inits": [0.2], "fixed": seed % 7 == 0},
        {"name": "b", "auxdata": [0.4], "bounds": [[-3, 2]]},
    ]
    if seed % 6 == 5:
        per_bin = {"sigmas": [0.07] * n_bins, "auxdata": list(rng.normal(1, 0.03, n_bins))}
        settings.append({"name": f"stat_{channel}", **per_bin})
    return workspace(channels, observed, settings)


def large_workspace(n_channels=20, n_bins=100, n_parameters=500, seed=0):
    """A combination: a tenth of the nuisances act everywhere, and the others in one channel."""
    rng = np.random.default_rng(seed)
    names, position = [f"np{index}" for index in range(n_parameters - 1)], np.linspace(0, 1, n_bins)
    common, local = names[: n_parameters // 10], names[n_parameters // 10 :]
    channels, observed = {}, {}
    for index in range(n_channels):
        peak = np.exp(-(((position - rng.uniform(0.4, 0.9)) / 0.08) ** 2) / 2)
        slopes = rng.uniform(1, 5, (5, 1))
        contents = np.vstack([peak, rng.uniform(10, 200, (5, 1)) * np.exp(-slopes * position)])
        samples = []
        for process, nominal in enumerate(contents):
            modifiers = _systematics(rng, nominal, common, 0.1, 0.1)
            modifiers += _systematics(rng, nominal, local[index::n_channels], 0.4, 0.1)
            errors = list(np.sqrt(0.1 * nominal))
            last = (f"stat{index}", "staterror", errors) if process else ("mu", "normfactor")
            samples.append(sample(f"process{process}", nominal, *modifiers, modifier(*last)))
        channels[f"channel{index}"] = samples
        observed[f"channel{index}"] = rng.poisson(contents.sum(axis=0))
    return workspace(channels, observed)


def sparse_workspace(seed, n_bins=12):
    """Too few simulated events: empty bins padded to 1e-9, and variations that are all noise."""
    rng = np.random.default_rng(seed)

    def noisy(nominal):
        stray, varied = rng.choice([1e-9, 0.2], n_bins), nominal * rng.lognormal(0, 0.3, n_bins)
        return list(np.where(rng.random(n_bins) < 0.1, stray, varied))

    channels, observed = {"a": [], "b": []}, {}
    for channel, samples in channels.items():
        falls = np.exp(-np.arange(n_bins) / [[9], [2], [2]]) * [[1], [5], [5]]
        contents = np.where(rng.random(falls.shape) < 0.3, 1e-9, rng.lognormal(np.log(falls), 1.5))
        for process, nominal in enumerate(contents):
            sides = [{"hi_data": noisy(nominal), "lo_data": noisy(nominal)} for _ in range(8)]
            modifiers = [modifier(f"np{k}", "histosys", pair) for k, pair in enumerate(sides)]
            modifiers = [one for one in modifiers if rng.random() < 0.6]
            if process == 0:
                modifiers.append(modifier("mu", "normfactor"))
            elif seed % 2:
                errors = list(np.sqrt(0.3 * nominal) * (nominal > 1e-9))
                modifiers.append(modifier(f"stat_{channel}", "staterror", errors))
            samples.append(sample(f"process{process}", nominal, *modifiers))
        observed[channel] = rng.poisson(contents[1:].sum(axis=0))
    return workspace(channels, observed)
