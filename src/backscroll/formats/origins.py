"""Who wrote a message. Hosts and tools also write in the user role, and must not pass as the user."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from backscroll.formats.own_text import QUOTED_RESULT, own_spans
from backscroll.history.events import Content, Kind, Origin, Part

_ROLES = {
    "assistant": Origin.ASSISTANT,
    "system": Origin.SYSTEM,
    "developer": Origin.SYSTEM,
    "tool": Origin.TOOL,
    "function": Origin.TOOL,
}
_HOST_TAGS = (
    # Claude Code
    "system-reminder",
    "command-name",
    "command-message",
    "command-args",
    "local-command-caveat",
    "local-command-stdout",
    "local-command-stderr",
    "bash-input",
    "bash-stdout",
    "bash-stderr",
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "task-notification",
    "user-prompt-submit-hook",
    # Codex
    "environment_context",
    "user_instructions",
    "user_shell_command",
    "turn_aborted",
    "subagent_notification",
    "skill",
    # OpenHands
    "EXTRA_INFO",
)
_CLOSERS = {f"<{tag}>": f"</{tag}>" for tag in _HOST_TAGS} | {"[Request interrupted": "]"}
_OPENER = re.compile("|".join(map(re.escape, _CLOSERS)))
_COMMAND = re.compile(r"(?:<command-message>[^<]*+</command-message>\s*+)?<command-name>[^<]*+</command-name>")
_WHITESPACE = re.compile(r"\s*")
# A text that starts like this is the host's to its end.
_HOST_PREFIXES = (
    "# AGENTS.md instructions",
    "Base directory for this skill: ",
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    "Another Claude session sent a message:\n",
    "Another Claude session sent a message while you were working:\n",
    "[Cross-session idle notice]",
    "The following is the Codex agent history",
    "Another language model started to solve this problem",
    QUOTED_RESULT,
)
_ELEMENT_START = re.compile(r"(?<!\s)\s*+<([A-Za-z][\w-]{0,60}+)(?:\s[^<>]{0,500}+)?>")
_PLAIN_ELEMENT = re.compile(r"^<([A-Za-z][\w-]{0,60}+)(?: [^<>]{0,500}+)?>[^<]*+</\1>$", re.MULTILINE)
_NOTICE_TAG = re.compile(r"^ide[-_]|[-_](?:reminder|notification|notice|caveat|hook|warning|details|metadata)$", re.I)
# People and hosts put the user's own request in these.
_REQUEST_TAG = re.compile(
    r"(?:(?:user|human|my)[-_]?)?(?:task|request|query|question|prompt|message|input|instructions?|feedback|answer"
    r"|goal|rules|issue|problem)(?:[-_](?:description|statement))?|user|human"
    r"|html|body|div|span|p|a|ul|ol|table|form|svg|script|style|template|section|button|pre|code",
    re.IGNORECASE,
)


def attribute(role: str, parts: Sequence[Part], *, unseen_tags: bool = True) -> Content:
    """Give a message its origin, and mark what a host, or a view of ours, put beside the user's words.

    With `unseen_tags`, a notice under a tag that is not listed here is known by its shape.
    """
    if role != "user":
        return Content(_ROLES.get(role, Origin.HOST), tuple(parts))
    separated = (piece for part in parts for piece in _separate(part))
    runs = groupby(separated, key=lambda part: part.kind in (Kind.TEXT, Kind.REMINDER) and bool(part.text))
    parts = tuple(part for is_text, run in runs for part in (_mark_own_text(list(run)) if is_text else run))
    if unseen_tags:
        parts = mark_notices(parts)
    kinds = {part.kind for part in parts if part.kind is not Kind.TEXT or not part.text.isspace()}
    if Kind.TEXT in kinds:
        return Content(Origin.USER, parts)
    if Kind.RESULT in kinds:
        return Content(Origin.TOOL, parts)
    return Content(Origin.HOST if kinds and kinds <= {Kind.REMINDER, Kind.CHECKPOINT} else Origin.USER, parts)


def _mark_own_text(parts: list[Part]) -> list[Part]:
    """Give each text of ours one part, even if it spans blocks. The parts' joined text stays the same."""
    text = "\n".join(part.text for part in parts)
    spans = list(own_spans(text))[::-1]
    if not spans:
        return parts
    marked: list[Part] = []
    start = done = 0

    def take(kind: Kind, first: int, last: int) -> None:
        nonlocal done
        if first < last:
            marked.append(Part(kind, text[first:last], continues=bool(marked) and first == done))
            done = last

    for part in parts:
        end = start + len(part.text)
        while spans and spans[-1][0] < end:
            first, last, kind = spans.pop()
            take(part.kind, max(start, done), first)
            # A file or a reminder may imitate a checkpoint, and what that quotes is not the user's.
            take(kind if part.kind is Kind.TEXT else Kind.REMINDER, first, last)
        take(part.kind, max(start, done), end)
        start = end + 1
    return marked


