"""Following the working state through a session: which values are still in hand, where each is, and its text."""

import html
import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from backscroll.history.events import Event, Kind, Origin, Part
from backscroll.history.fold import arguments_in, is_refusal
from backscroll.history.quoting import well_formed
from backscroll.history.working_state import Topic, carrier_of, message_topics

_MOST = {Topic.REQUEST: 8, Topic.KEPT: 100, Topic.TODOS: 100}
_MOST_OF_OTHERS = 24
_FINISHED = ("completed", "cancelled", "deleted")
_OPEN_TODO = re.compile(rf"^(?:\[(?!(?:{'|'.join(_FINISHED)})\])\w+\] |\{{)", re.MULTILINE)
_TASK = re.compile(r"(?:Updated t|T)ask (#\d+)")
# Bare assent, or the number of an option, carries on the request in hand and means nothing without it.
_GO_ON = re.compile(
    r"(?>(?:(?:ok(?:ay)?|yes|please|continue|proceed|resume|go (?:on|ahead)|keep going|carry on|try again"
    r"|\d|好的?|请?继续吧?)[\s,.!，。！]*+)+)",
    re.IGNORECASE,
)
_NO_GOAL = re.compile(r'"goal": ?null|(?<!\\)"(?:phase|status)": ?"complete"')
_USER_ENDS_GOAL = re.compile(r'^User (?:cleared the goal|set goal status: "complete")', re.MULTILINE)
_LATER_PAGE = re.compile(r'(?:"offset": ?|sed -n \')([2-9]|[1-9]\d{1,8})\b')
_PAGE_LINES = re.compile(r'(?:"limit": ?|sed -n \'1,)(\d{1,9})')
_OPENING_TAG = re.compile(r"<([\w -]{1,60})(?<!reminder)>[\n#]")
_SKILL_NAME = re.compile(r'<skill_content name="([^"]{1,80})')
_COMMAND_FIELD = re.compile(r"<command-(name|args)>(.*?)(?:</command-\1>|\Z)", re.DOTALL)
_VERDICT_CHARS = 20  # after these, a result may repeat the words of a plan or a to-do
_SHORTEST_ORDER = 12  # characters; a shorter one may be among a skill's own words by chance
_CARRIED = re.compile(
    r'^<state topic="(\w+)"(?: name="([^"<>]*+)")? seq="\d+" origin="(\w+)"(?: requests-since="\d+")?>'
    r"((?>(?:[^<]++|<(?!/?state[ >]))*))</state>$",
    re.MULTILINE,
)
_OLD_POINTER = re.compile(r"folded; [^\n]{0,60}\]$", re.MULTILINE)


class Value(NamedTuple):
    """A place in the log. The value's own text is not held, so notes stay small however large a skill is."""

    topic: str
    name: str  # tells apart the values of one topic; those that agree up to a colon are near repeats
    seq: int
    part: int
    origin: str
    turn: int = 0  # how many requests had begun when it was set
    order: str = ""  # of a skill: what it was told to do when it was loaded
    is_finished: bool = False
    updates: tuple[tuple[int, int], ...] = ()  # of a task: the seq and part of each later call that changed it


class WorkingState(NamedTuple):
    """The values in hand after some events, with what is needed to follow them through the next events."""

    values: tuple[Value, ...] = ()  # oldest first
    is_mid_turn: bool = False  # a user's message now adds to the request in hand, and does not replace it
    turn: int = 0  # how many requests have begun
    order: str = ""  # the arguments of the last command, for the skill that it loads
    is_plan_done: bool = False  # the to-dos that were written after the plan are all finished
    command: int | None = None  # the seq of the last event, if that was a slash command
    offer: int | None = None  # the seq of the agent's last reply, if that ended in a question

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> "WorkingState":
        values = (Value(*value) for value in fields[0])
        hashable = (value._replace(updates=tuple((seq, at) for seq, at in value.updates)) for value in values)
        return cls(tuple(hashable), *fields[1:])

    def after(self, events: Iterable[Event]) -> "WorkingState":
        """Every tool's latest result is noted, so that this depends on no setting."""
        follower = _Follower(self)
        for event in events:
            follower.read(event)
        return follower.state()

    def text_of(self, value: Value, event_at: Callable[[int], Event]) -> str:
        """The value's text as it stands now."""
        text = _written(value, event_at(value.seq))
        if value.topic == Topic.SKILL and value.turn < self.turn:
            return _without_order(text, value.order)
        if value.topic == Topic.TODOS and _TASK.fullmatch(value.name) and (fields := arguments_in(text)):
            merged = _merged({"status": "pending"}, fields)
            for seq, part in value.updates:
                update = value._replace(name=f"Updated {value.name.lower()}", part=part)
                merged = _merged(merged, arguments_in(_written(update, event_at(seq))))
            return json.dumps(merged, ensure_ascii=False)
        return text


class _Follower:
    """Applies events to a working state. Each topic has its own way of being replaced and of ending."""

    def __init__(self, state: WorkingState) -> None:
        self.held = {(value.topic, value.name): value for value in state.values}
        _, self.is_mid_turn, self.turn, self.order, self.is_plan_done, self.command, self.offer = state
        self._calls: dict[str, tuple[Event, int]] = {}

    def state(self) -> WorkingState:
        values = tuple(self.held.values())
        return WorkingState(
            values, self.is_mid_turn, self.turn, self.order, self.is_plan_done, self.command, self.offer
        )

    def read(self, event: Event) -> None:
        self._follow_requests(event)
        for value, text in _of_messages(event):
            self._take(value, text)
        for at, part in enumerate(event.parts):
            if part.kind is Kind.CALL:
                self._calls[part.call_id] = event, at
                if part.tool == "Skill":
                    self.order = well_formed(str(arguments_in(part.text).get("args") or ""))
            elif part.kind is Kind.RESULT and (asked := self._calls.pop(part.call_id, None)) and not part.failed:
                self._follow_tool(*asked, event, at)

    def _follow_requests(self, event: Event) -> None:
        """A command is a request unless the host carries it out itself, which the next event shows."""
        is_local = any(part.kind is Kind.REMINDER and "<local-command-std" in part.text for part in event.parts)
        if self.command is not None and not is_local:
            self._take_request(f"#{self.command}", self.command)
        self.command = None
        if event.origin is Origin.ASSISTANT:
            self.is_mid_turn = bool(event.calls)
            self.offer = event.seq if not event.calls and _request(event).endswith(("?", "？")) else None
            return
        if any(_is_interruption(event, part) for part in event.parts):
            self.is_mid_turn = False
        if event.origin is Origin.USER:
            self._follow_user(event)
        elif (command := _command(event)) and not is_local:
            self.command, self.order = event.seq, command.get("args", "")
        elif event.origin is Origin.HOST and not self.turn and not event.content.source and _request(event):
            # A subagent has no user, and its parent's prompt is its task.
            self._put(Value(Topic.REQUEST, "#task", event.seq, 0, Origin.HOST))

    def _follow_user(self, event: Event) -> None:
        text, self.order = _request(event), _command(event).get("args", "")
        if _GO_ON.fullmatch(text) and self._of(Topic.REQUEST):
            self.is_mid_turn = True
            if self.offer is not None and not re.search(r"\d", text):
                self._put(Value(Topic.REQUEST, "#offer", self.offer, 0, Origin.ASSISTANT))
        else:
            self._take_request(_fingerprint(text), event.seq)
        self.offer = None

    def _take_request(self, name: str, seq: int) -> None:
        self._begin_request()
        self.is_mid_turn = True
        if (Topic.REQUEST, name) not in self.held:  # said again, it keeps its place
            self._put(Value(Topic.REQUEST, name, seq, 0, Origin.USER))

    def _begin_request(self) -> None:
        if self.is_mid_turn and self.turn:
            return
        self.turn += 1
        self._end(Topic.REQUEST)
        if self.is_plan_done:
            self.held |= {(plan.topic, plan.name): plan._replace(is_finished=True) for plan in self._of(Topic.PLAN)}

    def _follow_tool(self, asking: Event, call_at: int, event: Event, at: int) -> None:
        call, result = asking.parts[call_at], event.parts[at].text
        self._put(Value(Topic.KEPT, well_formed(call.tool), event.seq, at, Origin.TOOL))
        carrier = carrier_of(call)
        if not (carrier and carrier.topic.is_state and re.search(carrier.if_result, result)):
            return
        if carrier.value_in is Kind.CALL and is_refusal(result[:_VERDICT_CHARS]):
            return
        found = carrier.name and (re.search(carrier.name, call.text) or re.search(carrier.name, result[:200]))
        name = well_formed(found[1]) if found else ""
        if carrier.topic is Topic.SKILL:
            name += _page(call.text, result)
        if carrier.value_in is Kind.CALL and not (carrier.restated and carrier.restated in result):
            self._take(Value(carrier.topic, name, asking.seq, call_at, Origin.ASSISTANT), _arguments(call.text))
        else:
            self._take(Value(carrier.topic, name, event.seq, at, Origin.TOOL), result)

    def _take(self, value: Value, text: str) -> None:
        if value.topic == Topic.GOAL:
            self._take_goal(value, text)
        elif value.topic == Topic.TODOS:
            self._take_todos(value, text)
        elif value.topic == Topic.SKILL:
            self._put(value._replace(order=self.order if self.order in text else ""))
        else:
            self._put(value)
            self.is_plan_done &= value.topic != Topic.PLAN

    def _take_goal(self, value: Value, text: str) -> None:
        """Codex reports a change of status alone, and repeats the goal at each round. Neither replaces the goal."""
        if _NO_GOAL.search(text) if value.origin == Origin.TOOL else _USER_ENDS_GOAL.search(text):
            self._end(Topic.GOAL)
        elif value.name == "status":
            self._put(value)
        elif value.name == "round":
            if (Topic.GOAL, "") not in self.held:
                self._put(value)
        else:
            self._end(Topic.GOAL)
            if "\nUser set the goal: " in text:
                self._begin_request()
            if "\nUser set the goal: [objective omitted" not in text:  # a long one comes with its first round
                self._put(value)

    def _take_todos(self, value: Value, text: str) -> None:
        if task := _TASK.fullmatch(value.name):
            is_update, fields = value.name.startswith("Updated"), arguments_in(text)
            value = value._replace(name=f"Task {task[1]}")
            if is_update and (known := self.held.get((value.topic, value.name))):
                value = known._replace(updates=(*known.updates, (value.seq, value.part)))
            status = fields.get("status")
            self._put(value._replace(is_finished=status in _FINISHED) if status else value)
        else:
            self._put(value._replace(is_finished=not text or (text[0] == "[" and not _OPEN_TODO.search(text))))
        planned = max((plan.seq for plan in self._of(Topic.PLAN)), default=value.seq)
        since = [todo for todo in self._of(Topic.TODOS) if todo.seq > planned]
        self.is_plan_done = bool(text and since) and all(todo.is_finished for todo in since)

    def _put(self, value: Value) -> None:
        self.held.pop((value.topic, value.name), None)
        self.held[value.topic, value.name] = value._replace(turn=self.turn)
        if len(values := self._of(value.topic)) > _MOST.get(Topic(value.topic), _MOST_OF_OTHERS):
            # What is finished goes first, then what has most near repeats. A turn's first request never goes.
            values = values[1:] if value.topic == Topic.REQUEST else values
            repeats = Counter(other.name.partition(":")[0] for other in values)
            least = max(values, key=lambda other: (other.is_finished, repeats[other.name.partition(":")[0]]))
            del self.held[least.topic, least.name]

    def _of(self, topic: str) -> list[Value]:
        return [value for value in self.held.values() if value.topic == topic]

    def _end(self, topic: Topic) -> None:
        self.held = {slot: value for slot, value in self.held.items() if value.topic != topic}


