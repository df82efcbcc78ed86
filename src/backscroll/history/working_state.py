"""The tools and messages that carry an agent's working state, or anything else that must be read whole."""

import re
from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from backscroll.history.events import Event, Kind, Origin, Part


class Topic(StrEnum):
    """In the order in which they get a checkpoint's room."""

    REQUEST = "request"
    GOAL = "goal"
    PLAN = "plan"
    TODOS = "todos"
    SYSTEM = "system"
    INSTRUCTIONS = "instructions"
    KEPT = "result"  # of a tool in `keep_tools`
    SKILL = "skill"
    REPORT = "report"
    QUESTION = "question"

    @property
    def is_state(self) -> bool:
        """Whether its latest value is kept word for word. The others are read whole, and then summarised."""
        return self not in (Topic.REPORT, Topic.QUESTION)


class Carrier(NamedTuple):
    """How a tool carries its topic."""

    topic: Topic
    value_in: Kind = Kind.RESULT
    if_call: str = ""  # a pattern that the arguments must hold
    if_result: str = ""  # a pattern that the result must hold, for the value to take effect
    name: str = ""  # a pattern that finds the value's name in the call or result, if the topic has several values
    restated: str = ""  # a result that holds this has the value, as the user may have edited it


_SKILL_FILE = r"([\w.-]{1,80})[/\\]{1,2}SKILL\.md"
TOOLS = {
    # DSH, and Codex for the goal
    "create_goal": Carrier(Topic.GOAL, if_result='"goal"'),
    "update_goal": Carrier(Topic.GOAL, if_result='"goal"'),
    "get_goal": Carrier(Topic.GOAL, if_result='"goal"'),
    "exit_plan_mode": Carrier(Topic.PLAN, Kind.CALL, if_result=r"\APlan approved"),
    "todo_write": Carrier(Topic.TODOS, Kind.CALL),
    "skill": Carrier(Topic.SKILL, name=r'"name": ?"([^"]{1,80})'),
    "subagent": Carrier(Topic.REPORT),
    "subagent_fork": Carrier(Topic.REPORT),
    "ask_user_question": Carrier(Topic.QUESTION),
    # Claude Code
    "ExitPlanMode": Carrier(Topic.PLAN, Kind.CALL, if_result=r"\AUser has approved", restated="## Approved Plan"),
    "TodoWrite": Carrier(Topic.TODOS, Kind.CALL),
    "TaskCreate": Carrier(Topic.TODOS, Kind.CALL, name=r"\A(Task #\d{1,9}) created"),
    "TaskUpdate": Carrier(Topic.TODOS, Kind.CALL, name=r"\A(Updated task #\d{1,9})"),
    "Task": Carrier(Topic.REPORT),
    "Agent": Carrier(Topic.REPORT),
    "AskUserQuestion": Carrier(Topic.QUESTION),
    # Codex
    "update_plan": Carrier(Topic.TODOS, Kind.CALL),
    "exec_command": Carrier(Topic.SKILL, if_call=r'"(?:cat|sed -n) [^"|;&]{1,300}/SKILL\.md"', name=_SKILL_FILE),
    "wait_agent": Carrier(Topic.REPORT),
    "request_user_input": Carrier(Topic.QUESTION),
    # OpenCode, whose `skill` is as DSH's, and whose `task` is as deepagents'
    "todowrite": Carrier(Topic.TODOS, Kind.CALL),
    "question": Carrier(Topic.QUESTION),
    # pi and OpenCode
    "read": Carrier(Topic.SKILL, if_call=r'"(?:path|filePath)": ?"[^"]{1,300}SKILL\.md"', name=_SKILL_FILE),
    # deepagents, and LangChain for the to-do list
    "write_todos": Carrier(Topic.TODOS, Kind.CALL),
    "read_file": Carrier(Topic.SKILL, if_call=r'SKILL\.md"', name=_SKILL_FILE),
    "task": Carrier(Topic.REPORT),
    "ask_user": Carrier(Topic.QUESTION),
}
# DSH says what each of its messages is.
SOURCES = {
    "goal": Topic.GOAL,
    "agent-instructions": Topic.INSTRUCTIONS,
    "skill-catalog": Topic.INSTRUCTIONS,
    "skill-invocation": Topic.SKILL,
    "subagent-settled": Topic.REPORT,
    "agent-message": Topic.REPORT,
    "user-question-reply": Topic.QUESTION,
}
# The other hosts' messages, in the user role, are known by how they open. A group finds the value's name, or is
# empty and has that name itself.
OPENINGS = {
    # Claude Code
    r"Base directory for this skill: (?:[^\n]{0,300}[/\\])?([^\n/\\]{1,80})": Topic.SKILL,
    r"<system-reminder>\n[^\n]{0,200}\n# claudeMd": Topic.INSTRUCTIONS,
    r"<system-reminder>\nContents of ([^\n]{1,300}CLAUDE(?:\.local)?\.md)": Topic.INSTRUCTIONS,
    r"Implement the following plan:": Topic.PLAN,
    r"<task-notification>": Topic.REPORT,
    # Codex
    r"# AGENTS\.md instructions(?: for ([^\n]{1,300}))?|<user_instructions>": Topic.INSTRUCTIONS,
    r"<skill>\n<name>([^<]{1,80})": Topic.SKILL,
    r'<codex_internal_context source="user_goal">(?:\s{0,9}User set goal (status))?': Topic.GOAL,
    r'<codex_internal_context source="goal">(?P<round>)': Topic.GOAL,
    r"<subagent_notification>": Topic.REPORT,
    # pi and deepagents
    r'<skill name="([^"]{1,80})': Topic.SKILL,
}
_OPENINGS = [(re.compile(r"\s{0,9}(?:" + opening + ")"), topic) for opening, topic in OPENINGS.items()]
PROPOSED_PLAN = re.compile("^<proposed_plan>$", re.MULTILINE)  # Codex, in a reply


