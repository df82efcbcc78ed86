"""What the agent did, read by code from its tool calls."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from backscroll.history.events import Event, Kind, Part
from backscroll.history.fold import error_lines, one_line
from backscroll.history.quoting import well_formed

Action = Literal["changed", "read", "ran"]

_KEPT_PER_ACTION = 80
_PATH_KEYS = ("file_path", "path", "filename", "file", "notebook_path", "filePath", "target_file")
_WRITES = re.compile(r"write|edit|patch|creat|replace|insert|delete|remove|save", re.IGNORECASE)
_READS = re.compile(r"read|view|open|cat", re.IGNORECASE)
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")


class Deed(NamedTuple):
    seq: int
    action: Action
    subject: str
    outcome: str  # the start of the result, or its error line
    failed: bool


def collect(earlier: Sequence[Deed], events: Sequence[Event]) -> list[Deed]:
    """The last attempt at each thing, oldest first. So a failure stays until that thing succeeds."""
    deeds = {(deed.action, deed.subject): deed for deed in earlier}
    calls: dict[str, tuple[int, Part]] = {}
    for event in events:
        for part in event.parts:
            if part.kind is Kind.CALL and not part.is_recall:
                calls[part.call_id] = event.seq, part
            elif part.kind is Kind.RESULT and part.call_id in calls:
                seq, call = calls.pop(part.call_id)
                for action, subject in _subjects(call):
                    subject = well_formed(subject)
                    deeds[action, subject] = Deed(seq, action, subject, _outcome(part), part.failed)
    newest_first = sorted(deeds.values(), reverse=True)
    actions = {deed.action for deed in newest_first}
    by_action = ([deed for deed in newest_first if deed.action == action] for action in actions)
    return sorted(deed for group in by_action for deed in group[:_KEPT_PER_ACTION])


def _subjects(call: Part) -> Iterator[tuple[Action, str]]:
    arguments = _arguments(call)
    path = next((arguments[key] for key in _PATH_KEYS if isinstance(arguments.get(key), str)), None)
    command = arguments.get("command") or arguments.get("cmd")
    # An editor tool names its operation in `command`.
    verb = command if path and isinstance(command, str) else call.tool
    if patched := _PATCHED.findall(call.text):
        yield from (("changed", one_line(name, 200)) for name in patched)
    elif path and _READS.match(verb.rpartition("__")[2]):
        yield "read", one_line(path, 200)
    elif path and _WRITES.search(verb):
        yield "changed", one_line(path, 200)
    elif command:
        yield "ran", one_line(" ".join(map(str, command)) if isinstance(command, list) else str(command), 110)
    else:
        yield "ran", one_line(f"{call.tool} {call.text}", 110)


def _arguments(call: Part) -> dict[str, Any]:
    try:
        arguments = json.loads(call.text)
    except (ValueError, RecursionError):
        return {}
    return arguments if isinstance(arguments, dict) else {}


def _outcome(result: Part) -> str:
    lines = error_lines(result.text, 1) if result.failed else []
    if lines or result.failed or len(result.text) <= 100:
        return well_formed(one_line(lines[0] if lines else result.text, 100))
    return "ok"
