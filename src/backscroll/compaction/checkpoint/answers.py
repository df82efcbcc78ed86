"""What the user said through a tool or a host's wrapper, and the question that a short answer replies to."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from backscroll.compaction.checkpoint.cue_words import YES_OR_NO
from backscroll.compaction.checkpoint.cues import is_small_talk, sentences
from backscroll.compaction.checkpoint.quote_ranks import terms_of
from backscroll.history.events import Event, Kind, Part
from backscroll.history.fold import one_line
from backscroll.history.tokens import estimate

_SHORT_ANSWER_TOKENS = 16
_BARE_ANSWER_TOKENS = 4
_QUESTION_CHARS = 200
_REPLY_END_CHARS = 2000

_COMMAND_NAME = re.compile(r"<command-name>/?([^<]*+)</command-name>")
# A lone digit or letter. "A" counts only where it cannot be the article.
_CHOICE = re.compile(r"(?<![a-z\d.'’/_-])(?:[1-9b-h]|a(?! (?!and|or)\w))(?![a-z\d'’/_-]|\.\w)", re.IGNORECASE)
_YES_OR_NO = re.compile(rf"(?:{YES_OR_NO})|(?:ok|okay|好)\W*+$", re.IGNORECASE)
_OPTION = re.compile(r"^[-*# ]*+(?:option |方案 ?)?\(?([a-h1-9])\**+[).:：、]", re.IGNORECASE)
_ASKS = re.compile(r"[?？](?![\w.=])|？|\b(?:if you want|if you'd like|let me know|say the word)\b", re.IGNORECASE)
_PLAN_FEEDBACK = "The user chose to keep planning; their feedback: "
_REFUSAL = "The user doesn't want to proceed with this tool use. "
_REASON = re.compile(r"the user said:\n|The user provided the following reason for the rejection:")
# Claude Code's own tools. The error of any other, such as an MCP server's, could imitate a refusal.
_REFUSABLE = {"Bash", "Edit", "MultiEdit", "Write", "NotebookEdit", "Read", "Glob", "Grep", "WebFetch", "WebSearch"}


class Answer(NamedTuple):
    text: str
    question: str = ""  # the agent's words; none for a command, which is a request


def answers_in(event: Event, calls: dict[str, Part]) -> Iterator[Answer]:
    """A result counts only by the call that it answers, and only once. `calls` holds the open ones, and is updated."""
    for part in event.parts:
        found: list[Answer] = []
        if part.kind is Kind.CALL and part.call_id:
            calls[part.call_id] = part
        elif part.relays_user:
            found = _command(part.text) if part.kind is Kind.REMINDER else _chosen(part, part)
        elif part.kind is Kind.RESULT and (call := calls.pop(part.call_id, None)):
            if call.tool in _READERS:
                found = _READERS[call.tool](call, part)
            elif call.tool in _REFUSABLE and "toolUseResult" in event.message:  # a row of Claude Code's log
                found = _refusal(call, part)
        yield from (
            Answer(text.strip(), one_line(question, _QUESTION_CHARS)) for text, question in found if text.strip()
        )


def open_question(reply: str) -> str:
    """The end of the agent's reply, if it asks or offers something there."""
    end = reply[-_REPLY_END_CHARS:]
    return end if _ASKS.search(end) else ""


def question_for(answer: str, asked: str) -> str:
    """Find the option or the question in `asked` that a short answer replies to. When in doubt, return nothing."""
    if not asked or estimate(answer) > _SHORT_ANSWER_TOKENS or answer.endswith(("?", "？")) or answer.startswith("/"):
        return ""
    lines = [line for line in asked.splitlines() if line.strip()]
    choices = {choice.lower() for choice in _CHOICE.findall(answer)}
    if choices and any(map(_OPTION.match, lines)):
        return _option(choices.pop(), lines) if len(choices) == 1 else ""
    said = sentences(asked)
    # "Or shall I...?" goes on with the question before it.
    asks = [at for at, one in enumerate(said) if _ASKS.search(one)]
    separate = [at for at in asks if not (at - 1 in asks and said[at].lower().startswith("or "))]
    if len(separate) == 1 and _YES_OR_NO.match(answer):
        meant = asks[-1:]
    elif not (meant := [at for at in asks if terms_of(answer) & terms_of(said[at])]):
        is_bare = estimate(answer) <= _BARE_ANSWER_TOKENS and not (is_small_talk(answer) or _CHOICE.fullmatch(answer))
        meant = asks[-1:] if len(separate) == 1 and (is_bare or answer.isdigit()) else []
    if len(meant) != 1:
        return ""
    # "Shall I?" says nothing without the sentence before it.
    at = meant[0]
    needs_context = at not in separate or (len(said[at]) < 40 and at - 1 not in asks)
    question = " ".join(said[max(0, at - needs_context) : at + 1])
    return question if len(question) <= _QUESTION_CHARS else one_line(said[at], _QUESTION_CHARS)


