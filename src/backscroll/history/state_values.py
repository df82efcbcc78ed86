"""Following the working state through a session: where each topic's latest value is, and its text."""

import html
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from backscroll.history.events import Event, Kind, Origin, Part
from backscroll.history.quoting import well_formed
from backscroll.history.working_state import Topic, carrier_of, message_topics

_KEPT = {Topic.REQUEST: 4, Topic.KEPT: 100, Topic.TODOS: 100}
_KEPT_OF_OTHERS = 24
_NO_GOAL = re.compile(r'"goal": ?null|(?<!\\)"(?:phase|status)": ?"complete"')
_LATER_PAGE = re.compile(r'(?:"offset": ?|sed -n \')([2-9]|[1-9]\d{1,8})\b')
_OPENING_TAG = re.compile(r"<([\w -]{1,60})>\n")
_SKILL_NAME = re.compile(r'<skill_content name="([^"]{1,80})')
_CARRIED = re.compile(
    r'^<state topic="(\w+)"(?: name="([^"<>]*+)")? seq="\d+" origin="(\w+)">((?:[^<]|<(?!/?state[ >]))*+)</state>$',
    re.MULTILINE,
)
_OLD_POINTER = re.compile(r"folded; [^\n]{0,60}\]$", re.MULTILINE)


class Value(NamedTuple):
    """A place in the log. No text is held, so notes stay small however large a skill is."""

    topic: str
    name: str  # tells apart the values of one topic
    seq: int
    part: int
    origin: str


class WorkingState(NamedTuple):
    values: tuple[Value, ...] = ()  # oldest first
    is_mid_turn: bool = False  # a user's message now adds to the request in hand, and does not replace it

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> "WorkingState":
        return cls(tuple(Value(*value) for value in fields[0]), fields[1])

    def after(self, events: Iterable[Event]) -> "WorkingState":
        """Every tool's latest result is noted, so that this depends on no setting."""
        latest = {value[:2]: value for value in self.values}
        requests = [latest.pop(slot) for slot in list(latest) if slot[0] == Topic.REQUEST]
        is_mid_turn = self.is_mid_turn
        calls: dict[str, tuple[int, int, Part]] = {}
        for event in events:
            for value in (*_of_messages(event), *_of_tools(event, calls)):
                latest.pop(value[:2], None)
                if value.topic != Topic.GOAL or not _ends_goal(event.parts[value.part]):
                    latest[value[:2]] = value
            if event.origin is Origin.ASSISTANT:
                is_mid_turn = bool(event.calls)
            elif event.origin is Origin.USER:
                requests = requests if is_mid_turn else []
                requests.append(Value(Topic.REQUEST, str(event.seq), event.seq, 0, Origin.USER))
                is_mid_turn = True
        return WorkingState(_newest([*latest.values(), *requests]), is_mid_turn)


def text_of(value: Value, event: Event) -> str:
    if value.topic == Topic.REQUEST:
        return "\n".join(part.text for part in event.parts if part.kind is Kind.TEXT).strip()
    part = event.parts[min(value.part, len(event.parts) - 1)]  # a host's pruned copy can have other parts
    if part.kind is Kind.CHECKPOINT:
        return next((text for topic, name, _, text in _carried(part) if (topic, name) == value[:2]), "")
    return _arguments(part.text) if part.kind is Kind.CALL else part.text


def _of_messages(event: Event) -> Iterator[Value]:
    origins = [origin for origin, _ in event.content.attributed()]
    for at, part in enumerate(event.parts):
        if part.kind is Kind.CHECKPOINT:
            yield from (Value(topic, name, event.seq, at, origin) for topic, name, origin, _ in _carried(part))
    for at, topic, name in message_topics(event):
        if topic.is_state:
            yield Value(topic, well_formed(name or _name(topic, event, at)), event.seq, at, origins[at])


def _name(topic: Topic, event: Event, at: int) -> str:
    """Texts with one name replace each other. One that does not say what it is replaces none."""
    text, source = event.parts[at].text, event.content.source
    if topic is Topic.SKILL and (skill := _SKILL_NAME.match(text)):
        return skill[1]
    if topic is Topic.SYSTEM and (tag := _OPENING_TAG.match(text)):
        return tag[1]
    if topic is Topic.SYSTEM or source == "agent-instructions":
        return f"#{event.seq}.{at}"
    return source if topic is Topic.INSTRUCTIONS else ""


def _of_tools(event: Event, calls: dict[str, tuple[int, int, Part]]) -> Iterator[Value]:
    for at, part in enumerate(event.parts):
        if part.kind is Kind.CALL:
            calls[part.call_id] = event.seq, at, part
        elif part.kind is Kind.RESULT and (asked := calls.pop(part.call_id, None)) and not part.failed:
            call_seq, call_at, call = asked
            yield Value(Topic.KEPT, well_formed(call.tool), event.seq, at, Origin.TOOL)
            carrier = carrier_of(call)
            if not (carrier and carrier.topic.is_state and re.search(carrier.if_result, part.text)):
                continue
            found = carrier.name and (re.search(carrier.name, call.text) or re.search(carrier.name, part.text[:200]))
            name = well_formed(found[1]) if found else ""
            if carrier.topic is Topic.SKILL and (page := _LATER_PAGE.search(call.text)):
                name += f":{page[1]}"
            if carrier.value_in is Kind.CALL and not (carrier.restated and carrier.restated in part.text):
                yield Value(carrier.topic, name, call_seq, call_at, Origin.ASSISTANT)
            else:
                yield Value(carrier.topic, name, event.seq, at, Origin.TOOL)


def _ends_goal(part: Part) -> bool:
    return part.kind is Kind.RESULT and bool(_NO_GOAL.search(part.text))


def _carried(checkpoint: Part) -> Iterator[tuple[str, str, str, str]]:
    """The topic, name, origin and text of each value in a checkpoint of ours that has come back as a message."""
    for topic, name, origin, text in _CARRIED.findall(well_formed(checkpoint.text)):
        if topic in tuple(Topic) and topic != Topic.REQUEST and text:
            own_name = html.unescape(name) or (text[:40] if topic in (Topic.SYSTEM, Topic.INSTRUCTIONS) else "")
            yield topic, own_name, origin, _OLD_POINTER.sub("folded]", text)


def _newest(values: Sequence[Value]) -> tuple[Value, ...]:
    counts: Counter[str] = Counter()
    kept = []
    for value in reversed(values):
        counts[value.topic] += 1
        if counts[value.topic] <= _KEPT.get(Topic(value.topic), _KEPT_OF_OTHERS):
            kept.append(value)
    return tuple(reversed(kept))


def _arguments(text: str) -> str:
    """A plan or a to-do list as it was written, without JSON's escapes."""
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        return text
    match arguments:
        case {"plan": str(plan)}:
            return plan
        case {"todos": list(items)} | {"plan": list(items)}:
            return "\n".join(map(_todo, items))
        case _:
            return json.dumps(arguments, ensure_ascii=False)


def _todo(item: object) -> str:
    match item:
        case {"content": text, "status": status} | {"step": text, "status": status}:
            return f"[{status}] {text}"
        case _:
            return json.dumps(item, ensure_ascii=False)
