"""Who may call. It is decided before routing, so no route can forget it and no body is read."""

import ipaddress
import re
from typing import Annotated

from fastapi import Depends, Response
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from lapsight.api.keys import LOCAL, Keys
from lapsight.api.problems import problem

COOKIE = "lapsight_session"
SESSION_PATH = "/v1/session"
_PORT = re.compile(r":[0-9]*$")


async def _caller(connection: HTTPConnection) -> str:
    name: str = connection.state.caller
    return name


Caller = Annotated[str, Depends(_caller)]
"""The name of the caller's key, for a route or a WebSocket under /v1."""


class AccessMiddleware:
    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app = app
        self._keys = keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._admit(HTTPConnection(scope))
        await (refusal or self._app)(scope, receive, send)

    def _admit(self, connection: HTTPConnection) -> Response | None:
        """Notes the caller's name on the connection, or returns the refusal."""
        headers, path = connection.headers, connection.scope["path"]
        if not self._keys.required and not is_loopback(_PORT.sub("", headers.get("host", ""))):
            return problem(
                403,
                "With no API key set, the service answers only as localhost. "
                "Use that address, or set LAPSIGHT_API_KEYS.",
            )
        guarded = path.startswith("/v1")
        # No other site can make a browser send a key; it can make it send a cookie, or nothing.
        key = bearer_key(headers) if self._keys.required else None
        if key is None and _is_from_another_site(headers, guarded):
            return problem(
                403, "The request comes from another site's page. Open Lapsight's own page."
            )
        if not guarded:
            return None
        if not self._keys.required:
            name: str | None = LOCAL
        elif key is not None:
            name = self._keys.name_of_key(key)
        else:
            name = self._keys.name_of_token(connection.cookies.get(COOKIE, ""))
        connection.state.caller = name
        return unauthorized() if name is None and path != SESSION_PATH else None


def unauthorized() -> Response:
    return problem(
        401,
        "The API key is missing or wrong, or the session has ended. "
        "Send `Authorization: Bearer KEY`, or sign in again.",
        {"WWW-Authenticate": "Bearer"},
    )


def bearer_key(headers: Headers) -> str | None:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else None


def is_loopback(host: str) -> bool:
    """By its spelling alone: any other name could be made to resolve to this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_from_another_site(headers: Headers, guarded: bool) -> bool:
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site == "same-origin":
        return False
    if origin is not None:
        return origin.partition("://")[2].lower() != headers.get("host", "").lower()
    # A <video> or <img> sends no Origin. Neither does a link, which may lead to the page.
    return guarded and site not in (None, "none")
