import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

import backscroll
from backscroll.record.catalogue import find_session
from backscroll.record.labels import label
from backscroll.store import connect_to
from tests.explorer.story import write_story
from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.talk import assistant, prose, tool_step, user

MARKUP = '<img src=x onerror="document.title=1"></pre><script>document.title=1</script>'
LONG = "😀 filler line\n" * 1500 + "the needle_at_the_end"
FILLER = "nothing here\n" * 400
PASSAGES = f"a pack\n{FILLER}the pack was far too large\n{FILLER}another pack"
WINDOWS_PATH = r"C:\Users\dev\app\config.py"
MARCH = 1_741_953_600  # 14 March 2025, at noon


def _bird(line):
    return "a heron" if line == 502 else "a gull" if line % 10 == 1 else "nothing"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "test.db"
    write_story(path)
    with backscroll.connect(path) as db:
        db.session("odd & <b>").extend([user(MARKUP), assistant(LONG)])
        cleared = db.session("cleared", context_window=32_000)
        cleared.extend(message for n in range(30) for message in tool_step(f"c{n}", "bash", {}, prose(n, 1000)))
        cleared.context()
        db.session("controls").append(user("a\r\nb\0 \x1b[31m \u202egnp.exe 👩\u200d💻"))
        db.session("passages").extend([user("Why did it stop?"), assistant(PASSAGES), user("Thanks.")])
        huge = db.session("huge", context_window=8000)
        huge.extend([user("List them."), *tool_step("c", "bash", {}, prose(1, 30_000))])
        huge.context()
        db.session("long").extend(user(f"Line {n}: {_bird(n)}") for n in range(900))
        calls = db.session("calls", context_window=8000, leaf_tokens=2400)
        content = f"Copy config.py from C, Users, dev or app\n{FILLER * 2}"
        calls.extend(tool_step("w", "write_file", {"content": content, "path": WINDOWS_PATH}, "saved"))
        calls.extend(tool_step("l", "list", {"note": content, "folder": "D:\\dev\\app\\"}, ""))
        calls.extend(message for n in range(8) for message in tool_step(f"c{n}", "bash", {}, prose(n, 300)))
        calls.append(user("Go on."))
        calls.compact()
    with closing(connect_to(path)) as db, db.writing():
        store = find_session(db, "passages")
        label(store, title="The push that failed", project="/srv/git-sync")
        store.events.set_times({0: MARCH, 1: MARCH + 60, 2: MARCH + 120})
        store.change(first_time=MARCH, last_time=MARCH + 120)
    return path


@contextmanager
def exploring(database, *options):
    command = [sys.executable, "-m", "backscroll", "--db", database, "explore", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def address(database):
    with exploring(database) as (_, url):
        yield url
