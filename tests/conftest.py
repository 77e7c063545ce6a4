from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds the reference data."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder
