"""Model-free renderings of bulky text."""

import re
from itertools import islice
from typing import Any

from backscroll.history.events import RECALL_TOOL, Message

_ERROR = re.compile(r"rror|RROR|xception|[Ff]ail|FAIL|[Ff]atal|FATAL|panic|Traceback|denied|错误|失败|异常")
_LINE_CHARS = 160

# Providers verify signed reasoning, and media is useless once cut.
_UNTOUCHABLE_TYPES = ("thinking", "reasoning", "image", "audio", "video", "file", "compaction")
_UNTOUCHABLE_KEY = re.compile(r"(?:^|_)(?:encrypted_\w|(?:signatures?|fingerprint|reasoning_details|url|base64|id)$)")
# A model copies what its past calls show, so of a call only the outcome is folded.
_CALL_KEYS = ("tool_calls", "function_call")
_CALL_TYPES = ("tool_use", "_call", "toolCall", "tool-call", "program", "mcp_approval_request")
_OUTCOME_KEYS = ("output", "outputs", "error", "result", "results")


def pointer(seq: int) -> str:
    return f"{RECALL_TOOL} expand seq={seq}]"


def fold(text: str, seq: int, chars: int) -> str:
    """The head, error lines and tail of `text` in about `chars` characters, and where the rest is."""
    if len(text) <= chars + 80:
        return text
    start, end = chars * 2 // 5, len(text) - chars * 2 // 5
    errors = error_lines(text[start:end], chars // 5 // (_LINE_CHARS // 2))
    if not errors:
        start += chars // 5
    marker = f"[{end - start:,} characters folded; {pointer(seq)}"
    return "\n".join([text[:start], marker, *errors, text[end:]])


def error_lines(text: str, most: int) -> list[str]:
    lines: dict[str, None] = {}
    for match in islice(_ERROR.finditer(text), 200):
        if len(lines) >= most:
            break
        around = text[max(0, match.start() - _LINE_CHARS // 2) : match.start()].rpartition("\n")[2]
        around += text[match.start() : match.start() + _LINE_CHARS].partition("\n")[0]
        lines[around[:_LINE_CHARS].strip()] = None
    return list(lines)


def one_line(text: str, chars: int) -> str:
    line = " ".join(text[: chars * 4].split())
    return line if len(line) <= chars and len(text) <= chars * 4 else line[:chars] + "…"


def fold_message(message: Message, seq: int, chars: int) -> Message:
    """The same message, in any format, with each of its long texts folded, but for what it passes to a tool."""

    def walk(value: Any, key: str) -> Any:
        if key in _CALL_KEYS or _UNTOUCHABLE_KEY.search(key):
            return value
        if isinstance(value, list):
            return [walk(item, key) for item in value]
        if isinstance(value, dict):
            kind = str(value.get("type"))
            if kind == "base64" or any(word in kind for word in _UNTOUCHABLE_TYPES):
                return value
            names = _OUTCOME_KEYS if kind.endswith(_CALL_TYPES) else value
            return value | {name: walk(value[name], name) for name in names if name in value}
        return fold(value, seq, chars) if isinstance(value, str) else value

    folded: Message = walk(message, "")
    return folded
