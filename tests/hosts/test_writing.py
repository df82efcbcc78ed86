"""A host that lets the engine write its requests, between a real sidecar and a fake host."""

import asyncio
import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from backscroll.engine.policy import MOST_REFUSALS
from backscroll.formats import FORMATS
from backscroll.hosts import plugin
from backscroll.hosts.core.contract import PROTOCOL
from backscroll.recall.tool import DESCRIPTION, SCHEMA
from backscroll.record.health import faults_of
from backscroll.record.logs.host_log import reading_caught_up
from backscroll.record.opening import connect_to
from tests.support.fake_host import Refused
from tests.support.systems import needs_node
from tests.support.talk import prose, turns, user
from tests.support.writing_host import Tree, writing_host

CHECKPOINT = "<backscroll-checkpoint>"
FACT = "The heron table lives in Oslo."
TOO_LONG = {"message": "prompt is too long", "status": 400}


@pytest.fixture
def config(tmp_path, monkeypatch):
    (path := tmp_path / "config.toml").touch()
    monkeypatch.setenv("BACKSCROLL_CONFIG", str(path))
    monkeypatch.setitem(FORMATS, Tree.name, Tree())
    return path


@pytest.fixture
async def host(tmp_path, config):
    async with writing_host(tmp_path) as host:
        host.say([user(FACT), *turns(2)[1:]])
        yield host
        await host.settled()
    with closing(connect_to(tmp_path / "test.db")) as db:
        assert list(faults_of(db)) == []


async def compacted_twice(host):
    for start in (5, 40):
        host.say(turns(20, start=start))
        assert "Compacted" in await host.command("compact")
    return await host.sent()


def bodies(host):
    with closing(sqlite3.connect(host.folder / "test.db")) as db:
        return db.execute("SELECT count(*) FROM bodies").fetchone()[0]


async def test_short_session_is_sent_as_it_is(host):
    edits = await host.call("beforeRequest")
    assert edits.pop("tokens") > 100
    assert edits == {"pins": None, "checkpoint": None, "firstKept": "s1", "changed": {}, "unsigned": []}


async def test_summaries_are_written_between_turns_with_progress_and_outlive_a_restart(host, tmp_path):
    host.say(turns(20, start=5))
    await host.call("idle")
    await host.settled()
    sent, shown = await host.sent(), [params["text"] for params in host.asked("status")]
    assert CHECKPOINT in sent
    assert "Step 24:" in sent
    assert (shown[0], shown[-1]) == ("Backscroll: compacting", "")
    assert any("/" in text for text in shown)
    assert bodies(host) == 0
    async with writing_host(tmp_path) as again:
        again.rows = host.rows
        assert await again.sent() == sent
        assert FACT in await again.recall(seq=0)
        assert not again.asked("complete")


async def test_giant_prompt_is_folded_before_the_log_has_it(host):
    row = host.row(user(f"{prose(1, 9000)} The vault code is 7731. {prose(2, 9000)}"))
    host.facts["unwritten"] = [row]
    sent = await host.sent()
    assert "characters folded" in sent
    assert len(sent) < 4 * host.window
    assert "7731" in await host.recall(query="vault code")
    host.write(row)
    host.facts["unwritten"] = []
    host.say([{"role": "assistant", "content": "Read."}, user("Are you there?")])
    assert len(await host.sent()) < 4 * host.window
    assert bodies(host) == 0


async def test_old_tool_output_is_cleared_at_no_cost(host):
    for step in range(12):
        host.use_tool(prose(step, 700))
    assert "[Cleared bash result" in await host.sent()
    assert not host.asked("complete")


@pytest.mark.parametrize("text, kind", [("", "stop"), ("Goal: half of", "max-tokens")])
async def test_digest_stands_in_for_a_bad_summary(host, config, text, kind):
    config.write_text("truncation_retries = 0\ntransport_retries = 0")
    host.completion = {"text": text, "finish": {"kind": kind}}
    host.say(turns(60, start=5))
    sent = await host.sent()
    assert CHECKPOINT in sent
    assert "half of" not in sent
    assert len(sent) < 4 * host.window
    assert "digest" in host.asked("status")[-1]["text"]


async def test_overflow_is_retried_smaller_but_not_for_ever(host):
    host.say(turns(12, start=5))
    before = await host.sent()
    assert not (await host.call("afterReply", failure={"message": "overloaded", "status": 529}))["retry"]
    assert (await host.call("afterReply", failure=TOO_LONG))["retry"]
    assert len(await host.sent()) < len(before)
    for _ in range(MOST_REFUSALS):
        answer = await host.call("afterReply", failure=TOO_LONG)
        await host.sent()
    assert not answer["retry"]


