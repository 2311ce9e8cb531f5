"""API keys, and the session tokens that a browser holds in their place."""

import hashlib
import hmac
import re
import time

from pydantic import SecretStr

from lapsight.errors import InputError

LOCAL = "local"
"""Who calls when there are no keys. A key of this name reaches the jobs made then."""

NAME_PATTERN = r"[\w.@-]{1,64}"
SESSION_SECONDS = 12 * 3600
_ENTRY = re.compile(rf"\s*({NAME_PATTERN})\s*:\s*([!-~]+)\s*")
_TOKEN = re.compile(r"([0-9]{1,12})\.([0-9a-f]{64})")


class Keys:
    """A name may have several keys, so that one can be replaced with no interruption."""

    def __init__(self, setting: SecretStr | None) -> None:
        # Found by digest, so that the time a look-up takes says nothing about a key.
        self._names: dict[bytes, str] = {}
        entries = setting.get_secret_value().strip().removesuffix(",").split(",") if setting else []
        for number, entry in enumerate(entries, 1):
            if not (match := _ENTRY.fullmatch(entry)):
                raise InputError(
                    f"Entry {number} of LAPSIGHT_API_KEYS is not of the form name:key. "
                    "Separate entries with commas; `lapsight key NAME` makes one."
                )
            if self._names.setdefault(_digest(match[2]), match[1]) != match[1]:
                raise InputError(
                    f"Entry {number} of LAPSIGHT_API_KEYS has the key of another name. "
                    "Give each its own; `lapsight key NAME` makes one."
                )

    @property
    def required(self) -> bool:
        return bool(self._names)

    def name_of_key(self, key: str) -> str | None:
        return self._names.get(_digest(key))

    def name_of_token(self, token: str) -> str | None:
        match = _TOKEN.fullmatch(token)
        if match is None or int(match[1]) < time.time():
            return None
        for digest, name in self._names.items():
            if hmac.compare_digest(_signature(digest, match[1]), match[2]):
                return name
        return None


def session_token(key: str, seconds: int = SESSION_SECONDS) -> str:
    """Signed with the key itself: every API process accepts it, until that key is withdrawn."""
    expiry = str(int(time.time()) + seconds)
    return f"{expiry}.{_signature(_digest(key), expiry)}"


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _signature(digest: bytes, expiry: str) -> str:
    return hmac.new(digest, f"lapsight session until {expiry}".encode(), "sha256").hexdigest()
