"""A DSH session that holds every kind of working state when a compaction comes in the middle of a turn."""

import itertools

from tests.support.host import obedient, wait_until
from tests.support.server import Reply
from tests.support.talk import prose

_APPROVE_PLANS = """
ctx.on("user-questions/request", async ({ questions }) => ({
  answers: questions.map(({ id, intent }) => ({ id, selected: [intent.approve] })),
}), { global: true });
"""
_SIZES = {
    "request": 60,
    "goal": 12,
    "plan": 20,
    "todo": 12,
    "skill": 20,
    "findings": 20,
    "root": 10,
    "nested": 10,
    "catalogue": 1,
}
ITEMS = {kind: [f"{kind} item {n}: {prose(f'{kind}{n}', 7)}" for n in range(size)] for kind, size in _SIZES.items()}


def text(kind):
    return "\n".join(ITEMS[kind])


def counts(request):
    """How many of each kind's items a request holds."""
    return {kind: sum(item in request.text for item in items) for kind, items in ITEMS.items()}


def begin(host, model, stock=None):
    """Start the host, and have the agent load a skill, enter a subfolder, delegate, plan and list its to-dos."""
    files = {
        ".git/HEAD": "",
        "AGENTS.md": text("root"),
        "billing/AGENTS.md": text("nested"),
        "billing/tax.py": "RATE = 1",
        ".agents/skills/ship/SKILL.md": f"---\nname: ship\ndescription: '{text('catalogue')}'\n---\n{text('skill')}",
    }
    for name, content in files.items():
        (host.work / name).parent.mkdir(parents=True, exist_ok=True)
        (host.work / name).write_text(content)
    host.start(model, stock=stock).inside(_APPROVE_PLANS)
    host.call("skill", name="ship")
    host.call("read", file_path="billing/tax.py")
    _hear_from_subagent(host)
    host.command("/plan")
    host.call("exit_plan_mode", plan=f"# Plan\n{text('plan')}")
    host.call("todo_write", todos=[{"content": item, "status": "pending"} for item in ITEMS["todo"]])


def _hear_from_subagent(host):
    host.server.on_turn = lambda request: obedient(request) if "CALL " in request.text else Reply(text("findings"))
    host.call("subagent", description="Review", prompt="Review the code.")
    wait_until(lambda: any(row["source"]["kind"] == "subagent-settled" for row in host.rows("user/message")))
    _wait_for_idle(host)
    host.server.on_turn = obedient


def _wait_for_idle(host):
    wait_until(lambda: host.inside("return ctx.agents.get('s').status") == "idle")


def first_request_after_compaction(host, prompt):
    """Send a prompt or a command, and have the agent read files until one more compaction has come."""
    steps, found, before = itertools.count(), [], len(host.server.summaries)

    def keep_reading(request):
        if found or (len(host.server.summaries) > before and f"file 0 of {before}." not in request.text):
            found.append(request)
            return Reply("ok")
        (path := host.work / "notes.txt").write_text(f"file {(step := next(steps))} of {before}. {prose(step, 900)}")
        return Reply(calls=[("show", {"path": str(path)})])

    host.server.on_turn = keep_reading
    if prompt.startswith("/"):
        host.command(prompt)
        wait_until(lambda: found, timeout=120)
        host.command("/goal pause")
        _wait_for_idle(host)
    else:
        host.say(prompt)
    host.server.on_turn = obedient
    return found[0]
