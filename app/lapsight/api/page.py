"""The review page and its static files. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

_FOLDER = Path(__file__).parents[1] / "web"
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",
    "media-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
)

router = APIRouter(include_in_schema=False)


@router.get("/")
async def page(request: Request) -> Response:
    return await static_file("index.html", request)


@router.get("/static/{path:path}")
async def static_file(path: str, request: Request) -> Response:
    response = await StaticFiles(directory=_FOLDER).get_response(path, request.scope)
    response.headers["Content-Security-Policy"] = "; ".join(_POLICY)
    # Revalidated, so that an upgrade never mixes old modules with new ones.
    response.headers["Cache-Control"] = "no-cache"
    return response
