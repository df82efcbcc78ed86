"""The one line that stands in a view for a cleared result or image, or tells of arguments that it leaves out."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from backscroll.history.events import RECALL_TOOL, Message
from backscroll.history.fold import pointer
from backscroll.history.quoting import well_formed

_STUB = re.compile(
    rf"\[Cleared(?: [^\n,]{{1,200}})?, (?P<size>\d[\d,]{{0,14}}) (?:characters|bytes)[^\n]{{0,1200}} "
    rf"{RECALL_TOOL} expand seq=\d{{1,10}}\]"
)

_NOTE = re.compile(
    rf"\[Cleared arguments? [^,]{{1,200}} of this call, .{{0,1300}} {RECALL_TOOL} expand seq=(\d{{1,10}})\]"
)


def stub(what: str, size: int, seq: int, details: Sequence[str] = (), *, unit: str = "characters") -> str:
    """`size` is exact, which is how `sync` knows what the stub stands for."""
    what = " ".join(what.replace(",", " ").split())[:200]
    return "; ".join([f"[Cleared {what}, {size:,} {unit}", *filter(None, details), pointer(seq)])


def arguments_in(value: Any) -> Message:
    """A call's named arguments, from an object or its JSON. Free text has none."""
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def long_arguments(arguments: Message, chars: int) -> dict[str, str]:
    """The text of each argument that has at least so many characters."""
    texts = ((name, v if isinstance(v, str) else json.dumps(v, ensure_ascii=False)) for name, v in arguments.items())
    return {name: text for name, text in texts if len(text) >= chars}


def arguments_note(gone: Mapping[str, str], seq: int, details: Sequence[str] = ()) -> str:
    """The last line of a result whose call is shown without these arguments. `seq` is the call's."""
    listed = " and ".join(f'"{name}"' for name in gone)[:160]
    what = f"{'argument' if len(gone) == 1 else 'arguments'} {listed} of this call"
    return well_formed(stub(what, sum(map(len, gone.values())), seq, details))


def split_note(text: str) -> tuple[str, int | None]:
    """The text before a note on arguments, and the seq that the note gives; None if it ends in none."""
    before, _, line = text.rpartition("\n")
    match = _NOTE.fullmatch(line) if is_stub(line) else None
    return (before, int(match[1])) if match else (text, None)


def size_in(text: str) -> int | None:
    """The size that a stub gives; None if the text is anything else."""
    match = _STUB.fullmatch(text)
    return int(match["size"].replace(",", "")) if match else None


def is_stub(text: str) -> bool:
    return size_in(text) is not None
