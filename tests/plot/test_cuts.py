import matplotlib.pyplot as plt
import numpy as np
import pytest

import scorequant as sq
from binned_models import large_workspace


@pytest.fixture(scope="module")
def found():
    model = sq.Workspace(large_workspace(3, 20, 12), edges={"channel1": np.linspace(100, 300, 21)})
    return sq.rebin(model, n_bins=9)


def test_cuts_stand_at_the_edges(found, ax):
    sq.plot.cuts(found, "channel1", ax=ax)
    drawn = [segment[0, 0] for segment in ax.collections[0].get_segments()]
    assert drawn == list(found.edges["channel1"][1:-1])
    with pytest.raises(sq.ScoreQuantError, match="channel must name"):
        sq.plot.cuts(found, ax=ax)


def test_each_channel_gets_a_panel(found):
    panels = sq.plot.cuts(found)
    assert [panel.get_title().split(":")[0] for panel in panels] == list(found.cuts)
    plt.close(panels[0].figure)


def test_the_scan_stays_above_its_bound(found, ax):
    sq.plot.rebin_scan(found, ax=ax)
    lines = {line.get_label(): line.get_xydata() for line in ax.lines}
    assert [9, found.value] in lines["these cuts"].tolist()
    assert (lines["these cuts"] >= lines["bound"]).all()
