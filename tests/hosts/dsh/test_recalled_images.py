from tests.hosts.dsh.test_clearing import CAMERA, PIXEL
from tests.hosts.dsh.test_pins import last_turn, seq_of
from tests.hosts.dsh.test_rescue import talk


def test_expanding_an_image_returns_it_and_a_lost_one_fails_no_turn(host, server):
    host.install().start().inside(CAMERA, png=PIXEL)
    host.call("camera")
    taken = host.rows("tool/result")[0]["message"]["content"][-1]

    host.call("lcm_recall", action="expand", tool="camera", newest=True)
    assert host.rows("tool/result")[-1]["message"]["content"][1:] == [taken]

    host.inside('ctx.get("attachments").readImage = () => Promise.reject(new Error("gone"));')
    assert "no longer has: 1" in host.call("lcm_recall", action="expand", tool="camera", newest=True)
    assert len(host.rows("tool/result")[-1]["message"]["content"]) == 1


def test_a_compacted_image_is_listed_and_a_pin_puts_it_back(host, server):
    host.install(retain_tokens=500).start().inside(CAMERA, png=PIXEL)
    host.call("camera")
    taken, seq = host.rows("tool/result")[0]["message"]["content"][-1], seq_of(host, "attachment")
    talk(host, 2)
    host.command("/compact")
    assert host.command(f"/backscroll pin #{seq}")["kind"] == "success"
    host.say("go on")
    host.say("go on")
    assert f"#{seq} image/png" in last_turn(server).partition("<attachments>")[2]
    (pins,) = (row for row in host.rows("user/message") if "<backscroll-pins>" in str(row))
    assert pins["content"][1:] == [taken]
