"""Real processes: killed, starved of disk, and racing each other."""

import json
import random
import subprocess
import sys
import time
from contextlib import closing

import pytest

from backscroll.record.catalogue import find_session
from backscroll.store import connect_to
from tests.support.server import plausible_summary
from tests.support.systems import needs_posix
from tests.support.talk import turns

# Appends and compacts for ever, and prints each message that was acknowledged.
WRITER = """
import itertools, sys, backscroll
path, session, name, count = sys.argv[1:]
with backscroll.connect(path) as db:
    session = db.session(session, context_window=3000)
    for number in itertools.islice(itertools.count(), int(count)):
        session.append({"role": "user", "content": f"{name}-{number} " + "some words to fill the view " * 30})
        print(f"{name}-{number}", flush=True)
        session.context()
"""


def writer(path, name, count=10**9):
    return subprocess.Popen(
        [sys.executable, "-c", WRITER, path, "s", name, str(count)], stdout=subprocess.PIPE, text=True
    )


def command(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "backscroll", *map(str, arguments)], text=True, **options)


def names_stored(run):
    return [message["content"].split()[0] for message in run("export", "--session", "s").json]


@pytest.fixture
def transcript(tmp_path):
    (path := tmp_path / "s.json").write_text(json.dumps(turns(1500)))
    return path


def test_nothing_acknowledged_is_lost_to_a_kill(run, location):
    rng, acknowledged = random.Random(0), []
    for life in range(6):
        with writer(location, f"life{life}") as process:
            acknowledged.append(process.stdout.readline().strip())
            time.sleep(rng.uniform(0, 0.15))
            process.kill()
            acknowledged += process.stdout.read().split()
    stored = names_stored(run)
    assert set(acknowledged) <= set(stored)
    assert len(stored) == len(set(stored))
    assert run("doctor").code == 0


@pytest.mark.slow
@pytest.mark.sqlite_only
def test_killed_import_leaves_all_or_nothing(run, transcript, tmp_path):
    rng = random.Random(0)
    for attempt in range(4):
        database = tmp_path / f"{attempt}.db"
        with command("--db", database, "import", transcript, stdout=subprocess.DEVNULL) as process:
            while not database.exists():
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.2) * attempt)
            process.kill()
        listed = run("--db", database, "sessions", "--json")
        assert "it is empty" in listed.err or [session["events"] for session in listed.json] in ([], [3000])
        run("--db", database, "import", transcript)
        assert run("--db", database, "export", "--session", "s").json == turns(1500)
        assert run("--db", database, "doctor").code == 0


@pytest.mark.slow
def test_killed_compaction_carries_on_with_what_it_paid_for(run, location, server, transcript):
    server.on_summary = lambda request: time.sleep(0.02) or plausible_summary(request)
    model = "--summary-model", "m", "--summary-window", 16_000, "--base-url", server.url
    arguments = "compact", transcript, "--context-window", 16_000, *model
    for calls in (3, 20, 45):
        with command(*arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            server.wait_until(lambda calls=calls: len(server.summaries) >= calls, 60)
            process.kill()
        assert run("doctor").code == 0
        with closing(connect_to(location)) as db, db.writing():
            find_session(db, "s")._facts.set("lease", None)  # or the next run would wait for it to expire
    assert run(*arguments).code == 0
    # Only the two calls in flight at each kill, and their successors, are paid for again.
    assert len(server.summaries) - len({request.text for request in server.summaries}) <= 3 * 4
    assert run("doctor").code == 0


@pytest.mark.sqlite_only
@needs_posix("a limit on the size of files")
@pytest.mark.slow
def test_full_disk_is_a_clear_failure_and_the_next_run_carries_on(run, transcript):
    import resource

    def shrink_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    with command("import", transcript, stderr=subprocess.PIPE, preexec_fn=shrink_the_disk) as process:
        complaint = process.stderr.read()
    assert process.returncode == 1
    assert "disk" in complaint
    assert "Traceback" not in complaint
    assert run("import", transcript).out == "s: 3,000 new events\n"
    assert run("doctor").code == 0


@pytest.mark.slow
def test_processes_share_a_database_from_its_first_open(run, location):
    rivals = [writer(location, f"rival{number}", 60) for number in range(5)]
    acknowledged = [name for process in rivals for name in process.communicate()[0].split()]
    assert [process.returncode for process in rivals] == [0] * 5
    assert sorted(names_stored(run)) == sorted(acknowledged)
    assert run("doctor").code == 0


@pytest.mark.slow
def test_racing_imports_of_one_file_store_it_once(run, transcript):
    rivals = [command("import", transcript, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [process.wait() for process in rivals] == [0] * 3
    assert [session["events"] for session in run("sessions", "--json").json] == [3000]
