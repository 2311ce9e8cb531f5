from contextlib import contextmanager

import httpx
import pytest

from tests import services as real_services
from tests.servers import running_server


@pytest.fixture
def serving(settings, analyzer):
    """`with serving(**changed_settings) as client`, each time on the same data folder."""

    @contextmanager
    def start(**changes):
        changed = type(settings)(
            **{**dict(settings), "run_jobs": True, "chunk_frames": 4, **changes}
        )
        with (
            running_server(changed, analyzer) as url,
            httpx.Client(base_url=url, timeout=60) as client,
        ):
            yield client

    return start


@pytest.fixture
def stored_files(settings):
    return lambda: [path for path in (settings.data_dir / "videos").rglob("*") if path.is_file()]


@pytest.fixture(scope="package")
def services():
    if reason := real_services.missing():
        pytest.skip(reason)
    with real_services.running_services() as running:
        yield running
