"""The lines in which the summariser names the user's rules. It only points: the words come from the event."""

import re
from collections.abc import Iterator, Sequence

from backscroll.compaction.checkpoint.cues import can_be_rule, read, sentences
from backscroll.compaction.chunks import Chunk
from backscroll.history.events import Origin
from backscroll.history.nodes import Mark, Node, NodeKind
from backscroll.history.quoting import well_formed

_MOST_MARKS = 24
_MOST_UNCUED_RULES = 4
_LONGEST_SENTENCE = 640
_LEAST_LETTERS = 4

# Small models add bullets, bold and brackets.
_MARK = re.compile(
    r"^[-*•\d. \t]*+(RULE|LIFT|(?i:rule|lift)(?=[*: ]*+#))[*: ]*+[#(\[]*+(?:seq[= ]\"?)?(\d{1,10})\b(.*)"
)
_EMPTY_MARK = re.compile(r"^[-*•# \t]*+(?:RULE|LIFT)S?(?:[*:# ]*+(?i:none|n/a)?[.\s]*+| #seq\b.*)")
_NOT_LETTERS = re.compile(r"[\W_]+")


def node_from(kind: NodeKind, reply: str, chunk: Chunk, children: Sequence[Node] = ()) -> Node:
    if reply == chunk.verbatim:  # it stands in for a summary, and no model wrote its lines
        return Node.of(kind, reply, children=children, sources=chunk.sources)
    return Node.of(kind, without_marks(reply), children=children, sources=chunk.sources, marks=_marks(reply, chunk))


def without_marks(reply: str) -> str:
    return "\n".join(
        line for line in reply.split("\n") if not (_MARK.match(line) or _EMPTY_MARK.fullmatch(line))
    ).strip()


def _marks(reply: str, chunk: Chunk) -> tuple[Mark, ...]:
    """The whole sentences that the reply names, of those that the user wrote in the event of that seq."""
    lines = [found for line in reply.split("\n") if (found := _MARK.match(line))][:_MOST_MARKS]
    marks = []
    for verb, seq, words in (line.groups() for line in lines):
        named = _letters(words.replace("&lt;", "<"))
        said = [(sentence, _letters(sentence)) for sentence in _users_sentences(chunk, int(seq))]
        passage = [
            sentence
            for sentence, letters in said
            if min(len(named), len(letters)) >= _LEAST_LETTERS and (named in letters or letters in named)
        ]
        lifts = verb.upper() == "LIFT"
        marks += [Mark(int(seq), sentence, lifts) for sentence in (passage if lifts else _orders_in(passage))]
    return _credible(list(dict.fromkeys(marks)))[:_MOST_MARKS]


def _orders_in(passage: Sequence[str]) -> Sequence[str]:
    """The sentences that can be standing orders. A model that copied other talk with them is believed only on a cue."""
    if all(map(can_be_rule, passage)):
        return passage
    return [sentence for sentence in passage if can_be_rule(sentence) and read(sentence)[0]]


def _credible(marks: Sequence[Mark]) -> tuple[Mark, ...]:
    """A model that marks many messages with no cue is only listing them."""
    uncued = {mark for mark in marks if not read(mark.sentence)[0]}
    doubted = uncued if len({mark.seq for mark in uncued}) > _MOST_UNCUED_RULES else set()
    return tuple(mark for mark in marks if mark not in doubted)


def _users_sentences(chunk: Chunk, seq: int) -> Iterator[str]:
    for piece in chunk.pieces:
        if piece.source and piece.source.seq == seq:
            said = sentences(well_formed("\n".join(text for origin, text in piece.passages if origin == Origin.USER)))
            # Where an event was cut, a sentence may have lost its "never".
            whole = said[bool(piece.source.start) : None if piece.source.end is None else -1]
            yield from (sentence for sentence in whole if len(sentence) <= _LONGEST_SENTENCE)


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text.casefold())
