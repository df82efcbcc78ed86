"""Backscroll as the compaction engine of the real pi and the real OpenCode."""

import json
import re
import shutil
import sqlite3
import subprocess
import textwrap
import threading
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import cases
from tests.support.cases import FACT, RULE
from tests.support.engine_agent import is_ours
from tests.support.host import wait_until
from tests.support.opencode import OpenCode
from tests.support.pi import Pi
from tests.support.server import Reply, plausible_summary
from tests.support.talk import prose

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def only(kind):
    return pytest.mark.parametrize("agent", [kind], indirect=True)


@pytest.fixture(params=[Pi, OpenCode])
def agent(request, tmp_path, server):
    running = request.param(tmp_path, server)
    yield running
    running.stop()


def test_long_session_keeps_its_rule_and_view_through_a_restart_and_a_fork(agent, server):
    agent.install(summary_model="scripted/aux").long_session()
    assert all(RULE in request.text for request in agent.turns)
    assert FACT not in agent.sent and not server.refused
    assert {(is_ours(request), request.model) for request in server.summaries} == {(True, "aux")}
    agent.settle()
    agent.say("One more.")
    assert any("compacting" in status for status in agent.statuses) and not agent.statuses[-1]

    paid, sent = len(server.summaries), agent.sent
    agent.start("large", resume=True).say("Hello again.")
    assert agent.sent.startswith(sent)
    agent.fork()
    agent.say("In the fork.")
    assert agent.sent.startswith(sent) and len(server.summaries) == paid
    assert FACT in agent.call("lcm_recall", query="vault code")
    agent.stop()
    assert "plugin: ok" in agent.install().backscroll("doctor").stdout


@only(Pi)
def test_going_back_and_returning_each_have_their_own_past_and_pay_nothing(agent, server):
    agent.install().long_session(arguments=["-e", ROOT / "tests/support/going_back.mjs"]).settle()
    agent.say("The late word is OTTER-5.")
    replies = [row["id"] for row in agent.rows("message") if row["message"]["role"] == "assistant"]
    paid, sent = len(server.summaries), agent.sent.partition("OTTER-5")[0]
    assert agent.turns[-1].last_text.endswith("A neighbour's note.")

    agent.ask("prompt", message=f"/back {replies[2]}")
    agent.say("Another way.")
    assert FACT in agent.sent and "Turn 0." not in agent.sent
    assert "OTTER-5" not in agent.call("lcm_recall", query="late word")

    agent.ask("prompt", message=f"/back {replies[-1]}")
    agent.say("Back again.")
    assert agent.sent.startswith(sent) and len(server.summaries) == paid


@only(OpenCode)
def test_undo_takes_back_the_checkpoint_and_the_search_and_import_follows_it(agent, server, tmp_path):
    agent.install().long_session().say("The late word is OTTER-5.")
    copy = ["--db", tmp_path / "copy.db"]

    def imported():
        assert agent.backscroll(*copy, "import", agent.log).returncode == 0
        return agent.backscroll(*copy, "export", "--session", agent.session).stdout

    assert "OTTER-5" in imported()
    prompts = [message["info"]["id"] for message in agent.messages() if message["info"]["role"] == "user"]
    agent.post("revert", messageID=prompts[2])
    agent.say("Another way.")
    assert FACT in agent.sent and "Turn 0." not in agent.sent and "backscroll-checkpoint" not in agent.sent
    assert "OTTER-5" not in agent.call("lcm_recall", query="late word")
    assert FACT in (text := imported()) and "OTTER-5" not in text
    with closing(sqlite3.connect(agent.log)) as db:
        assert db.execute("SELECT count(*) FROM session").fetchone() == (1,)  # none is left of the summary calls


def test_checkpoint_knows_the_hosts_own_tools(agent):
    (skill := agent.project / "release" / "SKILL.md").parent.mkdir()
    skill.write_text("Tag it before you push it.")
    agent.install().start("large").call("read", **{agent.path_field: str(skill)})
    agent.call("write", **{agent.path_field: str(agent.project / "cart.py"), "content": "total = 0"})
    agent.call("bash", command="sh -c 'echo Totals differ; exit 3'", description="Check")
    if is_opencode := agent.name == "opencode":
        agent.call("todowrite", todos=[{"content": "Mend the totals", "status": "pending", "priority": "high"}])
    agent.talk(range(6), 3000)
    agent.command("compact")
    agent.say("Go on.")
    checkpoint = agent.sent.partition("</backscroll-checkpoint>")[0]
    state, ledger = (re.search(f"<{tag}>.*</{tag}>", checkpoint, re.DOTALL)[0] for tag in ("working-state", "ledger"))
    assert "Tag it before you push it." in state and ("Mend the totals" in state) == is_opencode
    assert re.search("(?s)changed .*cart.py.*FAILED: Totals differ", ledger)


