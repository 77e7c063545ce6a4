import io

import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    """Axes that must still render, with every label inside the figure, after the test."""
    figure = Figure(layout="constrained")
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="png")
    box = figure.get_tightbbox()
    assert min(box.x0, box.y0) >= 0 and box.x1 <= 6.4 and box.y1 <= 4.8
