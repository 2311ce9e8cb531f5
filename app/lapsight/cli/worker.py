"""`lapsight worker`"""

import logging
import signal
import threading
from typing import Annotated

import typer

from lapsight.errors import LapsightError


def worker(
    metrics_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Where /metrics is served; 8001 by default."),
    ] = None,
) -> None:
    """Only work on jobs, which API processes queue in the same database."""
    from prometheus_client import start_http_server

    from lapsight.analysis.analyzer import Analyzer
    from lapsight.jobs.service import Jobs
    from lapsight.logs import configure_logging
    from lapsight.metrics import create_registry
    from lapsight.settings import Settings

    configure_logging()
    settings = Settings(run_jobs=True)
    port = settings.metrics_port if metrics_port is None else metrics_port
    with Analyzer(settings=settings) as analyzer:
        registry = create_registry(analyzer)
        try:
            server, _ = start_http_server(port, settings.host, registry)
        except OSError as error:
            raise LapsightError(
                f"Metrics can't be served on {settings.host}:{port} ({error.strerror}). "
                "Give each worker its own --metrics-port, or 0 for any free one."
            ) from error
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        with Jobs(settings, analyzer, registry):
            address = f"http://{settings.host}:{server.server_port}"
            logging.getLogger(__name__).info(f"ready at {address}")
            stop.wait()