def _option(choice: str, lines: list[str]) -> str:
    """Find the one line with that label, and put before it the question that its list follows."""
    labels = {at: found[1].lower() for at, line in enumerate(lines) if (found := _OPTION.match(line))}
    picked = [lines[at] for at, label in labels.items() if label == choice]
    if len(picked) != 1:
        return ""
    lead = sentences(lines[min(labels) - 1])[-1:] if min(labels) else []
    return " ".join(one_line(one, _QUESTION_CHARS) for one in [*filter(_ASKS.search, lead), *picked])


def _command(text: str) -> list[Answer]:
    name = _COMMAND_NAME.search(text)
    arguments = text.partition("<command-args>")[2].partition("</command-args>")[0].strip()
    return [Answer(f"/{name[1]} {arguments}")] if name and arguments else []


def _chosen(call: Part, result: Part) -> list[Answer]:
    """DSH lists `{id, selected, custom}`, and Codex maps each id to `{answers}`."""
    questions = {str(one.get("id")): str(one.get("question", "")) for one in _objects(_field(call, "questions"))}
    given = None if result.failed else _field(result, "answers")
    if isinstance(given, dict):
        given = [{"id": id, "selected": one.get("answers")} for id, one in given.items() if isinstance(one, dict)]
    found = []
    for one in _objects(given):
        selected = one.get("selected")
        words = [*(selected if isinstance(selected, list) else []), one.get("custom")]
        if question := questions.get(str(one.get("id"))):
            found.append(Answer("; ".join(word for word in words if word and isinstance(word, str)), question))
    return found


def _paired(call: Part, result: Part) -> list[Answer]:
    """Claude Code writes `"question"="answer"` and escapes nothing, so the call's questions show the bounds."""
    if result.failed:
        return _refusal(call, result)
    questions = [str(one.get("question")) for one in _objects(_field(call, "questions"))]
    starts = sorted((at, question) for question in questions if (at := result.text.find(f'"{question}"="')) >= 0)
    return [
        Answer(result.text[start + len(f'"{question}"="') : end].rpartition('"')[0], question)
        for (start, question), (end, _) in pairwise([*starts, (len(result.text), "")])
    ]


def _plan_feedback(call: Part, result: Part) -> list[Answer]:
    before, _, feedback = result.text.partition(_PLAN_FEEDBACK)
    return [Answer(feedback, f"{call.tool} (refused)")] if before in ("", "Error: ") else []


def _refusal(call: Part, result: Part) -> list[Answer]:
    reason = _REASON.search(result.text) if result.failed and result.text.startswith(_REFUSAL) else None
    if not reason:
        return []
    words = result.text[reason.end() :].partition("\n\nNote: The user's next message")[0]
    words = words.partition("<system-reminder>")[0]
    subject = one_line(str(_field(call, "command") or _field(call, "file_path") or ""), 80)
    is_hosts = words.startswith("The user wants to clarify")
    return [] if is_hosts else [Answer(words, f"{call.tool} {subject} (refused)")]


def _field(part: Part, name: str) -> Any:
    try:
        fields = json.loads(part.text)
    except (ValueError, RecursionError):
        return None
    return fields.get(name) if isinstance(fields, dict) else None


def _objects(value: Any) -> list[dict[str, Any]]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


_READERS: dict[str, Callable[[Part, Part], list[Answer]]] = {
    "AskUserQuestion": _paired,
    "ExitPlanMode": _refusal,
    "ask_user_question": _chosen,
    "exit_plan_mode": _plan_feedback,
    "request_user_input": _chosen,
}
