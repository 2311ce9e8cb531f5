"""`lapsight serve`"""

import logging
import signal
from typing import Annotated

import typer


def serve(
    host: Annotated[
        str | None,
        typer.Option(help="The address to listen on; beyond loopback it needs LAPSIGHT_API_KEYS."),
    ] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="8000 by default.")] = None,
) -> None:
    """Run the API, the review page and a worker."""
    from lapsight.api.app import create_app
    from lapsight.api.server import Server, bind
    from lapsight.logs import configure_logging
    from lapsight.settings import Settings

    given = {name: value for name, value in (("host", host), ("port", port)) if value is not None}
    settings = Settings().model_copy(update=given)
    configure_logging()
    with bind(settings) as listener:
        logging.getLogger(__name__).info("loading the model")
        server = Server(create_app(settings))
        # uvicorn raises the signal again once it has drained, which by default would end the
        # process before the jobs have stopped.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        server.run([listener])
