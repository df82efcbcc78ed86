"""Tool output of which Claude Code logged only a preview, read back from the session's own folder.

A tool can print such a notice too, so the path in it is never opened: it only names a file in that folder.
"""

import re
from pathlib import Path, PureWindowsPath

from backscroll.history.events import Content, Kind, Origin
from backscroll.limits import MAX_EVENT_BYTES

RESULTS_FOLDER = "tool-results"

_NOTICE = re.compile(r"\A\s*<persisted-output>\s*+[^\n]{0,200}?saved to: ([^\n]+)\n.*</persisted-output>", re.DOTALL)


def with_persisted(content: Content, log: Path, session: str, warnings: list[str]) -> Content | None:
    """The content with its results whole; or None if nothing was cut, or the file is gone."""
    if content.origin is not Origin.TOOL:
        return None
    parts = list(content.parts)
    for at, part in enumerate(parts):
        if part.kind is Kind.RESULT and (notice := _NOTICE.match(part.text)):
            named = PureWindowsPath(notice[1].strip())  # which takes either kind of slash
            if (whole := _read(log.resolve(), session, named)) is not None:
                parts[at] = part._replace(text=whole + part.text[notice.end() :])
            else:
                warnings.append(f"only a preview is kept: {named.name!r:.80} cannot be read in the session's folder")
    return content._replace(parts=tuple(parts)) if tuple(parts) != content.parts else None


def _read(log: Path, session: str, named: PureWindowsPath) -> str | None:
    if named.parent.name != RESULTS_FOLDER or not (folder := _own_folder(log, session, named.parent.parent.name)):
        return None
    path = folder / RESULTS_FOLDER / named.name
    try:
        is_fit = path.resolve() == path and path.is_file() and path.stat().st_size <= MAX_EVENT_BYTES  # no links
        return path.read_bytes().decode(errors="replace") if is_fit else None
    except (OSError, ValueError, RuntimeError):
        return None


def _own_folder(log: Path, session: str, name: str) -> Path | None:
    """It lies beside the log, and has its name. A subagent's log is inside it, or in older versions beside it."""
    if not name or name not in (session, log.name.partition(".")[0]):
        return None
    above = (folder.parent for folder in log.parents if folder.name == "subagents" and folder.parent.name == name)
    return next(above, log.parent / name)
