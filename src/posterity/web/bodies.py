"""Reading a request's body."""

import json

from starlette.types import Receive

from posterity.errors import InputError
from posterity.readers.jsons import DECODER
from posterity.web import limits
from posterity.web.guard import Refusal


async def text_of(receive: Receive) -> str:
    """A request's body, read no further than the limit."""
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise InputError("The request was cut short. Nothing was stored.")
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > limits.BODY_BYTES:
            raise Refusal(413, f"A body holds at most {limits.BODY_BYTES >> 20} MiB. Send it in several requests.")
    try:
        return body.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise InputError(f"The body is not UTF-8 text, at byte {error.start + 1}.") from None


def fields_in(text: str) -> dict[str, object]:
    """A JSON object's; an empty body has none."""
    if not text.strip():
        return {}
    if len(found := _values(text)) != 1 or not isinstance(found[0], dict):
        raise InputError('The body must be one JSON object of options, such as {"key": "a"}.')
    return found[0]


def records_in(text: str) -> list[object]:
    """A bare value stands for an object with only that."""
    return [{"value": each} if isinstance(each, str | int | float) else each for each in _values(text)]


def _values(text: str) -> list[object]:
    """One JSON value, an array of them, or one on each line."""
    line = 0
    try:
        try:
            whole = DECODER.decode(text)
            found = whole if isinstance(whole, list) else [whole]
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            found = []
            for line, each in enumerate(text.split("\n")):  # noqa: B007 (a refusal names it)
                if each.strip():
                    found.append(DECODER.decode(each))
    except json.JSONDecodeError as error:
        place = f"line {line + error.lineno}, column {error.colno}"
        raise InputError(f"The body is not JSON or JSON Lines: {error.msg.lower()}, {place}.") from None
    except ValueError, RecursionError:
        raise InputError("The body's JSON is nested too deeply, or has a number that is too long.") from None
    return found
