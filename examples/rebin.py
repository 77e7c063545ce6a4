"""Rebin a search in three channels for its expected limit, and set it beside the usual binnings."""

import hist
import numpy as np

import scorequant as sq

rng, axis = np.random.default_rng(1), hist.axis.Regular(60, 0, 1)
# For each process: its yield, the Beta shape of its classifier output, and its simulated events.
CHANNELS = {
    "two tags": {"signal": (25, 7, 2, 10_000), "top": (900, 2, 3, 20_000)},
    "one tag": {"signal": (30, 4, 2, 10_000), "top": (6000, 2, 3, 40_000)},
    "no tag": {"signal": (4, 3, 2, 3000), "top": (2500, 2, 2.5, 20_000)},
}


def fill(outputs, total):
    return hist.Hist(axis, storage="weight").fill(outputs, weight=total / len(outputs))


channels, scale = {}, {}
for channel, processes in CHANNELS.items():
    channels[channel], scale[channel] = {}, {}
    for process, (total, a, b, n_events) in processes.items():
        outputs = rng.beta(a, b, n_events)
        channels[channel][process] = fill(outputs, total)
        scale[channel][process] = fill(outputs**0.96, total), fill(outputs**1.04, total)

model = sq.Workspace.from_histograms(
    channels, signal="signal", free={"top_rate": ["top"]}, variations={"scale": scale}
)
found = sq.rebin(model, n_bins=12, goal="limit")
print(found, sq.compare_binnings(found), sep="\n\n")
found.workspace.save("rebinned.json")
sq.plot.cuts(found)[0].figure.savefig("cuts.png")
sq.plot.rebin_scan(found).figure.savefig("scan.png")
