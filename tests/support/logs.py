"""Rows as Claude Code, Codex and pi write them. A row's id is its text, or the word before a colon in it."""

import json
from datetime import UTC, datetime

STAMP = "2026-03-14T09:30:00.000Z"
TIME = datetime(2026, 3, 14, 9, 30, tzinfo=UTC).timestamp()


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows), newline="\n")
    return path


def claude(role, text, parent, content=None, **fields):
    row = {"parentUuid": parent, "type": role, "uuid": text.partition(":")[0], "sessionId": "s", "cwd": "/srv/shop"}
    return row | {"timestamp": STAMP, "message": {"role": role, "content": content or text}} | fields


def claude_call(id, parent):
    return claude("assistant", id, parent, [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": id}}])


def claude_result(call, output):
    return claude("user", f"{call}-result", call, [{"type": "tool_result", "tool_use_id": call, "content": output}])


def queued(text, parent, **fields):
    attachment = {"type": "queued_command", "prompt": text, "commandMode": "prompt"} | fields
    row = {"parentUuid": parent, "type": "attachment", "uuid": f"queued-{text.partition(':')[0]}", "sessionId": "s"}
    return row | {"timestamp": STAMP, "attachment": attachment}


def preview(path):
    notice = f"Output too large (60KB). Full output saved to: {path}"
    return f"<persisted-output>\n{notice}\n\nPreview (first 2KB):\nstart\n...\n</persisted-output>"


def codex_row(kind, **payload):
    return {"timestamp": STAMP, "type": kind, "payload": payload}


def codex(role, text):
    return codex_row("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


def rollback(turns):
    return codex_row("event_msg", type="thread_rolled_back", num_turns=turns)


def pi(role, text, parent):
    row = {"type": "message", "id": text.partition(":")[0], "parentId": parent, "timestamp": STAMP}
    return row | {"message": {"role": role, "content": text}}


CODEX_HEADER = codex_row("session_meta", id="s", cwd="/srv/shop")
PI_HEADER = {"type": "session", "version": 3, "id": "s", "timestamp": STAMP, "cwd": "/srv/shop"}


def _tree(row):
    return [
        row("user", "start", None),
        row("assistant", "ready", "start"),
        row("user", "order: always use tabs", "ready"),
        row("assistant", "tabs", "order"),
        row("user", "spaces", "ready"),
        row("assistant", "done", "spaces"),
    ]


# In each, the user takes back an order about tabs. These texts stand:
STANDING = ["start", "ready", "spaces", "done"]
REWOUND = {
    "claude-code": _tree(claude),
    "pi": [PI_HEADER, *_tree(pi)],
    "codex": [
        CODEX_HEADER,
        codex("user", "start"),
        codex("assistant", "ready"),
        codex("user", "order: always use tabs"),
        codex("assistant", "tabs"),
        rollback(1),
        codex("user", "spaces"),
        codex("assistant", "done"),
    ],
}
