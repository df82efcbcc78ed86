"""Read a transcript file whole, or refuse it with the file, the place and the cause."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backscroll import limits
from backscroll.errors import InvalidInput
from backscroll.formats import FORMATS, format_named, zstd
from backscroll.formats.base import Format
from backscroll.formats.encoding import encode_message
from backscroll.formats.fields import mapping, objects
from backscroll.formats.records import Parsed, parse_records
from backscroll.history.events import Entry, Message

_LIST_KEYS = ("messages", "history")


class NoMessages(InvalidInput):
    """The file is sound, but it is not a conversation."""


@dataclass(frozen=True)
class Transcript:
    format: Format
    entries: list[Entry]
    session_id: str | None
    warnings: list[str]


def read_transcript(path: Path, format: str | None = None) -> Transcript:
    """Read a message list or a session log. Its format is recognised, unless `format` names it."""
    named = None if format is None else format_named(format)
    warnings: list[str] = []
    try:
        places = _rows_by_place(parse_records(_read_bytes(path, warnings), warnings), warnings)
        rows = list(places.values())
        chosen = named or _recognise(rows)
        entries = list(chosen.entries(rows))
        _validate(chosen, entries, places)
    except InvalidInput as error:
        raise type(error)(f"{path}: {error}") from None
    return Transcript(chosen, entries, chosen.session_id(rows), [f"{path}: {text}" for text in warnings])


def _read_bytes(path: Path, warnings: list[str]) -> bytes:
    limit = limits.MAX_FILE_BYTES
    try:
        too_large = path.stat().st_size > limit
        with path.open("rb") as file:
            data = b"" if too_large else file.read(limit + 1)  # a pipe has no size to ask for
    except OSError as error:
        raise InvalidInput(f"cannot be read: {error.strerror or error}") from None
    if too_large or len(data) > limit:
        raise InvalidInput(f"the file is {limits.past(limit)}")
    return _decompress(data, warnings) if data.startswith(zstd.MAGIC) else data


def _decompress(data: bytes, warnings: list[str]) -> bytes:
    file = io.BytesIO(data)
    whole = total = 0
    for _, end, size in zstd.whole_frames(file):
        whole, total = end, total + size
        zstd.check_size(total)
    if not whole:
        raise InvalidInput("byte 0: the file ends inside its first zstd frame")
    if whole < len(data):
        warnings.append(f"byte {whole}: the last zstd frame is incomplete and was left out")
    return zstd.decompress(file, 0, total)


def _rows_by_place(records: list[Parsed], warnings: list[str]) -> dict[str, Message]:
    """The rows in order, each under the words that lead a person to it."""
    if not records:
        raise InvalidInput("the file is empty")
    if len(records) == 1 and (listed := _message_list(records[0].value, warnings)) is not None:
        places = {f"message {index}": row for index, row in enumerate(listed)}
    else:
        places = {}
        for line, row in records:
            place = f"line {line}"
            places[f"{place}, record {len(places) + 1}" if place in places else place] = row
    for place, row in places.items():
        if not isinstance(row, dict):
            raise InvalidInput(f"{place}: a message must be a JSON object, not {type(row).__name__}")
        if _is_langchain(row):
            raise InvalidInput(
                f"{place}: LangChain messages are not a supported file format; "
                "convert them with langchain_core.messages.convert_to_openai_messages"
            )
    if not places:
        raise NoMessages("no messages: the list is empty")
    return places


def _message_list(document: Any, warnings: list[str]) -> list[Any] | None:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or "role" in document:
        return None
    lists = [document[key] for key in _LIST_KEYS if isinstance(document.get(key), list)]
    if lists and document.get("system"):
        warnings.append('the "system" field is not one of the messages and was left out')
    return next(filter(None, lists), []) if lists else None


def _is_langchain(row: Message) -> bool:
    """A message as LangChain dumps it, or a LangGraph thread that holds some."""
    if "role" in row:
        return False
    messages = objects(mapping(row, "values"), "messages") or [row]
    return any(item.get("type") in ("human", "ai") or ("lc" in item and "kwargs" in item) for item in messages)


def _recognise(rows: list[Message]) -> Format:
    for format in reversed(FORMATS.values()):
        if format.recognises(rows):
            return format
    raise NoMessages(
        'no messages found: expected a JSON list, JSON Lines, or one object with "messages" or "history", '
        f"in one of the formats {', '.join(FORMATS)}"
    )


def _validate(format: Format, entries: list[Entry], places: dict[str, Message]) -> None:
    if not entries:
        raise NoMessages(f"no messages found when read as {format.name}")
    for entry in entries:
        try:
            encode_message(entry.message)
            format.read(entry.message)
        except InvalidInput as error:
            place = next(place for place, row in places.items() if row is entry.message)
            raise InvalidInput(f"{place}: {error} (read as {format.name})") from None
