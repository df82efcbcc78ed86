"""A message as the bytes that are stored, within the limits on size and nesting."""

import hashlib
import json
from typing import Any

from backscroll import limits
from backscroll.errors import InvalidInput

TOO_DEEP = f"the message is nested deeper than the limit of {limits.MAX_NESTING} levels"

_CONTAINERS = (dict, list, tuple)
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, allow_nan=False, separators=(",", ":")).encode
_canonical = json.JSONEncoder(sort_keys=True, check_circular=False, separators=(",", ":")).encode


def message_hash(message: Any) -> bytes:
    return hashlib.blake2b(_canonical(message).encode(), digest_size=8).digest()


def encode_message(message: object) -> bytes:
    """Compact JSON in valid UTF-8, keys in their order. `json.loads` gives the message back."""
    if not isinstance(message, dict):
        raise InvalidInput(f"a message must be a JSON object, not {type(message).__name__}")
    _check_size(_least_size(message, 1))
    try:
        # UTF-8 cannot hold a lone surrogate, and its backslash form happens to be its JSON escape.
        encoded = _encode(message).encode(errors="backslashreplace")
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"the message holds a value that is not JSON: {error}") from None
    _check_size(len(encoded))
    return encoded


def _least_size(container: Any, depth: int) -> int:
    """A lower bound on the encoded size, found without copying. Checks depth and keys on the way."""
    if depth > limits.MAX_NESTING:
        raise InvalidInput(TOO_DEEP)
    if isinstance(container, dict):
        for key in container:
            if not isinstance(key, str):  # the encoder would quietly turn it into one
                raise InvalidInput(f"the message has a key that is not a string: {key!r:.40}")
        container = container.values()
    size = 0
    for value in container:
        if isinstance(value, str):
            size += len(value)
        elif isinstance(value, _CONTAINERS):
            size += _least_size(value, depth + 1)
    return size


def _check_size(size: int) -> None:
    if size > limits.MAX_EVENT_BYTES:
        raise InvalidInput(f"the message is {limits.past(limits.MAX_EVENT_BYTES)}")
