import json
import logging

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from lapsight.logs import JsonFormatter

KEYS = "theatre:key-of-theatre,lab:key-of-lab"
THEATRE = {"Authorization": "Bearer key-of-theatre"}
FOREIGN_PAGES = [
    {"Origin": "https://site.example"},
    {"Origin": "null"},
    {"Origin": "http://127.0.0.1:1"},
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
]


def stream_status(client, headers):
    url = str(client.base_url.copy_with(scheme="ws", path="/v1/stream"))
    try:
        with connect(url, additional_headers=headers, proxy=None):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def test_with_no_key_only_local_names_and_our_own_page_are_served(serve):
    client = serve()
    for host in ("localhost", "LocalHost:8000", "127.0.0.1:9", "[::1]:8000", "[::1]"):
        own_page = {"Host": host, "Origin": f"http://{host}"}
        assert client.get("/v1/model", headers=own_page).status_code == 200
    for host in ("site.example", "localhost.site.example", "127.0.0.1.site.example:8000", ""):
        for path in ("/v1/model", "/metrics", "/"):
            assert client.get(path, headers={"Host": host}).status_code == 403
    for headers in FOREIGN_PAGES:
        assert client.get("/v1/model", headers=headers).status_code == 403
        assert stream_status(client, headers) == 403
    assert stream_status(client, {}) == 101
    following_a_link = {"Sec-Fetch-Site": "cross-site"}
    assert client.get("/", headers=following_a_link).status_code == 200
    assert client.post("/v1/session").json() == {"name": "local", "keys_required": False}


def test_every_v1_route_needs_a_key(serve):
    client = serve(api_keys=KEYS)
    paths = client.get("/openapi.json").json()["paths"]
    guarded = [path for path in paths if path.startswith("/v1") and path != "/v1/session"]
    assert "/v1/videos/{id}" in guarded or "/v1/videos/{job_id}" in guarded
    for path in guarded:
        for method, operation in paths[path].items():
            assert operation["security"] == [{"key": []}]
            for headers in (
                {},
                {"Authorization": "Bearer wrong"},
                {"Authorization": b"Bearer \xff"},
            ):
                answer = client.request(method, f"{path}?key=key-of-lab", headers=headers)
                assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")
    assert (stream_status(client, {}), stream_status(client, THEATRE)) == (401, 101)
    elsewhere = {"Host": "lapsight.hospital.example", "Authorization": "bearer key-of-lab"}
    assert client.get("/v1/model", headers=elsewhere).status_code == 200
    for path in ("/", "/docs", "/healthz", "/readyz", "/metrics"):
        assert client.get(path).status_code == 200


def test_the_page_trades_a_key_for_a_cookie(serve):
    client = serve(api_keys=KEYS)
    assert client.get("/v1/session").json() == {"name": None, "keys_required": True}
    assert client.post("/v1/session", headers={"Authorization": "Bearer no"}).status_code == 401

    cookie = client.post("/v1/session", headers=THEATRE).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=strict" in cookie
    assert "key-of-theatre" not in cookie
    assert client.get("/v1/session").json()["name"] == "theatre"
    assert client.get("/v1/model").status_code == 200
    assert client.post("/v1/session").status_code == 401
    sent = {"Cookie": cookie.split(";")[0]}
    assert stream_status(client, sent) == 101
    for headers in FOREIGN_PAGES:
        assert client.get("/v1/model", headers=headers).status_code == 403
        assert stream_status(client, sent | headers) == 403

    client.delete("/v1/session")
    assert client.get("/v1/model").status_code == 401
    behind_tls = THEATRE | {"Origin": "https://lapsight.hospital.example"}
    assert "Secure" in client.post("/v1/session", headers=behind_tls).headers["set-cookie"]


@pytest.mark.parametrize(
    ("error", "logged"),
    [
        (KeyError("Testpatient"), "builtins.KeyError"),
        (OSError(28, "No space", "Testpatient.mp4"), "builtins.OSError: No space"),
    ],
)
def test_a_logged_error_does_not_quote_what_it_was_given(error, logged):
    record = logging.makeLogRecord({"msg": "failed", "exc_info": (type(error), error, None)})
    line = JsonFormatter().format(record)
    assert json.loads(line)["error"] == logged
    assert "Testpatient" not in line
