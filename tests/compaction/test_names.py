import re

import pytest

from backscroll.compaction.checkpoint import names
from backscroll.history.tokens import estimate
from tests.support.talk import chat_events, checkpoint_of, tool_step


def names_after(command, output):
    return set(names.collect({}, chat_events(tool_step("c", "bash", {"command": command}, output))))


@pytest.mark.parametrize("path", ["node_modules/pad/index.js", "./vendor/pad.go", "js/pad.min.js", "api/pad_pb2.py"])
def test_vendored_and_generated_files_give_no_names(path):
    assert names_after("rg pad", f"{path}:1: leftPad()\nsrc/tax.py:9: pad_amount()") == {"tax.py", "pad_amount"}
    assert "leftPad" not in names_after(f"cat {path}", "leftPad()")


def test_a_listing_of_a_whole_tree_gives_no_names_but_a_short_one_does():
    listing = [f"inflating: kit/demo_{n}/page{n}.html" for n in range(200)]
    assert names_after("unzip kit", "\n".join([*listing, "see UNZIP_OPTS"])) == {"UNZIP_OPTS"}
    assert "page3.html" in names_after("unzip kit", "\n".join(listing[:20]))


def test_names_take_a_modest_share_and_favour_the_latest_work(db, model):
    session = db.session("s", context_window=16_000, summary_model=model)
    for step in range(60):
        code = "\n".join(f"def step{step}_part{n}(): pass" for n in range(30))
        session.extend(tool_step(f"c{step}", "bash", {"command": f"./show {step}"}, code))
    session.compact()
    checkpoint = checkpoint_of(session.context())
    shown = re.search("<names>.*</names>", checkpoint, re.DOTALL)[0]
    last_step = int(re.search(r"#0-#(\d+)", checkpoint)[1]) // 2
    assert estimate(shown) < 16_000 * 0.1  # a checkpoint has up to a third of the window
    assert f"step{last_step}_part7" in shown
    assert "step0_part7" not in shown


def test_files_and_the_projects_own_names_outrank_a_librarys():
    source = "strings.ToLower(x)\nfunc roundVat() {} // see rates.go"
    events = chat_events(tool_step("c", "bash", {"command": "./show"}, source))
    assert list(names.collect({}, events)) == ["rates.go", "roundVat", "ToLower"]