def _written(value: Value, event: Event) -> str:
    if value.topic == Topic.REQUEST:
        return _request(event).rpartition("\n")[2] if value.origin == Origin.ASSISTANT else _request(event)
    part = event.parts[min(value.part, len(event.parts) - 1)]  # a host's pruned copy can have other parts
    if part.kind is Kind.CHECKPOINT:
        return next((text for topic, name, _, text in _carried(part) if (topic, name) == value[:2]), "")
    return _arguments(part.text) if part.kind is Kind.CALL else part.text


def _request(event: Event) -> str:
    typed = "\n".join(part.text for part in event.parts if part.kind is Kind.TEXT).strip()
    command = _command(event)
    return typed or f"{command.get('name', '')} {command.get('args', '')}".strip()


def _is_interruption(event: Event, part: Part) -> bool:
    is_hosts = part.kind is Kind.REMINDER or event.origin is Origin.SYSTEM
    return is_hosts and part.text.startswith(("[Request interrupted", "<turn_aborted>"))


def _command(event: Event) -> dict[str, str]:
    """The name and arguments of the slash command that the user typed, if the event holds one."""
    typed = (part.text for part in event.parts if part.kind is Kind.REMINDER and part.relays_user)
    return {field: well_formed(text.strip()) for field, text in _COMMAND_FIELD.findall(next(typed, ""))}


