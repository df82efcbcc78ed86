"""Shortening text with no model. Each short form ends with the recall that gives the whole text back.

A fold keeps a text's head, error lines and tail. A stub is one line in place of a cleared result or image, or one
that tells of a call's arguments that a view leaves out.
"""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from backscroll.history.events import RECALL_TOOL, Message
from backscroll.history.quoting import well_formed

_ERROR = re.compile(r"rror|RROR|xception|[Ff]ail|FAIL|[Ff]atal|FATAL|panic|Traceback|denied|错误|失败|异常")
_REFUSAL = re.compile(
    r"\A\W*+(?:error\b|errno|an error occurred|failed\b|traceback|ran into|apply_patch verif"
    r"|could not|cannot|unable to|invalid\b|no changes (?:were )?made|found \d+ (?:matches|occurrences))"
    r"|\A[^{\n]{0,200}?(?: not found|permission denied|no such file|does not exist)"
    r'|\A\{.{0,200}?(?:"error": ?["{][^"}]|"(?:ok|success)": ?false)',
    re.IGNORECASE,
)
_LINE_CHARS = 160

# Providers verify signed reasoning, and media is useless once cut.
_UNTOUCHABLE_TYPES = ("thinking", "reasoning", "image", "audio", "video", "file", "compaction")
_UNTOUCHABLE_KEY = re.compile(r"(?:^|_)(?:encrypted_\w|(?:signatures?|fingerprint|reasoning_details|url|base64|id)$)")
# A model copies what its past calls show, so of a call only the outcome is folded.
_CALL_KEYS = ("tool_calls", "function_call")
_CALL_TYPES = ("tool_use", "_call", "toolCall", "tool-call", "program", "mcp_approval_request")
_OUTCOME_KEYS = ("output", "outputs", "error", "result", "results")

_STUB = re.compile(
    rf"\[Cleared(?: [^\n,]{{1,200}})?, (?P<size>\d[\d,]{{0,14}}) (?:characters|bytes)[^\n]{{0,1200}} "
    rf"{RECALL_TOOL} expand seq=\d{{1,10}}\]"
)

_NOTE = re.compile(
    rf"\[Cleared arguments? [^,]{{1,200}} of this call, .{{0,1300}} {RECALL_TOOL} expand seq=(\d{{1,10}})\]"
)


def is_refusal(verdict: str) -> bool:
    """Whether a result that is only a tool's verdict says no. OpenAI's formats have no flag for that."""
    return bool(_REFUSAL.match(verdict))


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
    return "\n".join([text[:start], marker, *(f"…{line}…" for line in errors), text[end:]])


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


def stub(what: str, size: int, seq: int, details: Sequence[str] = (), *, unit: str = "characters") -> str:
    """The line that stands for something cleared. `size` is exact, which is how `sync` knows the original."""
    what = " ".join(what.replace(",", " ").split())[:200]
    return "; ".join([f"[Cleared {what}, {size:,} {unit}", *filter(None, details), pointer(seq)])


def arguments_in(value: Any) -> Message:
    """A call's named arguments, from an object or its JSON. Free text has none."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def long_arguments(arguments: Message, chars: int) -> dict[str, str]:
    """The text of each argument that has at least so many characters."""
    texts = ((name, v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)) for name, v in arguments.items())
    return {name: text for name, text in texts if len(text) >= chars}


def arguments_note(gone: Mapping[str, str], seq: int, details: Sequence[str] = ()) -> str:
    """The last line of a result whose call is shown without these arguments. `seq` is the call's."""
    listed = " and ".join(f'"{name}"' for name in gone)[:160]
    what = f"{'argument' if len(gone) == 1 else 'arguments'} {listed} of this call"
    return well_formed(stub(what, sum(map(len, gone.values())), seq, details))


def split_note(text: str) -> tuple[str, int | None]:
    """The text before a note on arguments, and the seq that the note gives; None if it ends in none."""
    before, _, line = text.rpartition("\n")
    match = _NOTE.fullmatch(line) if is_stub(line) else None
    return (before, int(match[1])) if match else (text, None)


def size_in(text: str) -> int | None:
    """The size that a stub gives; None if the text is anything else."""
    match = _STUB.fullmatch(text)
    return int(match["size"].replace(",", "")) if match else None


def is_stub(text: str) -> bool:
    return size_in(text) is not None
