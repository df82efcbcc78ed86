"""The `hook` command, which a plugin runs when a session starts. After a compaction it prints the brief.

Whatever goes wrong, it ends soon and with status 0, so that the host's turn goes on. The library is loaded only when
there is a brief to give.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from backscroll.cli.output import complain
from backscroll.errors import BackscrollError
from backscroll.hosts import PLUGIN_HOSTS
from backscroll.hosts.plugin import BRIEF_CHARS

_IMPORT_SECONDS = 5.0
_BRIEF_SECONDS = 4.0
_BEHIND = "\nThe newest messages could not be read, so this brief may lack them. Where they differ, they count."


def hook(
    context: typer.Context,
    host: Annotated[str, typer.Argument(help=f"{', '.join(PLUGIN_HOSTS)}.")],
    chars: Annotated[int, typer.Option(help="The most that the brief may hold.")] = BRIEF_CHARS,
) -> None:
    """Answer a host's hook, whose event is on standard input. The plugins run this."""
    try:
        event = json.loads(sys.stdin.buffer.read())
        if (log := PLUGIN_HOSTS[host].log_to_brief(event)) and (text := _brief(context, log, chars)):
            print(json.dumps({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": text}}))
    except Exception as error:
        complain(f"backscroll gave no brief: {error!r}")


def _brief(context: typer.Context, log: Path, chars: int) -> str:
    from backscroll.cli.options import Home
    from backscroll.record.brief import brief, keep_notes
    from backscroll.record.catalogue import find_session
    from backscroll.record.logs.importing import import_file, was_forgotten
    from backscroll.record.opening import connect_to
    from backscroll.settings import Settings
    from backscroll.store.session import SessionStore
    from backscroll.store.sessions import Sessions

    home = Home.of(context, may_create=True)
    redact = Settings.of(home.config()).redact
    imported, briefs = threading.Event(), [""]

    def catch_up() -> None:
        with closing(connect_to(home.db)) as db:
            if not was_forgotten(db, log):
                name = import_file(db, log, redact=redact).session
                imported.set()
                keep_notes(find_session(db, name))

    def write() -> None:
        notice = "" if imported.is_set() else _BEHIND
        with closing(connect_to(home.db, read_only=True)) as db, db.reading():
            if last := Sessions(db).last_import(os.fsencode(log.resolve())):
                briefs.append(brief(SessionStore(db, last[0]), chars - len(notice)) + notice)

    _attempt(catch_up, _IMPORT_SECONDS)
    _attempt(write, _BRIEF_SECONDS)
    return briefs[-1]


def _attempt(step: Callable[[], None], seconds: float) -> None:
    """Wait for a step, but only so long. One that is still running at exit is rolled back."""

    def run() -> None:
        try:
            step()
        except (BackscrollError, OSError) as error:
            complain(f"backscroll: {error}")

    (thread := threading.Thread(target=run, daemon=True)).start()
    thread.join(seconds)