def test_commands_compact_with_a_focus_pin_and_explore(agent, server):
    agent.install().start("large").talk(range(8), 3000)
    agent.command("pin Ship on Fridays only.")
    agent.compact()  # the host's own command
    assert server.summaries and all(map(is_ours, server.summaries))
    agent.say("Go on.")
    assert agent.sent.count("Ship on Fridays only.") == 1 and prose(0, 3000) not in agent.sent
    assert agent.sent.count("<backscroll-checkpoint>") == 1 and "Turn 7." in agent.sent

    agent.talk(range(8, 14), 3000)
    assert "Compacted" in agent.command("compact the invoices")
    assert any("the invoices" in request.text for request in server.summaries)
    assert "of 128,000 tokens" in (status := agent.command("")) and "Ship on Fridays only." in status
    link = re.search(r"http://127\.0\.0\.1:\S+", agent.command("explore"))[0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link) as page:
        assert b"<html" in page.read()


def test_old_tool_output_is_cleared_within_a_turn_and_the_reply_keeps_its_room(agent, server):
    for number in range(14):
        (agent.project / f"{number}.txt").write_text(textwrap.fill(prose(number, 1500)))
    agent.on_turn = agent.reading([f"{number}.txt" for number in range(14)])
    assert agent.install().start().say("Read them all.") == "Done."
    assert {request.max_tokens for request in agent.turns} == {2000} and not server.refused
    assert "Clearings: " in agent.command("status")


def test_request_that_the_provider_refuses_is_made_smaller_and_sent_again(agent, server):
    agent.install().start("large").talk(range(8), 3000)
    server.windows["large"] = 36_000
    agent.say("Go on.")
    assert server.refused and all(map(is_ours, server.summaries))


def test_bad_summaries_are_never_sent_and_fail_no_turn(agent, server):
    replies = [cases.EMPTY, cases.TRUNCATED, cases.SERVER_ERROR]
    server.on_summary = lambda request: replies[len(server.summaries) % 3]
    agent.install(transport_retries=0).long_session()
    assert all(RULE in request.text and "half of" not in request.text for request in agent.turns)
    assert "Last error (" in agent.command("status")


@pytest.mark.parametrize("case", [cases.oversized_message, cases.switch_to_smaller_model])
def test_session_that_stock_cannot_hold_goes_on_even_after_uninstall(agent, server, case):
    before = json.loads(agent.settings.read_text())
    assert {turn.finish_reason for turn in case(agent.install())} == {"completed"}
    agent.stop()
    assert (done := agent.backscroll("uninstall", agent.name)).returncode == 0, done.stderr
    assert {key: value for key, value in json.loads(agent.settings.read_text()).items() if key in before} == before
    assert "backscroll" not in agent.settings.read_text()
    agent.start("large", resume=True).say("Are we stock again?")
    assert "lcm_recall" not in json.dumps(agent.turns[-1].body["tools"]) and not server.refused
    assert '"backscroll"' not in json.dumps(agent.turns[-1].body)


def test_stock_takes_over_with_the_reason_and_its_summary_is_carried_on(agent, server):
    server.on_summary = lambda request: plausible_summary(request) if is_ours(request) else Reply("Stock wrote this.")
    agent.install(enabled=False).long_session(stock={"reserveTokens": 8000, "keepRecentTokens": 4000})
    assert any("disabled" in notice for notice in agent.notices)
    assert server.summaries and not any(map(is_ours, server.summaries))

    agent.configure()
    agent.start("large", resume=True).say("Hello again.")
    assert "Stock wrote this." in agent.sent and "Turn 0." not in agent.sent
    assert FACT in agent.call("lcm_recall", query="vault code")


