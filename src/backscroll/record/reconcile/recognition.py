"""Knowing what a view made of a message, and what it added, when they come back to us."""

import json
import re
from collections.abc import Iterator
from typing import Any

from backscroll.compaction.clearing import LONG_TEXT
from backscroll.formats.fields import objects, string
from backscroll.formats.own_text import ACKNOWLEDGEMENT, NEW_TURN
from backscroll.formats.wire import blocks
from backscroll.formats.wire.blocks import DOCUMENT_BLOCKS, IMAGE_BLOCKS, read_media
from backscroll.history.events import RECALL_TOOL, Content, Message, Origin
from backscroll.history.fold import arguments_in, long_arguments, size_in, split_note
from backscroll.history.quoting import well_formed
from backscroll.view.rules.citations import with_citations_of
from backscroll.view.rules.thinking import without_thinking

FOLD_MARK = re.compile(rf"\n\[(\d[\d,]{{0,14}}) characters folded; {RECALL_TOOL} expand seq=\d{{1,10}}\]\n")

_ARGUMENTS, _RESULTS = ("input", "arguments", "args"), ("content", "output")
_FILLERS = {Origin.ASSISTANT: ACKNOWLEDGEMENT, Origin.HOST: NEW_TURN}


def is_rendering_of(message: Message, original: Message) -> bool:
    """Whether a view may show `original` as `message`: whole, folded or cleared.

    It may lack long arguments, citations, thinking or lone surrogates.
    """
    return _is_fold_of(message, original) or _is_fold_of(message, without_thinking(original))


def is_filler(content: Content) -> bool:
    """Whether it is a message that a view adds to keep the turns valid. It stands for no event."""
    return len(content.parts) == 1 and content.text == _FILLERS.get(content.origin)


def noted_calls(message: Message) -> Iterator[int]:
    """The seqs of the calls whose arguments, as the message's results say, were left out."""
    for holder in (message, *objects(message, "content")):
        for key in _RESULTS:
            if (seq := _without_note(holder.get(key))[1]) is not None:
                yield seq


def _without_note(result: Any) -> tuple[Any, int | None]:
    if isinstance(result, str):
        return split_note(result)
    if isinstance(result, list) and result and isinstance(result[-1], dict):
        before, seq = split_note(string(result[-1], "text"))
        if seq is not None and not before:
            return result[:-1], seq
    return result, None


def _is_field_of(key: str, short: Any, whole: Any) -> bool:
    if _is_fold_of(short, whole):
        return True
    if key in _ARGUMENTS and type(short) is type(whole) and isinstance(short, str | dict):
        kept, given = arguments_in(short), arguments_in(whole)
        gone = long_arguments(given, LONG_TEXT).keys() - kept.keys()
        return bool(gone) and _is_fold_of(kept, {name: value for name, value in given.items() if name not in gone})
    result, seq = _without_note(short) if key in _RESULTS else (short, None)
    return seq is not None and _is_fold_of(result, whole)


def _is_stub_of(short: Any, whole: Any) -> bool:
    """By its exact size. The fields around it, such as the call's id, are compared as they are."""
    if isinstance(short, list) and len(short) == 1 and isinstance(short[0], dict):
        short = short[0].get("text", short[0].get("stdout"))
    if isinstance(short, dict) and isinstance(whole, dict) and whole.get("type") in IMAGE_BLOCKS + DOCUMENT_BLOCKS:
        return size_in(string(short, "text")) == read_media(whole).size
    if not isinstance(short, str) or (size := size_in(short)) is None:
        return False
    return (isinstance(whole, str) and size == len(whole)) or size == len(blocks.result(whole)[0].text)


def _is_fold_of(short: Any, whole: Any) -> bool:
    """A pointer alone proves nothing: a tool may print one, and another session's view has the same seqs."""
    if _is_stub_of(short, whole):
        return True
    if isinstance(short, dict) and isinstance(whole, dict):
        whole = {well_formed(key): value for key, value in whole.items()}
        short = {well_formed(key): value for key, value in short.items()}
        short = with_citations_of(short, whole)
        return short.keys() == whole.keys() and all(_is_field_of(key, short[key], whole[key]) for key in short)
    if isinstance(short, list) and isinstance(whole, list):
        return len(short) == len(whole) and all(map(_is_fold_of, short, whole))
    if not isinstance(short, str) or not isinstance(whole, str):
        return bool(short == whole)
    short, whole = well_formed(short), well_formed(whole)
    if short == whole:
        return True
    for mark in FOLD_MARK.finditer(short):
        end = mark.start() + int(mark[1].replace(",", ""))
        if end <= len(whole) and whole.startswith(short[: mark.start()]) and short.endswith(whole[end:]):
            return True
    try:  # a view that an earlier release wrote has stubs and folds inside a call's JSON
        return _is_fold_of(json.loads(short), json.loads(whole))
    except (ValueError, RecursionError):
        return False