async def test_model_with_no_known_window_is_sent_less_after_a_refusal(host):
    host.window = None
    host.say(turns(30, start=5))
    before = await host.sent()
    assert (await host.call("afterReply", failure=TOO_LONG))["retry"]
    assert len(await host.sent()) < len(before)


async def test_usage_calibrates_the_estimate(host):
    host.say(turns(4, start=5))
    estimated = (await host.call("beforeRequest"))["tokens"]
    await host.call("afterReply", usage={"inputTokens": estimated, "cacheReadTokens": estimated})
    assert (await host.call("beforeRequest"))["tokens"] >= 2 * estimated


async def test_going_back_and_returning_give_each_branch_its_view_at_no_cost(host):
    sent, whole = await compacted_twice(host), host.rows
    paid, host.rows = len(host.asked("complete")), whole[:4]
    host.say([user("Try the pelican instead.")])
    assert CHECKPOINT not in await host.sent()
    assert "Step 41" not in await host.recall(query="Step")
    assert "Try the pelican" in await host.recall(query="pelican")
    host.rows = whole
    assert await host.sent() == sent
    assert "Try the pelican" not in await host.recall(query="pelican")
    assert len(host.asked("complete")) == paid


async def test_fork_with_new_ids_reuses_the_summaries(host):
    sent, rows = await compacted_twice(host), host.rows
    paid = len(host.asked("complete"))
    host.begin("fork")
    host.say(row["message"] for row in rows)
    assert await host.sent() == sent
    assert FACT in await host.recall(seq=0)
    assert len(host.asked("complete")) == paid
    host.say(turns(20, start=80))
    assert "Compacted" in await host.command("compact")


async def test_session_that_differs_in_one_early_message_reuses_nothing(host):
    await compacted_twice(host)
    rows, host.window = host.rows, 100_000
    host.begin("other")
    host.facts["model"] = "fake/large"
    host.say([user("The heron table lives in Lima."), *(row["message"] for row in rows[1:])])
    assert CHECKPOINT not in await host.sent()


async def test_summary_of_a_branch_that_was_left_meanwhile_is_not_committed(host):
    host.say(turns(20, start=5))
    send, held = host._send, asyncio.Queue()
    host._send = lambda **message: (
        held.put_nowait(message) if message.get("result") is host.completion else send(**message)
    )
    await host.call("idle")
    first = await held.get()
    host.rows = host.rows[:2]
    host.say(turns(21, start=100))
    await host.call("open")
    host._send = send
    for message in [first, *(held.get_nowait() for _ in range(held.qsize()))]:
        send(**message)
    status = await host.settled()
    assert not (status["last"] and status["last"]["report"])


async def test_hosts_own_compaction_is_honoured_and_built_on(host):
    host.say(turns(4, start=5))
    host.write(host.row(user("Stock says: walrus."), summary="Stock says: walrus.", keeps=2))
    assert (await host.call("beforeRequest"))["checkpoint"] is None
    host.say(turns(20, start=20))
    await host.command("compact")
    assert CHECKPOINT in await host.sent()


async def test_commands_pin_and_compact_with_a_focus(host):
    assert await host.command("pin Never touch the ledger.") == "Pinned, as pin 1."
    assert await host.command("pin #0") == "Pinned, as pin 2."
    host.say(turns(20, start=5))
    assert "Compacted" in await host.command("compact the flamingo schema")
    assert "flamingo schema" in json.dumps(host.asked("complete"))
    pins = (await host.call("beforeRequest"))["pins"]
    assert "Never touch the ledger." in pins
    assert FACT in pins
    assert "Pin 1 (note)" in await host.command("")
    await host.command("unpin 1")
    assert "ledger" not in (await host.call("beforeRequest"))["pins"]
    assert "no pin 9" in await host.command("unpin 9")
    assert (await host.command("dance")).startswith("Use /backscroll")


async def test_explorer_is_served_until_the_session_closes(host):
    await compacted_twice(host)
    url, opener = (await host.command("explore")).split()[-1], build_opener(ProxyHandler({}))

    def ask():
        with opener.open(url, json.dumps({"ask": "search", "query": "heron"}).encode()) as reply:
            return reply.read().decode()

    assert "Oslo" in await asyncio.to_thread(ask)
    await host.call("close")
    with pytest.raises(OSError):
        await asyncio.to_thread(ask)