def carrier_of(call: Part, keep_tools: Collection[str] = ()) -> Carrier | None:
    if call.tool in keep_tools:
        return Carrier(Topic.KEPT)
    carrier = TOOLS.get(call.tool)
    return carrier if carrier and re.search(carrier.if_call, call.text) else None


def message_topics(event: Event) -> Iterator[tuple[int, Topic, str]]:
    """The index, topic and name of each text of the event that has a topic. A tool's text never has one."""
    source = event.content.source
    for at, (origin, part) in enumerate(event.content.attributed()):
        if part.kind not in (Kind.TEXT, Kind.REMINDER) or not part.text.strip():
            continue
        if origin is Origin.SYSTEM:
            if not part.text.startswith("<turn_aborted>"):  # Codex's news of one moment
                yield at, Topic.SYSTEM, ""
        elif origin is Origin.ASSISTANT and PROPOSED_PLAN.search(part.text):
            yield at, Topic.PLAN, ""
        elif source in SOURCES:
            yield at, SOURCES[source], ""
        elif not source and origin in (Origin.USER, Origin.HOST):
            for opening, topic in _OPENINGS:
                if match := opening.match(part.text):
                    yield at, topic, match.lastgroup or (match[match.lastindex] if match.lastindex else "")


def topics(events: Iterable[Event], keep_tools: Collection[str] = ()) -> dict[tuple[int, int], Topic]:
    """The parts that must be read whole, by their event's seq and their index in it.

    A call and its result share a topic. Values that a later one has replaced are listed too.
    """
    found: dict[tuple[int, int], Topic] = {}
    calls: dict[str, Carrier | None] = {}
    for event in events:
        found |= {(event.seq, at): topic for at, topic, _ in message_topics(event)}
        for at, part in enumerate(event.parts):
            if part.kind is Kind.CALL:
                calls[part.call_id] = carrier_of(part, keep_tools)
            if part.kind in (Kind.CALL, Kind.RESULT) and (carrier := calls.get(part.call_id)):
                found[event.seq, at] = carrier.topic
    return found
