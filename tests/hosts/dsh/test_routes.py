import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.host import wait_until
from tests.support.server import Reply, plausible_summary
from tests.support.talk import prose

# A routing plugin: it claims session "s", and says that its real model is the small one.
ROUTER = """
globalThis.route ??= {
  revision: 1, maxOutputTokens: 700,
  context: { provider: "deepseek-official", model: "small" },
  target: { provider: "deepseek-official", model: "aux", reasoningEffort: "low" },
};
globalThis.router = await ctx.plugin({ name, inject: ["compactionRoutes"], apply(own) {
  own.compactionRoutes.register(own, (agent) => (agent.session.id === "s" ? route : undefined));
} });
"""


def routed(host, turns=10, **settings):
    host.install(**settings).start("large").inside(ROUTER, name="router")
    for turn in range(turns):
        host.say(prose(turn, 600))
    return host


def test_route_gives_the_capacity_the_model_the_effort_and_the_cap(host, server):
    wait_until(routed(host, 20).checkpoints)
    assert "of 32,000" in host.status()
    assert {(r.model, r.max_tokens, r.body["output_config"]["effort"]) for r in server.summaries} == {
        ("aux", 700, "low")
    }
    host.say("Hello.", "other")
    assert "of 128,000" in host.status("other")


@pytest.mark.slow
def test_truncation_never_raises_the_cap_past_the_reserve(host, server):
    server.on_summary = lambda request: Reply("Goal", truncated=True)
    assert "truncated" in routed(host).command("/compact")["text"]
    assert [request.max_tokens for request in server.summaries] == [700]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "answer"), [("route.revision = 2", "route changed"), ("await router.dispose()", "cancelled")]
)
def test_changed_or_unloaded_route_commits_nothing(host, server, change, answer):
    release = threading.Event()
    server.on_summary = lambda request: Reply(plausible_summary(request).text, hold=release)
    routed(host)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(host.command, "/compact")
        server.wait_until(lambda: server.summaries)
        host.inside(change)
        if answer == "cancelled":
            server.wait_until(lambda: server.summaries[0].disconnected)
        release.set()
        assert answer in result.result()["text"]
    assert not host.rows("compaction/start")


@pytest.mark.slow
def test_two_owners_of_one_session_are_an_error(host, server):
    routed(host).inside(ROUTER, name="rival")
    assert "router and rival" in host.command("/compact")["text"]
    assert not server.summaries


@pytest.mark.slow
def test_with_automatic_off_only_manual_compaction_uses_the_route(host, server):
    routed(host, 20, automatic=False).settle()
    assert not server.summaries
    host.command("/compact")
    assert {request.model for request in server.summaries} == {"aux"}


@pytest.mark.slow
def test_lease_prepares_only_requests_on_its_route(host):
    code = """
    const lease = ctx.get("compactionRoutes").resolve(ctx.agents.get("s"));
    const request = { ...route.target, purpose: "compaction", sessionId: "s", maxTokens: 700 };
    const passes = (more) => { try { return !!lease.prepare({ ...request, ...more }); } catch { return false; } };
    const before = [{}, { maxTokens: 701 }, { model: "small" }, { sessionId: "t" }, { purpose: "title" }].map(passes);
    await router.dispose();
    return [...before, passes({}), lease.signal.aborted];
    """
    assert routed(host, 1).inside(code) == [True, False, False, False, False, False, True]
