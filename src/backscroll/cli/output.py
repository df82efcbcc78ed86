"""Writing to a terminal or a file. Transcript text never reaches either as a control code."""

import json
import os
import re
import sys
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from backscroll.errors import InvalidInput

if TYPE_CHECKING:
    from rich.progress import Progress

    from backscroll.store.location import Location

T = TypeVar("T")

_PRIVATE = 0o600
# Control codes but for tab and line ends, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)")


def show(text: str) -> None:
    sys.stdout.buffer.write(f"{_UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)}\n".encode())
    sys.stdout.flush()


def complain(text: str) -> None:
    print(_UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text), file=sys.stderr)


def show_json(value: Any, path: Path | None = None, mode: int = _PRIVATE) -> None:
    text = _UNSAFE.sub(
        lambda match: f"\\u{ord(match[0]):04x}",
        json.dumps(value, ensure_ascii=False, indent=2, default=datetime.timestamp),
    )
    if path is None or path == Path("-"):
        show(text)
    else:
        write_file(path, text, mode)


def write_file(path: Path, text: str, mode: int = _PRIVATE) -> None:
    try:
        with open(
            path, "w", encoding="utf-8", errors="replace", opener=lambda name, flags: os.open(name, flags, mode)
        ) as file:
            if path.is_file():  # not a device or a pipe; a file that was there has kept its own mode
                path.chmod(mode)
            file.write(f"{text}\n")
    except OSError as error:
        raise type(error)(f"{path}: {error.strerror}") from None


def mode_of(database: "Location") -> int:
    """The mode for a file that holds text from this database, so that no more people can read it."""
    return _PRIVATE | (database.stat().st_mode & 0o666 if isinstance(database, Path) else 0)


def check_output(path: Path | None, *precious: "Location") -> None:
    """Refuse an output that cannot be written, or that would overwrite an input, before any work is paid for."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidInput(f"{path}: cannot be written; it is a folder, or its folder does not exist")
    if any(path.resolve() == other.resolve() for other in precious):
        raise InvalidInput(f"{path}: writing there would destroy the original; choose another --output")


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        yield bar


def tracked(items: Collection[T], description: str) -> Generator[T, None, None]:
    """Yield the items under a progress bar. A single item gets none, which saves loading the library that draws it."""
    if len(items) < 2:
        yield from items
        return
    with progress_bar() as bar:
        yield from bar.track(items, description=description)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
