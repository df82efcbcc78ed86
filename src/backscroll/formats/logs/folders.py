"""Finding the logs in an agent's folder."""

import os
from pathlib import Path
from typing import NamedTuple

from backscroll.formats.logs.claude_code import RESULTS_FOLDER
from backscroll.formats.logs.dsh import older_formats
from backscroll.formats.reader.threads import thread_file

SUFFIXES = (".jsonl", ".jsonl.zst", ".jsonl.zstd", ".json", ".json.zst", "opencode.db")


class Found(NamedTuple):
    logs: list[Path]
    passed_over: int  # files of other kinds, and logs that a newer file beside them has replaced


def logs_under(folder: Path) -> Found:
    logs: list[Path] = []
    passed_over = 0
    for parent, folders, names in os.walk(folder):
        if RESULTS_FOLDER in folders:  # its files are read with the log that names them
            folders.remove(RESULTS_FOLDER)
        files = {Path(parent, name) for name in names if name.endswith(SUFFIXES)}
        files -= {old for file in files for old in older_formats(file)}
        logs += (found := [file for file in files if file.is_file()])
        passed_over += len(names) - len(found)
    return Found(sorted(logs), passed_over)


def names_of(log: Path) -> list[Path]:
    """Its resolved path, and those that the same log may have had. Codex compresses a log, and undoes that to go on."""
    log = log.resolve()
    twin = log.with_suffix("") if log.suffix == ".zst" else Path(f"{log}.zst")
    return [log, twin, *older_formats(log), *thread_names(log)]


def thread_names(log: Path) -> list[Path]:
    """Return the name that all files of the log's thread share, wherever they lie, if it may have several."""
    return [Path(f"thread {file.thread}")] if (file := thread_file(log)) else []
