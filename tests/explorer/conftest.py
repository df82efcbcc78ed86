import subprocess
import sys
from contextlib import contextmanager

import pytest

import backscroll
from tests.explorer.story import write_story
from tests.support.browser import browser, page  # noqa: F401 (fixtures)
from tests.support.talk import assistant, prose, tool_step, user

MARKUP = '<img src=x onerror="document.title=1"></pre><script>document.title=1</script>'
LONG = "😀 filler line\n" * 1500 + "the needle_at_the_end"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "test.db"
    write_story(path)
    with backscroll.connect(path) as db:
        db.session("odd & <b>").extend([user(MARKUP), assistant(LONG)])
        cleared = db.session("cleared", context_window=32_000)
        cleared.extend(message for n in range(30) for message in tool_step(f"c{n}", "bash", {}, prose(n, 1000)))
        cleared.context()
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
