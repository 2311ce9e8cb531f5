"""The client's requests to a service, repeated while it is down or busy."""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

import httpx
import tenacity
from pydantic import ValidationError

from lapsight.errors import InputError, LapsightError
from lapsight.results import Problem

T = TypeVar("T")

_PASSING_STATUSES = frozenset({0, 408, 429, 502, 503, 504})


class ServiceError(LapsightError):
    """The service refused a request. `status` is its HTTP status, or 0 if no answer came."""

    def __init__(self, detail: str, status: int = 0, retry_after_s: float = 0) -> None:
        super().__init__(detail)
        self.status = status
        self.retry_after_s = retry_after_s


class Connection:
    def __init__(self, url: str, key: str, timeout: float, retries: int) -> None:
        if not (key.isascii() and key.isprintable()):
            raise InputError("The API key holds characters that no key has. Copy it again.")
        self.http = httpx.Client(
            base_url=_address(url),
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            # With its own transport httpx ignores HTTP_PROXY, which could send video off site.
            transport=httpx.HTTPTransport(),
        )
        self._retries = retries
        self._reached = False
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=self._should_stop,
            wait=_pause_before_retry,
            reraise=True,
        )

    @property
    def retried(self) -> bool:
        """Whether this thread's last request was sent more than once."""
        return bool(self._retrying.statistics["attempt_number"] > 1)

    def call(self, method: str, path: str, **parts: Any) -> bytes:
        return self.send(self.http.build_request(method, path, **parts), httpx.Response.read)

    def send(self, request: httpx.Request, read: Callable[[httpx.Response], T]) -> T:
        """Reading is part of each try, so that an answer that is cut off is asked for again."""

        def attempt() -> T:
            try:
                with closing(self.http.send(request, stream=True)) as answer:
                    self._reached = True
                    if not answer.is_success:
                        raise _refusal(answer)
                    return read(answer)
            except httpx.TransportError as error:
                raise ServiceError(
                    f"No answer from {request.url.netloc.decode()} ({error}). "
                    "Check the address, and that `lapsight serve` is running there."
                ) from error

        return self._retrying(attempt)

    def _should_stop(self, state: tenacity.RetryCallState) -> bool:
        # A service that has never answered is more often a wrong address than a restart.
        return state.attempt_number > (self._retries if self._reached else min(self._retries, 3))


def _address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        address = httpx.URL(url)
        if address.scheme in ("http", "https") and address.host:
            return address
    raise InputError("The server's address can't be read. Write it as http://HOST:PORT.")


def _refusal(answer: httpx.Response) -> ServiceError:
    try:
        detail = Problem.model_validate_json(answer.read()).detail
    except ValidationError:
        detail = (
            f"The server answered {answer.status_code}, not as Lapsight does. Check its address."
        )
    if answer.status_code == httpx.codes.UNAUTHORIZED:
        detail = "The API key is missing or wrong. Set LAPSIGHT_API_KEY, or pass `api_key`."
    retry_after = answer.headers.get("Retry-After", "")
    return ServiceError(
        detail, answer.status_code, int(retry_after) if retry_after.isdigit() else 0
    )


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, ServiceError) and error.status in _PASSING_STATUSES


def _pause_before_retry(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after_s if isinstance(error, ServiceError) else 0
    return max(
        asked, (tenacity.wait_exponential(0.5, max=30) + tenacity.wait_random(0, 0.5))(state)
    )
