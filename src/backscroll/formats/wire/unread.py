"""What a message sends besides the parts that are read from it: citations, titles, signatures, fields yet to come."""

import re
from typing import Any

from backscroll.history.events import Content, Kind, Message
from backscroll.history.tokens import OPAQUE_BYTES_PER_TOKEN, estimate

# No model reads these, or the fixed cost of a message or a call covers them.
_UNSENT = frozenset(("cache_control", "logprobs", "usage"))
_LABELS = frozenset(("role", "type", "status", "model", "stop_reason", "id", "call_id", "tool_call_id", "tool_use_id"))
_LABEL_CHARS = 80  # gateways hide signatures in longer ids
_OPAQUE_KEY = re.compile("[sS]ignature|^encrypted_|^fingerprint$")
_OPAQUE_TYPES = ("redacted_thinking", "reasoning.encrypted")
_MEDIA_KEYS = frozenset(
    ("data", "base64", "b64_json", "blob", "result", "url", "image_url", "audio_url", "video_url", "file_data")
)
_MEDIA = re.compile(r"data:|[\w+/=-]{64}|[\w+/=-]{16,63}\Z", re.ASCII)
_PROSE_KEYS = ("content", "text", "arguments", "output")
_SLACK_CHARS = 16


def with_unread(content: Content, message: Message) -> Content:
    """The content, with the tokens of all in the message that its parts do not account for."""
    sent = _Sent()
    sent.add(message, "", "")
    tokens = 0
    # Lengths are compared first, so that an ordinary message is not estimated twice.
    if sum(map(len, sent.texts)) > sum(len(part.text) + len(part.tool) + 1 for part in content.parts) + _SLACK_CHARS:
        tokens = max(0, sum(map(estimate, sent.texts)) - sum(estimate(part.text) for part in content.parts))
    if sent.opaque:
        # A signature holds the reasoning that is shown beside it, and more if that is only a summary.
        reasoning = [part for part in content.parts if part.kind is Kind.REASONING]
        counted = sum(part.size // OPAQUE_BYTES_PER_TOKEN + estimate(part.text) for part in reasoning)
        tokens += max(0, sum(map(len, sent.opaque)) // OPAQUE_BYTES_PER_TOKEN - counted)
    return content._replace(unread_tokens=tokens) if tokens else content


class _Sent:
    """The distinct strings of a message, less its media. Gateways repeat reasoning in several fields."""

    def __init__(self) -> None:
        self.texts: set[str] = set()
        self.opaque: set[str] = set()

    def add(self, value: Any, key: str, kind: object) -> None:
        if isinstance(value, str):
            self._add_string(value, key, kind)
        elif isinstance(value, dict):
            for name, item in value.items():
                if name not in _UNSENT:
                    self.add(item, name, value.get("type"))
        elif isinstance(value, list | tuple):
            if numbers := [item for item in value if isinstance(item, int | float)]:
                self.texts.add(str(numbers))
            for item in value:
                self.add(item, key, kind)

    def _add_string(self, text: str, key: str, kind: object) -> None:
        if key in _PROSE_KEYS:
            self.texts.add(text)
        elif key in _LABELS:
            if len(text) > _LABEL_CHARS:
                self.opaque.add(text)
        elif _OPAQUE_KEY.search(key) or (key == "data" and kind in _OPAQUE_TYPES):
            self.opaque.add(text)
        elif kind == "text" or not (key in _MEDIA_KEYS and _MEDIA.match(text)):
            self.texts.add(text)
