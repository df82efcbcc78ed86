"""A provider's limit on images, on the real host."""

import pytest

from tests.hosts.dsh.test_clearing import CAMERA, PIXEL
from tests.support.server import Reply


@pytest.mark.slow
def test_turn_goes_on_after_a_refusal_for_too_many_images(host, server):
    row = host.pi_ai("seeing", 200_000, 1000)
    row["config"]["providers"]["other"]["models"][0]["input"] = ["text", "image"]
    host.install().start("seeing", provider="other", rows=[row]).inside(CAMERA, png=PIXEL)
    replies = iter([Reply(calls=[("camera", {})])] * 12)
    server.most_images, server.on_turn = 4, lambda request: next(replies, Reply("Seen."))
    assert host.say("Look.") == "Seen."
    assert [request.refused for request in server.refused] == ["images"]
    assert server.requests[-1].images
