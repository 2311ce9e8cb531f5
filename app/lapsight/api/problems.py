"""Every error as an RFC 9457 problem."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError, WebSocketRequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection

from lapsight.errors import LapsightError
from lapsight.results import Problem

MEDIA_TYPE = "application/problem+json"
CLIENT_GONE = 499
_MOST_FAULTS_LISTED = 5
_WAYS_OUT = {
    400: "The request can't be parsed. Compare it with /docs.",
    404: "There is nothing at this address. /docs lists the routes.",
    405: "This route does not take that method. The Allow header lists those it takes.",
    413: "The request's body is too large for this route. Send a smaller one.",
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return Response(body.model_dump_json(), status, headers, MEDIA_TYPE)


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for the errors that it can answer with."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        status: {"description": HTTPStatus(status).phrase, "content": content}
        for status in statuses
    }


def answer_errors_with_problems(app: FastAPI) -> None:
    # All are coroutines, since Starlette sends a plain function to a thread.
    @app.exception_handler(LapsightError)
    async def ours(_: HTTPConnection, error: LapsightError) -> Response:
        retry = {"Retry-After": str(getattr(error, "retry_after_s", 1))}
        return problem(error.status, str(error), retry if error.status in (429, 503) else None)

    @app.exception_handler(HTTPException)
    async def routing(connection: HTTPConnection, error: HTTPException) -> Response:
        status, detail = error.status_code, error.detail
        if detail == HTTPStatus(status).phrase:
            detail = _WAYS_OUT.get(status, detail)
        headers = dict(error.headers or {})
        if status == 405 and (methods := _methods_at(connection)):
            headers["Allow"] = ", ".join(methods).upper()
        return problem(status, detail, headers)

    @app.exception_handler(RequestValidationError)
    @app.exception_handler(WebSocketRequestValidationError)
    async def invalid(_: HTTPConnection, error: RequestValidationError) -> Response:
        # FastAPI hands on a body that is not declared as JSON unparsed.
        if any(isinstance(fault.get("input"), bytes) for fault in error.errors()):
            return problem(422, "The body must be JSON, sent as `Content-Type: application/json`.")
        faults = (
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].rstrip('.')}."
            for fault in error.errors()[:_MOST_FAULTS_LISTED]
        )
        return problem(422, " ".join(faults))

    @app.exception_handler(ClientDisconnect)
    async def gone(_: HTTPConnection, __: ClientDisconnect) -> Response:
        # Nobody receives it, but the log and the metrics show what happened.
        return Response(status_code=CLIENT_GONE)


def _methods_at(connection: HTTPConnection) -> list[str]:
    """Starlette's own Allow header knows only the first of the routes that share a path."""
    path = getattr(connection.scope.get("route"), "path", None)
    return list(connection.app.openapi()["paths"].get(path, ()))
