"""Typed look-ups in JSON of any shape. A missing or mistyped field reads as empty."""

import json
from collections.abc import Collection
from typing import Any

from backscroll.errors import InvalidInput
from backscroll.history.events import Message

to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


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


def require_object(source: Message, key: str) -> Message:
    value = source.get(key)
    if not isinstance(value, dict):
        raise InvalidInput(f'"{key}" must be an object')
    return value


def require_role(message: Message, roles: Collection[str]) -> str:
    role = string(message, "role")
    if role not in roles:
        found = f"unknown role {message['role']!r:.40}" if "role" in message else 'the message has no "role"'
        raise InvalidInput(f"{found}; expected one of {', '.join(roles)}")
    return role


def require_content(message: Message) -> Any:
    if "content" not in message and message.get("role") != "assistant":
        raise InvalidInput('the message has no "content"')
    content = message.get("content")
    if isinstance(content, int | float):
        raise InvalidInput('"content" must be text or a list of blocks')
    return content
