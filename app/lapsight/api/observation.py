"""What every request gets: an id, protective headers, a log line and a count."""

import logging
import os
import time

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lapsight.api.problems import problem
from lapsight.logs import request_id

log = logging.getLogger("lapsight.requests")

_DEFAULT_HEADERS = (
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-frame-options", b"DENY"),
    # Results and video must not stay in the cache of a shared workstation.
    (b"cache-control", b"no-store"),
)
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE"})
_POLLED_ROUTES = frozenset({"/healthz", "/readyz", "/metrics"})
_BUCKETS = (0.005, 0.01, 0.02, 0.04, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600)


class ObservationMiddleware:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter(
            "lapsight_requests", "Requests.", ["method", "route", "status"], registry=registry
        )
        self._errors = Counter(
            "lapsight_errors", "Requests that were refused or failed.", ["kind"], registry=registry
        )
        self._seconds = Histogram(
            "lapsight_request_seconds",
            "Time from a successful request's headers to the end of its answer.",
            ["route"],
            buckets=_BUCKETS,
            registry=registry,
        )
        # Prometheus sees no increase in a series that is born with its first error.
        for kind in ("input", "access", "overload", "server"):
            self._errors.labels(kind)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 0
        identifier = os.urandom(8).hex()
        token = request_id.set(identifier)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"].endswith("http.response.start"):
                status, headers = message["status"], list(message.get("headers", ()))
                present = {name for name, _ in headers}
                headers += [header for header in _DEFAULT_HEADERS if header[0] not in present]
                message["headers"] = [*headers, (b"x-request-id", identifier.encode())]
            elif not status:
                status = 101 if message["type"] == "websocket.accept" else 403
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except Exception:
            log.exception("unexpected error")
            if not status:
                detail = f"Lapsight failed. Its log has the cause, under request id {identifier}."
                await problem(500, detail)(scope, receive, send_with_headers)
            status = 500
        finally:
            self._record(scope, status or 500, time.perf_counter() - started)
            request_id.reset(token)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's template, never the path or query: those are the caller's own text.
        route = getattr(scope.get("route"), "path", "unrouted")
        method = scope.get("method", "GET")
        method = method if method in _METHODS else "other"
        self._requests.labels(method, route, status).inc()
        if status >= 400:
            self._errors.labels(_kind_of_error(status)).inc()
        elif route in _POLLED_ROUTES:
            return
        else:
            self._seconds.labels(route).observe(seconds)
        fields = {
            "method": method,
            "route": route,
            "status": status,
            "ms": round(seconds * 1000, 1),
            "caller": scope.get("state", {}).get("caller"),
            "client": scope["client"][0] if scope.get("client") else None,
        }
        log.info("request", extra={"fields": fields})


def _kind_of_error(status: int) -> str:
    if status in (401, 403):
        return "access"
    if status in (429, 503):
        return "overload"
    return "input" if status < 500 else "server"