def injected(content: Content) -> Content:
    """A message in the user role that a log marks as the host's own."""
    if content.origin not in (Origin.USER, Origin.HOST):
        return content
    parts = (part._replace(kind=Kind.REMINDER) if part.kind is Kind.CHECKPOINT else part for part in content.parts)
    return content._replace(origin=Origin.HOST, parts=tuple(part._replace(relays_user=False) for part in parts))


def _separate(part: Part) -> list[Part]:
    if part.kind is not Kind.TEXT:
        return [part]
    text = part.text
    if text.lstrip().startswith(_HOST_PREFIXES):
        return [Part(Kind.REMINDER, text)]
    pieces, done = [], 0
    for start, end in _host_spans(text):
        if text[done:start].strip():
            pieces += [Part(Kind.TEXT, text[done:start]), Part(Kind.REMINDER, text[start:end])]
        else:
            is_command = bool(_COMMAND.match(text, start, end))
            pieces.append(Part(Kind.REMINDER, text[done:end], relays_user=is_command))
        done = end
    if not pieces:
        return [part]
    if done < len(text):
        pieces.append(Part(Kind.TEXT, text[done:]))
    # `Content.text` puts a newline between parts, which restores the one taken off here.
    return [*(piece._replace(text=piece.text.removesuffix("\n")) for piece in pieces[:-1]), pieces[-1]]


def _host_spans(text: str) -> Iterator[tuple[int, int]]:
    """Each run of closed host wrappers, with the whitespace after it, as far as the next words' line."""
    unclosed: set[str] = set()  # remembered, so that the scan stays linear
    start = end = position = 0
    while match := _OPENER.search(text, position):
        opener, position = match[0], match.end()
        adjoins = end > 0 and match.start() == end
        # Mid-line, a tag is more likely the user asking about it. Only reminders get appended there.
        placed = adjoins or opener == "<system-reminder>" or _starts_line(text, match.start())
        if not placed or opener in unclosed:
            continue
        if (close := text.find(_CLOSERS[opener], position)) < 0:
            unclosed.add(opener)
            continue
        if not adjoins:
            if end:
                yield start, _before_indent(text, start, end)
            start = match.start()
        space = _WHITESPACE.match(text, close + len(_CLOSERS[opener]))
        assert space
        end = position = space.end()
    if end:
        yield start, end if end == len(text) else _before_indent(text, start, end)


def _starts_line(text: str, position: int) -> bool:
    return position == 0 or text[position - 1] == "\n"


def _before_indent(text: str, start: int, end: int) -> int:
    return start + len(text[start:end].rstrip(" \t"))


def mark_notices(parts: Sequence[Part]) -> tuple[Part, ...]:
    """A message that is only elements is a host's. Beside a request, only what looks like no pasted markup is."""
    texts = [part.text for part in parts if part.kind is Kind.TEXT and part.text.strip()]
    if all(map(_is_only_notices, texts)):
        return tuple(p._replace(kind=Kind.REMINDER) if p.kind is Kind.TEXT and p.text.strip() else p for p in parts)
    return tuple(piece for part in parts for piece in _beside_request(part))


def _is_only_notices(text: str) -> bool:
    position, end = 0, len(text.rstrip())
    while position < end:
        opener = _ELEMENT_START.match(text, position)
        if not opener or _REQUEST_TAG.fullmatch(opener[1]):
            return False
        if (close := text.find(f"</{opener[1]}>", opener.end())) < 0:
            return False
        position = close + len(f"</{opener[1]}>")
    return True


def _beside_request(part: Part) -> Iterator[Part]:
    text, done, length = part.text, 0, len(part.text.strip())

    def piece(kind: Kind, end: int) -> Part:
        return part._replace(kind=kind, text=text[done:end], continues=part.continues or done > 0)

    if part.kind is Kind.TEXT and "</" in text and "```" not in text:
        for found in _PLAIN_ELEMENT.finditer(text):
            tag = found[1]
            fills_block = len(found[0]) == length and ("-" in tag or "_" in tag)
            if _NOTICE_TAG.search(tag) or (fills_block and not _REQUEST_TAG.fullmatch(tag)):
                if done < found.start():
                    yield piece(Kind.TEXT, found.start())
                    done = found.start()
                yield piece(Kind.REMINDER, found.end())
                done = found.end()
    if done < len(text) or not done:
        yield piece(part.kind, len(text))
