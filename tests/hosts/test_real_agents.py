"""`backscroll install` on the real Claude Code and Codex."""

import subprocess

import pytest

from tests.support.agents import ClaudeCode, Codex
from tests.support.logs import claude, write

pytestmark = pytest.mark.slow

RULE = "Never touch the billing tables."
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture(params=[ClaudeCode, Codex], ids=lambda kind: kind.name)
def agent(request, tmp_path, server):
    agent = request.param(tmp_path, server)
    # A module of the project's must not be run in the place of ours.
    (agent.project / "backscroll.py").write_text("raise SystemExit(3)")
    return agent


def install(agent, *flags):
    done = agent.backscroll("install", agent.name, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def all_of(request):
    return f"{request.system}\n{request.text}"


def test_the_request_after_a_compaction_has_the_brief_and_the_rest_can_be_recalled(agent, server):
    install(agent)
    with agent.talking():
        agent.say(f"{RULE} The vault code is 4471.")
        assert "before you guess" in str(server.requests[-1].body)  # the server's instructions
        agent.fill_window()
        before = len(server.requests)
        agent.say("Now rename the invoice module.")
        _, _summarising, after = server.requests[before:]
        brief = after.system if isinstance(agent, Codex) else after.text  # Codex keeps the user's messages itself
        assert RULE in brief and "rename the invoice module" in brief and agent.session in brief
        assert "4471" in agent.call("lcm_recall", query="vault code")
        assert "rename the invoice module" in agent.call("lcm_recall", action="outline")
    assert not server.refused


def test_its_own_conversation_is_first_and_exact_even_after_a_new_one_starts(agent):
    install(agent)
    write(log := agent.home / "blog.jsonl", [claude("user", "a: ship the blog by zeppelin", None, cwd="/srv/blog")])
    assert agent.backscroll("import", log).returncode == 0
    with agent.talking():
        agent.say(f"Ship with {TOKEN} on Monday.")
        assert TOKEN in agent.call("lcm_recall", query="ship")
        first = agent.session
        agent.start_again()
        agent.say("Ship on Friday.")
        found = agent.call("lcm_recall", query="ship")
        assert found.index("Friday") < found.index(first) < found.index("Monday")
        assert TOKEN not in found and "zeppelin" not in found
        assert "zeppelin" in agent.call("lcm_recall", query="ship", project="*")


def test_install_can_be_repeated_checked_and_taken_back(agent, server):
    said = install(agent)
    assert "searchable copy" in said and ("trust" in said) == isinstance(agent, Codex)
    assert ("trust" in agent.backscroll("doctor").stdout) == isinstance(agent, Codex)
    with agent.talking():
        agent.say("The vault code is 4471.")
        agent.call("lcm_sessions")
    settings = agent.settings.read_text()
    assert "Left for you" not in install(agent)
    assert agent.settings.read_text() == settings and agent.own_setting in settings
    assert (checked := agent.backscroll("doctor")).returncode == 0 and "plugin: ok" in checked.stdout

    switch_off = "remove" if isinstance(agent, Codex) else "disable"
    subprocess.run([agent.program, "plugin", switch_off, "backscroll@backscroll"], env=agent.env, check=True)
    assert (checked := agent.backscroll("doctor")).returncode == 1 and "does not load" in checked.stdout
    # Codex's trust is in the hook as it was.
    assert ("trust" in install(agent, "--brief-chars", "5000")) == isinstance(agent, Codex)
    assert "does not load" not in agent.backscroll("doctor").stdout

    for _ in range(2):
        assert agent.backscroll("uninstall", agent.name).returncode == 0
    assert agent.own_setting in agent.settings.read_text() and "backscroll-plugin" not in agent.settings.read_text()
    assert "plugin" not in agent.backscroll("doctor").stdout
    assert "4471" in agent.backscroll("search", "vault code").stdout
    with agent.talking():
        agent.say("Hello.")
    assert "lcm_recall" not in str(server.requests[-1].body)