async def test_settings_come_from_the_file_and_the_window_from_the_host(host, config):
    config.write_text('context_window = 999000\nsummary_model = "other/model"\n[elsewhere]\nenabled = false')
    host.say(turns(20, start=5))
    assert "Compacted" in await host.command("compact")
    status = await host.command("status")
    assert "of 8,000 tokens" in status
    assert "does not list other/model" in status
    config.write_text('summary_model = "other/model"\n[tree]\nsummary_model = "fake/aux"')
    host.say(turns(20, start=40))
    await host.command("compact")
    assert [host.asked("complete")[at]["model"] for at in (0, -1)] == ["small", "aux"]
    config.write_text("[tree]\nenabled = false")
    assert "off" in await host.request("start")
    config.write_text("threshold = 2")
    with pytest.raises(Refused, match="a setting is wrong"):
        await host.request("start")
    config.write_text("")


async def test_command_line_catches_up_with_the_log(host):
    await host.call("open")
    host.say([user("Said after the last hook.")])
    with reading_caught_up([host.folder / "test.db"]) as ((store,), problems):
        assert not problems
        assert store.messages()[-1] == host.rows[-1]
    assert "after the last hook" in await host.sent()


def test_runtime_knows_the_contract():
    runtime = Path(plugin.__file__).with_name("js")
    stated = json.loads((runtime / "engine.json").read_text())
    assert (runtime / stated.pop("project") / "pyproject.toml").is_file()
    assert stated == {
        "protocol": PROTOCOL,
        "tool": {"name": "lcm_recall", "description": DESCRIPTION, "parameters": SCHEMA},
    }


@needs_node
@pytest.mark.parametrize("version", ["1.9.9", "2.0.0", None])
def test_host_outside_the_tested_range_is_left_to_itself_with_the_reason(version):
    script = f"""
        const {{ Engine }} = await import("{Path(plugin.__file__).with_name("js").as_uri()}/index.js");
        const tested = {{ from: "1.11.0", below: "2.0.0" }};
        const engine = new Engine({{ title: "Tree", version: {json.dumps(version)}, tested, onOff: console.log }});
        console.log(await engine.beforeRequest({{}}), await engine.start());
    """
    said = subprocess.run(["node", "--input-type=module", "-e", script], capture_output=True, text=True).stdout
    assert said.endswith(
        f"from 1.11.0 to below 2.0.0, and this is {version or 'an unknown version'}.\nundefined false\n"
    )
    assert said.count("Tree's own compaction is in charge") == 1


async def test_request_after_a_pause_is_cleared_before_it_leaves(host, config):
    config.write_text("cache_seconds = 300")
    for step in range(6):
        host.use_tool(prose(step, 450))
    host.rows.pop()
    host.write(host.row(json.loads(host.log.read_text().splitlines()[-1])["message"], timestamp=1_800_000_000))
    host.say([{"role": "assistant", "content": "Done."}])
    assert "[Cleared" not in await host.sent()
    host.write(host.row(user("Go on."), timestamp=1_800_000_900))
    assert "[Cleared" in await host.sent()


async def test_usage_goes_with_its_own_request_when_the_next_follows_at_once(host):
    host.say(turns(3, start=5))
    estimated = (await host.call("beforeRequest"))["tokens"]
    host.say(turns(6, start=10))
    await asyncio.gather(host.call("afterReply", usage={"inputTokens": estimated}), host.call("beforeRequest"))
    assert (await host.call("beforeRequest"))["tokens"] >= (await host.call("status"))["estimate"]


async def test_request_that_clearing_can_fit_waits_for_no_summary(host, config):
    config.write_text("working_tokens = 2000")
    host.window, host.completion = 32_000, object()
    host._send = lambda send=host._send, **message: message.get("result") is host.completion or send(**message)
    host.say(turns(10, start=5))
    await host.call("idle")
    for step in range(26):
        host.use_tool(prose(step, 600))
    try:
        assert "[Cleared" in await asyncio.wait_for(host.sent(), 20)
    finally:
        await host.call("close")


async def test_working_size_holds_within_the_one_turn_of_a_subagent(host, config):
    config.write_text("working_tokens = 4000")
    host.window, host.facts["child"] = 100_000, True
    for step in range(12):
        host.use_tool(prose(step, 600))
    await host.sent()
    await host.settled()
    assert len(await host.sent()) < 4 * 4000
