import os
from pathlib import Path

import pytest
from hypothesis import settings as property_settings

from lapsight.analysis.analyzer import Analyzer
from lapsight.settings import Settings

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

property_settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None
)
property_settings.load_profile("quick")


def pytest_configure():
    # A developer's own settings must not reach the tests, or the tests their data.
    for name in [name for name in os.environ if name.startswith("LAPSIGHT_")]:
        if name != "LAPSIGHT_CACHE_DIR":
            del os.environ[name]


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the Cholec80 sample in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path / "data")


@pytest.fixture(scope="session")
def analyzer():
    with Analyzer() as loaded:
        yield loaded
