"""Typed look-ups in JSON of any shape. A missing or mistyped field reads as empty."""

import json
from datetime import UTC, datetime
from typing import Any

from backscroll.errors import InvalidInput
from backscroll.history.events import Message

to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode

_EARLIEST, _LATEST = 1e8, 1e10  # 1973 and 2286: a number outside them is a duration or a count


def string(source: Message, *keys: str) -> str:
    """The first of these fields that holds some text."""
    for key in keys:
        value = source.get(key)
        if value and isinstance(value, str):
            return value
    return ""


def mapping(source: Message, *keys: str) -> Message:
    """The first of these fields that holds an object."""
    for key in keys:
        value = source.get(key)
        if isinstance(value, dict):
            return value
    return {}


def objects(source: Message, key: str) -> list[Message]:
    """The objects in a list field."""
    value = source.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list | tuple) else []


def seconds(source: Message, *keys: str) -> float | None:
    """The first of these fields that holds a time: ISO 8601, in UTC unless it says; or seconds or milliseconds."""
    for value in map(source.get, keys):
        if isinstance(value, str):
            try:
                time = datetime.fromisoformat(value)
            except ValueError:
                continue
            value = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        elif isinstance(value, int | float) and _LATEST <= value < 1000 * _LATEST:
            value /= 1000
        if isinstance(value, int | float) and _EARLIEST <= value < _LATEST:
            return float(value)
    return None


def require_object(source: Message, key: str) -> Message:
    value = source.get(key)
    if not isinstance(value, dict):
        raise InvalidInput(f'"{key}" must be an object')
    return value


def require_role(message: Message) -> str:
    if role := string(message, "role"):
        return role
    raise InvalidInput(f"unknown role {message['role']!r:.40}" if "role" in message else 'the message has no "role"')


def require_content(message: Message) -> Any:
    if "content" not in message and message.get("role") != "assistant":
        raise InvalidInput('the message has no "content"')
    content = message.get("content")
    if isinstance(content, int | float):
        raise InvalidInput('"content" must be text or a list of blocks')
    return content
