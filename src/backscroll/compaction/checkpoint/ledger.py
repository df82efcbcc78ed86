"""What the agent did, read by code from its tool calls."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.compaction.checkpoint.section import Item, section
from backscroll.history.events import Event, Kind, Part
from backscroll.history.fold import error_lines, one_line
from backscroll.history.quoting import inert, well_formed

Action = Literal["changed", "read", "ran"]

_KEPT_PER_ACTION = 80
_OUTCOME_CHARS = 100
_LAST_LINES = 5
_PATH_KEYS = ("file_path", "path", "filename", "file", "notebook_path", "filePath", "target_file")
_WRITES = re.compile(r"write|edit|patch|creat|replace|insert|delete|remove|save", re.IGNORECASE)
_READS = re.compile(r"read|view|open|cat", re.IGNORECASE)
_REFUSED = re.compile(r"\A\W*(?:error\b|an error occurred|failed\b|traceback)", re.IGNORECASE)
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")


class Deed(NamedTuple):
    seq: int
    action: Action
    subject: str
    outcome: str  # the result, or its most telling line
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
                deeds |= {(deed.action, deed.subject): deed for deed in _deeds(seq, call, part)}
    newest_first = sorted(deeds.values(), reverse=True)
    actions = {deed.action for deed in newest_first}
    by_action = ([deed for deed in newest_first if deed.action == action] for action in actions)
    return sorted(deed for group in by_action for deed in group[:_KEPT_PER_ACTION])


def _deeds(seq: int, call: Part, result: Part) -> Iterator[Deed]:
    outcome = well_formed(_outcome(result))
    for action, subject in _subjects(call):
        # OpenAI's formats have no flag for a failure, but an editor's result is only its verdict.
        failed = result.failed or (action == "changed" and bool(_REFUSED.match(result.text)))
        yield Deed(seq, action, well_formed(subject), outcome, failed)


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
    """Quoted and never judged, since a result that is not flagged may still be a failure. Programs end on a verdict."""
    text = result.text.strip()
    if len(text) <= _OUTCOME_CHARS:
        return one_line(text, _OUTCOME_CHARS)
    ending = [line for line in text[-2000:].splitlines() if line.strip()][-_LAST_LINES:]
    errors = error_lines("\n".join(ending), _LAST_LINES) or (error_lines(text, 1) if result.failed else [])
    return "…" + (one_line(errors[-1], _OUTCOME_CHARS) if errors else one_line(ending[-1], _OUTCOME_CHARS // 2))


def write(deeds: Sequence[Deed], room: int, say: Phrases) -> str:
    """The newest of each sort first, so that no sort crowds out another."""
    sorts: dict[str, int] = {}
    ranked_lines = []
    for deed in reversed(deeds):
        sort = "failed" if deed.failed else deed.action
        sorts[sort] = sorts.get(sort, 0) + 1
        line = f"#{deed.seq} {getattr(say, deed.action)} {deed.subject}"
        if deed.failed:
            line += f" → {say.failed}: {deed.outcome}"
        elif deed.action == "ran":
            line += f" → {deed.outcome or say.no_output}"
        ranked_lines.append((sorts[sort] * (1 if sort == "changed" else 2), Item(deed.seq, inert(line))))
    items = [item for _, item in sorted(ranked_lines, key=lambda pair: pair[0])]
    return section("ledger", say.ledger, items, room, say)
