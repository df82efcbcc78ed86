"""Leaving a long session to stock OpenCode.

The plugin keeps the checkpoint that it last sent in the session's metadata, as a spare. Here that becomes a compaction
of the host's own kind, in the form that `opencode import` adds to a session.
"""

from pathlib import Path

from backscroll.formats.fields import mapping, string
from backscroll.formats.logs.opencode import OWN_SUMMARY, Session, messages_in
from backscroll.history.events import Message

_NO_TOKENS = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}


def compaction_for(log: Path, session: Session) -> Message | None:
    """Return None if the session has no spare, or an undo or a later compaction has made it void."""
    if session.parent or not (spare := mapping(mapping(session.metadata, "backscroll"), "spare")):
        return None
    messages = messages_in(log, session.id)
    ids = [message["id"] for message in messages]
    if session.undone_from in ids:
        del messages[ids.index(session.undone_from) :]
    if spare["through"] not in map(_time_of, messages):
        return None
    if any(_is_summary(message) and _time_of(message) > spare["saved"] for message in messages):
        return None
    tail = (message["id"] for message in messages if _time_of(message) > spare["through"])
    row = session.row
    info = {name: row[name] for name in ("id", "slug", "title", "version")}
    info["time"] = {"created": row["time_created"], "updated": row["time_updated"]}
    return {"info": info, "messages": _pair(session, messages, f"{OWN_SUMMARY}\n\n{spare['text']}", next(tail, None))}


def _time_of(message: Message) -> int:
    return int(mapping(message, "time").get("created", 0))


def _is_summary(message: Message) -> bool:
    return message.get("summary") is True and not message.get("error")


def _pair(session: Session, messages: list[Message], summary: str, tail_start: str | None) -> list[Message]:
    """Return the request to compact and its answer. Their time and ids put them right after the last message."""
    last, prompt = messages[-1], next(message for message in reversed(messages) if message["role"] == "user")
    time, model, folder = _time_of(last), mapping(prompt, "model"), session.labels.project

    def message(suffix: str, info: Message, part: Message) -> Message:
        id = last["id"] + suffix
        return {
            "info": {"id": id, "sessionID": session.id, **info},
            "parts": [{"id": id.replace("msg", "prt", 1), "messageID": id, "sessionID": session.id, **part}],
        }

    request = {"role": "user", "time": {"created": time}, "agent": prompt["agent"], "model": model}
    answer = {
        "role": "assistant",
        "time": {"created": time, "completed": time},
        "parentID": last["id"] + "a",
        "modelID": string(model, "modelID"),
        "providerID": string(model, "providerID"),
        "mode": "compaction",
        "agent": "compaction",
        "path": {"cwd": folder, "root": folder},
        "summary": True,
        "cost": 0,
        "tokens": _NO_TOKENS,
        "finish": "stop",
    }
    compaction = {"type": "compaction", "auto": False} | ({"tail_start_id": tail_start} if tail_start else {})
    return [message("a", request, compaction), message("b", answer, {"type": "text", "text": summary})]
