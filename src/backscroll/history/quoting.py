"""Transcript text is data: it may never open or close one of our delimiters."""

import html
import re
from typing import Any

_OUR_TAGS = re.compile(
    r"<(?=\s*+/?\s*+(?:backscroll-checkpoint|compacted-summary|summary|user-rules|user-words|said|ledger|names|map"
    r"|attachments|backscroll-pins|pinned|working-state|state|event|node|transcript|system-reminder)(?![\w-]))",
    re.IGNORECASE,
)
_UNSAFE_IN_LABEL = re.compile(r'[<>"]|&(?=[\w#])')
_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """The text without lone surrogates, which JSON can hold but no provider or index accepts."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def well_formed_json(value: Any) -> Any:
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, dict):
        return {well_formed(key): well_formed_json(item) for key, item in value.items()}
    return [well_formed_json(item) for item in value] if isinstance(value, list) else value


def inert(text: str) -> str:
    """The text word for word, except for anything that looks like one of our tags."""
    return _OUR_TAGS.sub("&lt;", well_formed(text))


def tagged(tag: str, text: str, **attributes: object) -> str:
    labels = "".join(f' {name}="{_label(value)}"' for name, value in attributes.items())
    return f"<{tag}{well_formed(labels)}>{inert(text)}</{tag}>"


def _label(value: object) -> str:
    """Escape only what could end an attribute or read as an entity, since a model reads the rest as it is."""
    return _UNSAFE_IN_LABEL.sub(lambda found: html.escape(found[0]), str(value))
