"""A browser trades its key for a cookie that scripts can't read."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from lapsight.api.access import COOKIE, SESSION_PATH, bearer_key, unauthorized
from lapsight.api.keys import SESSION_SECONDS, session_token

router = APIRouter(tags=["session"])


class Session(BaseModel):
    name: str | None = Field(description="Who is calling; null when signed out.")
    keys_required: bool


@router.get(SESSION_PATH, summary="Say who is calling")
async def read_session(request: Request) -> Session:
    return Session(name=request.state.caller, keys_required=request.app.state.keys.required)


@router.post(SESSION_PATH, summary="Trade a key for a cookie", response_model=Session)
async def sign_in(request: Request, response: Response) -> Session | Response:
    session = await read_session(request)
    if not session.keys_required:
        return session
    # A cookie alone earns no new one, or a stolen cookie would never expire.
    key = bearer_key(request.headers)
    if key is None or session.name is None:
        return unauthorized()
    # Behind a proxy that ends TLS, only the browser's Origin shows that it is in use.
    origin = request.headers.get("origin", "")
    response.set_cookie(
        COOKIE,
        session_token(key, SESSION_SECONDS),
        path="/v1",
        secure=request.url.scheme == "https" or origin.startswith("https:"),
        httponly=True,
        samesite="strict",
    )
    return session


@router.delete(SESSION_PATH, summary="Remove the cookie", status_code=204)
async def sign_out(response: Response) -> None:
    response.delete_cookie(COOKIE, path="/v1", httponly=True, samesite="strict")
