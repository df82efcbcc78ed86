from tests.support.marks import RULE, marking
from tests.support.talk import prose


def test_rule_that_was_marked_ahead_outlasts_the_hosts_commits(host, server):
    server.on_summary = marking
    host.install(leaf_tokens=3000).start()
    host.say(RULE)
    for turn in range(14):
        host.say(prose(turn, 600))
    server.wait_until(lambda: any(RULE in request.text for request in server.summaries))
    assert "Compacted" in host.command("/compact")["text"]
    for turn in range(14, 20):
        host.say(prose(turn, 600))
    assert "Compacted" in host.command("/compact")["text"]
    assert RULE in host.checkpoints()[-1].partition("<user-rules>")[2].partition("</user-rules>")[0]
