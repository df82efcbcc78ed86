from tests.hosts.dsh.test_clearing import CAMERA, PIXEL


def test_expanding_an_image_returns_it_and_a_lost_one_fails_no_turn(host, server):
    host.install().start().inside(CAMERA, png=PIXEL)
    host.call("camera")
    taken = host.rows("tool/result")[0]["message"]["content"][-1]

    host.call("lcm_recall", action="expand", tool="camera", newest=True)
    assert host.rows("tool/result")[-1]["message"]["content"][1:] == [taken]

    host.inside('ctx.get("attachments").readImage = () => Promise.reject(new Error("gone"));')
    assert "no longer has: 1" in host.call("lcm_recall", action="expand", tool="camera", newest=True)
    assert len(host.rows("tool/result")[-1]["message"]["content"]) == 1
