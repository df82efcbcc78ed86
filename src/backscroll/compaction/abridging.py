"""What the summariser reads of each event. Text is folded by what it is, and a host's boilerplate is left out."""

import re
from collections.abc import Collection, Iterator, Sequence

from backscroll.history.events import Content, Event, Kind, Origin, Part
from backscroll.history.fold import fold
from backscroll.history.working_state import Topic, topics

# Characters that are always read. A chunk with room to spare reads more: see `Chunk.unfolded`.
_OF_BULK = {Kind.RESULT: 1000, Kind.CALL: 800, Kind.REASONING: 500}
_OF_PROSE = 6000
# Tools whose traffic is file contents, listings and logs. Any other tool's may be a finding or an answer.
_BULK_TOOL = re.compile(
    r"bash|shell|pwsh|exec|terminal|stdin|command|read|view|open|show|write|edit|patch|replace|grep|glob|find|list"
    r"|recall|(?<![a-z])(?:ls|cat|run)(?![a-z])"
)
_BOILERPLATE = re.compile(
    r"\s{0,9}(?:<(?:system-reminder|environment_context|local-command-caveat|permissions instructions|EXTRA_INFO)>"
    r"|Caveat: The messages below)"
)
_BOILERPLATE_SOURCES = ("runtime-context", "backscroll-pins")  # a note must not outlast its pin in a summary


def abridged(events: Sequence[Event], keep_tools: Collection[str] = ()) -> Iterator[tuple[Content, Content]]:
    """For each event, the least and the most that the summariser reads of it."""
    topic_of, tools = topics(events, keep_tools), {}
    for event in events:
        least, most = [], []
        for at, (origin, part) in enumerate(event.content.attributed()):
            topic = topic_of.get((event.seq, at))
            if part.kind is Kind.CALL:
                tools[part.call_id] = part.tool
            if _is_boilerplate(event, origin, part, topic):
                continue
            chars = _always_read(origin, part, part.tool or tools.get(part.call_id, ""), topic)
            text = fold(part.text, event.seq, chars) if chars and len(part.text) > 1.5 * chars else part.text
            label = "[failed] " * part.failed
            least.append(part._replace(text=label + text))
            most.append(part._replace(text=label + (text if part.is_recall else part.text)))
        yield event.content._replace(parts=tuple(least)), event.content._replace(parts=tuple(most))


def _is_boilerplate(event: Event, origin: Origin, part: Part, topic: Topic | None) -> bool:
    """The project's instructions count too: the checkpoint keeps them word for word."""
    if topic or origin not in (Origin.HOST, Origin.SYSTEM):
        return topic is Topic.INSTRUCTIONS
    return event.content.source in _BOILERPLATE_SOURCES or bool(_BOILERPLATE.match(part.text))


def _always_read(origin: Origin, part: Part, tool: str, topic: Topic | None) -> int | None:
    """None for all of it."""
    if topic is Topic.TODOS:  # rewritten at every step, and the checkpoint keeps the latest
        return _OF_BULK.get(part.kind)
    if topic or part.kind is Kind.CHECKPOINT or (part.kind is Kind.TEXT and origin is not Origin.HOST):
        return None
    is_bulk = part.kind is Kind.REASONING or _BULK_TOOL.search(tool.lower())
    return _OF_BULK.get(part.kind, _OF_PROSE) if is_bulk else _OF_PROSE
