"""What a reply must pass to count as a summary."""

import re

from backscroll.compaction.chunks import Chunk
from backscroll.compaction.prompts import PROTOCOL
from backscroll.errors import Failure, ModelError
from backscroll.history.events import Origin
from backscroll.history.quoting import well_formed

_THOUGHT = re.compile(r"<(think|thinking)>.*?</\1>", re.DOTALL)
_OPEN_THOUGHT = re.compile(r"^\s*<(?:think|thinking)>", re.MULTILINE)
_OUR_MARKUP = re.compile(r'<transcript>|<user-sample>|<event seq="')
_USER_QUOTE = re.compile(
    r"(?:\buser (?:said|says|asked|wrote|requested|stated)\b|用户(?:说|要求|表示))"
    r'[^"“「\n]{0,20}["“「]([^"”」\n]{8,})["”」]',
    re.IGNORECASE,
)
_SHINGLE = 40


def accept(reply: str, chunk: Chunk) -> str:
    """The reply as it may be stored. Raises `ModelError` if it is no summary."""
    text = _THOUGHT.sub("", well_formed(reply))
    # Some chat templates open the block themselves, so that only its end is in the reply.
    text = re.split(r"^</think>", text, flags=re.MULTILINE)[-1]
    if _OPEN_THOUGHT.search(text):
        raise ModelError(Failure.EMPTY, "the summary model's reasoning never ended in a summary")
    text = _without_invented_quotes(text, chunk).strip()
    if not any(character.isalnum() for character in text):
        raise ModelError(Failure.EMPTY, "the summary model's reply was empty, or held only reasoning")
    if _loops(text) or _loops(text[-1200:]):
        raise ModelError(Failure.DEGENERATE, "the summary model repeated itself in a loop")
    if _echoes(text, chunk):
        raise ModelError(Failure.DEGENERATE, "the summary model echoed its input")
    return text


def _loops(text: str) -> bool:
    shingles = len(text) - _SHINGLE
    return shingles > 200 and len({text[at : at + _SHINGLE] for at in range(shingles)}) < shingles / 4


def _echoes(text: str, chunk: Chunk) -> bool:
    if _OUR_MARKUP.search(text) or _copied_share(PROTOCOL, text) > 0.3 or _copied_share(text, PROTOCOL) > 0.6:
        return True
    # A merge may rightly keep its inputs' sentences, and a short leaf may be little but quotes.
    read = "\n".join(piece.text for piece in chunk.pieces)
    return bool(chunk.sources) and len(text) > 800 and _copied_share(text, read, stretch=200) > 0.9


def _copied_share(text: str, source: str, stretch: int = _SHINGLE) -> float:
    starts = range(0, len(text) - stretch + 1, stretch)
    return sum(text[at : at + stretch] in source for at in starts) / max(1, len(starts))


def _without_invented_quotes(text: str, chunk: Chunk) -> str:
    """Drop the lines that put words in the user's mouth."""
    if not _USER_QUOTE.search(text):
        return text
    passages = (passage for piece in chunk.pieces for passage in piece.passages)
    said = _bare(" ".join(words for label, words in passages if label in (Origin.USER, "summary")))
    lines = text.split("\n")
    return "\n".join(line for line in lines if all(_bare(quote) in said for quote in _USER_QUOTE.findall(line)))


def _bare(text: str) -> str:
    return re.sub(r"\W+", "", text.casefold())