def _without_order(skill: str, order: str) -> str:
    """A skill's own text. Hosts put its order after it, or in the place of `$ARGUMENTS`."""
    if skill.lstrip().startswith("<skill name=") and "</skill>" in skill:
        return "".join(skill.rpartition("</skill>")[:2])
    if skill.lstrip().startswith("Base directory for this skill: ") and "\nARGUMENTS: " in skill:
        return skill.rpartition("\nARGUMENTS: ")[0].rstrip()
    return skill.replace(order, "$ARGUMENTS") if len(order) >= _SHORTEST_ORDER else skill


def _page(call: str, result: str) -> str:
    """What sets a read of part of a skill's file apart, so that it does not replace a read of more."""
    if page := _LATER_PAGE.search(call):
        return f":{page[1]}"
    lines = _PAGE_LINES.search(call)
    return f":1-{lines[1]}" if lines and len(result.splitlines()) >= int(lines[1]) else ""


def _of_messages(event: Event) -> Iterator[tuple[Value, str]]:
    origins = [origin for origin, _ in event.content.attributed()]
    for at, part in enumerate(event.parts):
        if part.kind is Kind.CHECKPOINT:
            for topic, name, origin, text in _carried(part):
                yield Value(topic, name, event.seq, at, origin), text
    for at, topic, name in message_topics(event):
        if topic.is_state:
            text = event.parts[at].text
            name = well_formed(name or _name(topic, text, event.content.source))
            yield Value(topic, name, event.seq, at, origins[at]), text


def _name(topic: Topic, text: str, source: str) -> str:
    """Texts with one name replace each other. One that does not say what it is replaces only its own copies."""
    if topic is Topic.SKILL and (skill := _SKILL_NAME.match(text)):
        return skill[1]
    if topic is Topic.SYSTEM and (tag := _OPENING_TAG.match(text)):
        return tag[1]
    if topic is Topic.SYSTEM or source == "agent-instructions":
        return _fingerprint(text)
    return source if topic is Topic.INSTRUCTIONS else ""


def _fingerprint(text: str) -> str:
    """A name for a text that has none. Texts that differ only in their numbers agree up to the colon."""
    data = text.encode(errors="replace")
    return f"#{zlib.crc32(data.translate(None, b'0123456789')):x}:{zlib.crc32(data):x}"


def _carried(checkpoint: Part) -> Iterator[tuple[str, str, str, str]]:
    """The topic, name, origin and text of each value in a checkpoint of ours that has come back as a message."""
    for topic, name, origin, text in _CARRIED.findall(well_formed(checkpoint.text)):
        if topic in tuple(Topic) and topic != Topic.REQUEST and text:
            unnamed = _fingerprint(text) if topic in (Topic.SYSTEM, Topic.INSTRUCTIONS) else ""
            yield topic, html.unescape(name) or unnamed, origin, _OLD_POINTER.sub("folded]", text)


def _merged(task: dict[str, Any], update: dict[str, Any]) -> dict[str, Any]:
    """A task's fields after an update, without those that only the host's display needs."""
    merged = task | {field: new for field, new in update.items() if new is not None}
    for field in task.keys() & update.keys():
        match task[field], update[field]:
            case list(old), list(new):  # the tasks that it blocks, or waits for
                merged[field] = old + [item for item in new if item not in old]
            case dict(before), dict(after):
                merged[field] = before | after
    return {field: value for field, value in merged.items() if field not in ("taskId", "activeForm")}


def _arguments(text: str) -> str:
    """A plan or a to-do list as it was written, without JSON's escapes."""
    match arguments := arguments_in(text):
        case {"plan": str(plan)}:
            return plan
        case {"todos": list(items)} | {"plan": list(items)}:
            return "\n".join(map(_todo, items))
        case _:
            return json.dumps(arguments, ensure_ascii=False) if arguments else text


def _todo(item: object) -> str:
    match item:
        case {"content": text, "status": status} | {"step": text, "status": status}:
            return f"[{status}] {text}"
        case _:
            return json.dumps(item, ensure_ascii=False)
