import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.host import obedient
from tests.support.server import Reply, plausible_summary
from tests.support.talk import assert_covered, prose


def started(host, turns=10, **settings):
    host.install(**settings).start().say("The code is PELICAN-42.")
    for turn in range(turns):
        host.say(prose(turn, 600))
    return host


def test_compact_takes_a_focus_and_keeps_the_tail(host, server):
    assert started(host).command("/compact the refund rules")["kind"] == "success"
    assert "the refund rules" in server.summaries[0].text
    host.say("Next.")
    assert prose(7, 600) in server.requests[-1].text
    assert prose(2, 600) not in server.requests[-1].text
    assert host.rows("compaction/start")[0]["sourceCommandId"]
    assert host.command("/compact")["text"] == "Nothing to compact yet."


@pytest.mark.slow
def test_compact_during_a_turn_queues_until_the_next_step(host, server):
    started(host)
    release = threading.Event()
    call = Reply(calls=[("lcm_recall", {"query": "pelican"})], hold=release)
    server.on_turn = lambda request: obedient(request) if request.tool_results else call
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(host.say, "Look it up.")
        server.wait_until(lambda: server.in_flight)
        assert "queued" in host.command("/compact")["text"]
        assert not server.summaries
        release.set()
        assert "PELICAN-42" in turn.result()
    assert "<backscroll-checkpoint>" in server.requests[-1].text


@pytest.mark.slow
def test_failure_gives_its_real_cause(host, server):
    server.on_summary = lambda request: Reply(status=402, error="Insufficient Balance")
    assert "Insufficient Balance" in started(host).command("/compact")["text"]
    assert "Last error (quota" in host.status()
    assert not host.rows("compaction/start")


@pytest.mark.slow
def test_status_totals_the_summary_calls_failed_ones_too(host, server):
    assert "Summary calls" not in started(host).status()
    server.on_summary = lambda request: Reply(status=402, error="Insufficient Balance")
    host.command("/compact")
    failed, server.on_summary = len(server.summaries), plausible_summary
    host.command("/compact")
    read = sum(request.input_tokens for request in server.summaries[failed:])
    assert failed and f"Summary calls: {len(server.summaries)}, with {read:,} tokens in" in host.status()


@pytest.mark.slow
def test_model_names_are_checked_on_use(host, server):
    assert "summary_model" in started(host, summary_model="deepseek-official/typo").command("/compact")["text"]
    assert not server.summaries


@pytest.mark.slow
def test_recall_reaches_a_session_older_than_the_plugin_and_no_other(host, tmp_path):
    lines = [f"trace {number:05} request served" for number in range(4000)]
    lines[2000] = "the key is HERON-7731"
    (big := tmp_path / "big.log").write_text("\n".join(lines), newline="\n")
    host.start().call("show", path=str(big))
    host.say("The other secret is ZEPPELIN.", "other")
    host.install().start(resume=["s", "other"])
    assert "the key is HERON-7731" in host.call("lcm_recall", query="heron", origin="tool")
    assert "ZEPPELIN" not in host.call("lcm_recall", query="other secret")


def test_spilled_output_outlives_its_file_and_the_command_line_reads_it(host, run, tmp_path, monkeypatch):
    (big := tmp_path / "big.log").write_text(text := f"{prose(1, 6000)} HERON-7731 {prose(2, 6000)}")
    host.install().start("large").call("show", path=str(big))
    assert "HERON" not in str(host.rows("tool/result"))
    host.stop()
    for spilled in host.home.glob("spill/*/*"):
        spilled.unlink()
    monkeypatch.delenv("BACKSCROLL_DB")
    (hit,) = run("search", "HERON-7731", "--session", "s", "--json").json
    page = run("expand", "--seq", hit["seq"], "--session", "s", "--offset", 40_000, "--json").json
    assert (page["text"], page["total"]) == (text[40_000:48_000], len(text))

    host.log().unlink()
    outcome = run("search", "HERON-7731", "--session", "s")
    assert outcome.code == 2
    assert "is gone" in outcome.err


@pytest.mark.slow
def test_fork_shares_the_nodes_of_its_lineage(host, server):
    started(host).command("/compact")
    node = host.call("lcm_recall", action="describe").split(" leaf ")[0].split()[-1]
    heard = []

    def script(request):
        if "CHILD" in request.last_text and "CALL" not in request.last_text and not request.tool_results:
            return Reply(calls=[("lcm_recall", {"action": "expand", "node": node})])
        heard.extend(request.tool_results)
        return obedient(request)

    server.on_turn = script
    host.call("subagent_fork", description="look back", prompt="CHILD, look back.")
    server.wait_until(lambda: any("PELICAN-42" in result and node in result for result in heard))
    (child,) = [log.parent.name for log in host.home.glob("sessions/*/*/*.zstd") if log.parent.name != "s"]
    assert_covered(host.database, child)


@pytest.mark.slow
def test_compact_of_a_stopped_turns_oversized_message_commits_at_the_next_turn(host, server):
    server.on_summary = lambda request: Reply("never sent", hold=threading.Event())
    host.install().start()
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(host.attempt, prose(1, 20_000))
        server.wait_until(lambda: server.summaries, 30)
        host.inside("ctx.agents.get('s').cancel({ kind: 'user' })")
        assert turn.result().finish_reason == "aborted"
    server.wait_until(lambda: not server.in_flight)
    server.on_summary = plausible_summary
    assert "queued, for the next turn" in host.command("/compact")["text"]
    host.say("Go on.")
    (checkpoint,) = host.checkpoints()
    assert "DIGEST" not in checkpoint
    assert "Last error: none" in host.status()
