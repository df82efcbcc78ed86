"""Claude's rules for signed thinking, whichever API carries it."""

import hashlib
import json
import re

from tests.support.wire.base import new_id

_BOUND = re.compile(r"bound_([0-9a-f]{16})_")


def signature(body, before):
    """For a block that follows the messages `before`."""
    return new_id(f"bound_{_prefix(body, before)}")


def blocks_of(message):
    content = message.get("content")
    blocks = [*(content if isinstance(content, list) else ()), *(message.get("thinking_blocks") or ())]
    return [block for block in blocks if block.get("type") in ("thinking", "redacted_thinking")]


def fault(body):
    """A model with a thinking budget is an older one. DeepSeek's signatures are tied to nothing."""
    if "deepseek" in body.get("model", "") or body.get("thinking") == {"type": "enabled"}:  # as only DeepSeek takes it
        return None
    return _opens_without_thinking(body) if (body.get("thinking") or {}).get("type") == "enabled" else _stale(body)


def _stale(body):
    for at, message in enumerate(messages := body["messages"]):
        for block in blocks_of(message):
            bound = _BOUND.match(block.get("signature") or block.get("data") or "")
            if bound and bound[1] != _prefix(body, messages[:at]):
                return f"messages.{at}: Invalid `signature` in `thinking` block. It is bound to another conversation."
    return None


def _opens_without_thinking(body):
    opening = None
    for message in body["messages"]:
        if message["role"] == "assistant":
            opening = opening or message
        elif message["role"] == "user" and not _is_only_results(message["content"]):
            opening = None
    return "The assistant's turn must start with a thinking block." if opening and not blocks_of(opening) else None


def _is_only_results(content):
    return isinstance(content, list) and all(block["type"] == "tool_result" for block in content)


def _prefix(body, messages):
    sent = _plain([body.get("system") or None, body.get("tools") or None, messages])
    return hashlib.sha256(json.dumps(sent, sort_keys=True).encode()).hexdigest()[:16]


def _plain(value):
    """Cache breakpoints may move, and a string is the same as one text block."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if key != "cache_control"}
    if not isinstance(value, list):
        return value
    items = [_plain(item) for item in value]
    is_text = len(items) == 1 and isinstance(items[0], dict) and items[0].keys() == {"type", "text"}
    return items[0]["text"] if is_text else items