def test_session_goes_on_when_the_sidecar_cannot_start(agent, server):
    agent.install().long_session().stop()
    agent.python.unlink()
    agent.start(resume=True).say("Hello again.")
    assert RULE in agent.sent and not server.refused
    assert any("cannot start" in notice for notice in agent.notices)


@only(Pi)
def test_session_that_is_not_saved_is_left_to_pi(agent):
    agent.install().start(arguments=["--no-session"]).say("Hello.")
    assert "not saved" in agent.command("status")


def install_by_host(agent, source):
    subprocess.run(
        [agent.program, *agent.own_installer, source], env=agent.env, cwd=agent.project, check=True, timeout=60
    )
    agent.env["BACKSCROLL_PYTHON"] = str(agent.python)  # DSH's tests cover the environment that it would set up


def test_hosts_own_installer_takes_the_repository_and_a_second_copy_stands_down(agent, server, tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT / "src", clone / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("package.json", "pyproject.toml"):
        shutil.copy(ROOT / name, clone)
    install_by_host(agent, clone)
    agent.start().say("Hello.")
    assert "of 32,000 tokens" in agent.command("status")
    agent.stop()
    agent.install().start().command("pin Ship on Fridays only.")
    agent.say("Go on.")
    assert agent.sent.count("Ship on Fridays only.") == 1
    assert agent.command("status").count("Ship on Fridays only.") == 1


@only(OpenCode)
@pytest.mark.parametrize("is_packed", [False, True])
def test_terminal_has_the_menu_however_it_was_installed(agent, tmp_path, is_packed):
    if is_packed:
        packing = ["npm", "pack", "--silent", "--pack-destination", tmp_path]
        file = tmp_path / subprocess.check_output(packing, cwd=ROOT, text=True).strip()
        install_by_host(agent, f"dsh-backscroll@file:{file}")
    else:
        agent.install()
    agent.on_turn = lambda request: Reply("Greetings.")
    with agent.terminal() as press:
        press("", until="Ask anything")
        press("Hello.", until=".")
        press("\r", until="Greetings.")
        press("/backscroll", until="explorer")
        press("\r", until="Remove a pin")
        press("\r", until="32,000")


def test_thinking_that_a_changed_view_has_made_stale_is_left_out(agent, server):
    agent.on_turn = lambda request: Reply("ok", reasoning="I think.")
    agent.install().start("large").say("Hello.")
    agent.command("pin Ship on Fridays only.")
    first = agent.attempt("Go on.")
    assert first.finish_reason == "completed" or agent.name == "opencode"  # which cannot send a request again
    agent.say("And on.")
    agent.command("unpin 1")
    agent.say("Once more.")
    agent.say("And again.")
    assert len(server.refused) == 1 and json.dumps(agent.turns[-1].body).count("I think.") == 1


@only(Pi)
def test_aborting_a_turn_that_waits_for_a_summary_leaves_us_in_charge(agent, server):
    hold = threading.Event()
    server.on_summary = lambda request: Reply(plausible_summary(request).text, hold=hold)
    agent.install().start(stock={"reserveTokens": 8000, "keepRecentTokens": 4000}).say(RULE)
    for turn in range(9):
        agent.say(prose(turn, 1500))
    agent.ask("prompt", message=prose(9, 2500))
    wait_until(lambda: "Compacting" in agent.command("status"))
    agent.ask("abort")
    hold.set()
    agent.say("Go on.")
    assert RULE in agent.sent and all(map(is_ours, server.summaries))


@only(OpenCode)
def test_checkpoint_outlasts_an_empty_word_and_uninstall_outlasts_a_broken_project(agent):
    agent.install().start("large").say(RULE)
    agent.talk(range(6), 3000)
    agent.on_turn = lambda request: Reply("ok" if request.body.get("tools") else "")
    agent.compact()
    agent.say("Go on.")
    compacted, agent.session = agent.session, agent.new_session()
    agent.talk(range(6), 3000)
    agent.command("compact")
    agent.say("Go on.")
    agent.stop()
    (broken := agent.project / "opencode.json").write_text("{ broken")
    done = agent.backscroll("uninstall", "opencode")
    assert done.returncode == 0 and agent.session in done.stderr
    broken.unlink()
    agent.session = compacted
    agent.start("large").say("Are we stock again?")
    assert RULE in agent.sent
