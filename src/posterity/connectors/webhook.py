"""Posting JSON to a URL. Any part of a URL may be a secret, so no message has any part of it, or of an answer."""

import http.client
import os
import ssl
from base64 import b64encode
from urllib.parse import quote, unquote_to_bytes, urlsplit

from posterity.errors import InputError, PosterityError

TIMEOUT = 30
"""Seconds of silence after which a receiver has failed."""

_MOST_READ = 1 << 16  # bytes of an answer; after a longer one the connection is not used again
_CONNECTIONS: dict[str, type[http.client.HTTPConnection]] = {
    "http": http.client.HTTPConnection,
    "https": http.client.HTTPSConnection,
}
_IN_A_URL = "%/?:@!$&'()*+,;=[]"


class Undelivered(PosterityError):
    """The receiver didn't say that it has the event."""


class Webhook:
    """It connects directly, follows no redirect, and keeps its connection for as long as the receiver does."""

    def __init__(self, url: object) -> None:
        self._headers = {"Content-Type": "application/json", "User-Agent": "Posterity"}
        try:
            parts = urlsplit(url if isinstance(url, str) else "")
            kind = _CONNECTIONS[parts.scheme]
            if not (host := (parts.hostname or "").encode("idna").decode()):
                raise ValueError
            self._connection = kind(host, parts.port or kind.default_port, timeout=TIMEOUT)
            self._target = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), _IN_A_URL)
            if parts.username is not None:
                credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
                self._headers["Authorization"] = f"Basic {b64encode(credentials).decode()}"
        except KeyError, ValueError, http.client.InvalidURL:
            raise InputError(
                "--post needs a URL such as https://HOST/PATH, with any @ / ? # in a password as %40 %2F %3F %23. "
                "This one isn't shown, since it may hold a secret."
            ) from None

    def post(self, body: bytes, id: str) -> None:
        """Raises `Undelivered` unless the answer is a 2xx."""
        reused = self._connection.sock is not None
        try:
            status = self._exchange(body, id)
        except (OSError, http.client.HTTPException) as error:
            self.close()
            if reused and not isinstance(error, TimeoutError):  # the receiver may just have hung up while it was idle
                return self.post(body, id)
            raise Undelivered(f"The receiver can't be reached: {_reason(error)}.") from None
        if not 200 <= status < 300:
            redirect = ", and redirects aren't followed" if 300 <= status < 400 else ""
            raise Undelivered(f"The receiver answered {status}{redirect}.")
        return None

    def _exchange(self, body: bytes, id: str) -> int:
        self._connection.request("POST", self._target, body, self._headers | {"Idempotency-Key": id})
        with self._connection.getresponse() as answer:
            if answer.length is not None and answer.length <= _MOST_READ:
                answer.read()
            else:
                self.close()
            return answer.status

    def close(self) -> None:
        self._connection.close()


def _reason(error: Exception) -> str:
    """In words of our own, since an error's text may quote the host or the answer."""
    if isinstance(error, TimeoutError):
        return f"it was silent for {TIMEOUT} seconds"
    if isinstance(error, ssl.SSLError):
        return "its certificate isn't trusted" if isinstance(error, ssl.SSLCertVerificationError) else "TLS failed"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower() if error.errno > 0 else "its host's name wasn't found"
    return "it gave no answer in HTTP"
