"""Collecting the user's own words. They are cut from the events by code, so that no model can bend them."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from backscroll.compaction.checkpoint import answers, cues
from backscroll.compaction.checkpoint.cues import Role
from backscroll.compaction.checkpoint.phrases import CHINESE, ENGLISH
from backscroll.compaction.checkpoint.quote_ranks import Quote, bundles, ranked
from backscroll.history.events import Event, Kind, Origin, Part
from backscroll.history.fold import fold
from backscroll.history.nodes import Mark
from backscroll.history.quoting import well_formed
from backscroll.history.tokens import estimate
from backscroll.redaction import mask_shapes

_KEPT = 240
_SHORT_CHARS = 320  # a message this short is quoted whole
_LONG_CHARS = 1600
_EXCERPTS_PER_MESSAGE = 24
_OPENING_WEIGHT, _ANSWER_WEIGHT, _MARKED_WEIGHT = 2, 1.5, 3

_SAID = re.compile(r'^<said seq="\d+"([^<>]*)>((?:[^<]|<(?!/?said))*+)</said>$', re.MULTILINE)
_QUESTION = re.compile(r' agent-asked="([^"]*+)')
_OLD_POINTER = re.compile(r"^\[[\d,]+ characters folded; [^\n]{0,60}\]$", re.MULTILINE)


def collect(earlier: Sequence[Quote], asked: str, events: Sequence[Event]) -> tuple[list[Quote], str]:
    """The quotes worth keeping, oldest first; and what the agent has asked that no one has answered yet."""
    quotes = list(earlier)
    calls: dict[str, Part] = {}
    for event in events:
        quotes += _carried(event)
        for text, question in answers.answers_in(event, calls):
            quotes += _quotes(event.seq, text, question, is_relayed=bool(question))
        text = text_of(event)
        if event.origin is Origin.USER and text:
            quotes += _quotes(event.seq, text, answers.question_for(text, asked))
            asked = ""
        elif event.origin is Origin.ASSISTANT and (text or event.calls):
            asked = answers.open_question(text)
    opening = next((at for at, quote in enumerate(quotes) if is_request(quote)), -1)
    if opening >= len(earlier):
        quotes[opening] = quotes[opening]._replace(weight=max(quotes[opening].weight, _OPENING_WEIGHT))
    return _best(quotes), asked


def marked(quotes: Sequence[Quote], marks: Iterable[Mark]) -> list[Quote]:
    """With the sentences that the summariser named. A short message is marked whole, for their context."""
    quotes = list(quotes)
    for seq, sentence, lifts in sorted(marks):
        holders = (at for at, quote in enumerate(quotes) if quote.seq == seq and _holds(quote, sentence))
        at = next((at for at in holders if quotes[at].is_excerpt or _is_short(quotes[at].text)), len(quotes))
        if at == len(quotes):
            quotes.append(Quote(seq, sentence, 0, is_excerpt=True))
        role = Role.LIFT if lifts or quotes[at].role is Role.LIFT else Role.RULE
        quotes[at] = quotes[at]._replace(role=role, weight=_MARKED_WEIGHT)
    return _best(quotes)


def _holds(quote: Quote, sentence: str) -> bool:
    """The summariser may have read the sentence with a credential masked."""
    return sentence in quote.text or sentence in mask_shapes(quote.text)


def is_request(quote: Quote) -> bool:
    return not quote.is_excerpt and not quote.is_relayed and cues.is_request(quote.text)


def text_of(event: Event) -> str:
    return well_formed("\n".join(part.text for part in event.parts if part.kind is Kind.TEXT).strip())


def _best(quotes: Sequence[Quote]) -> list[Quote]:
    latest: dict[tuple[str, str], Quote] = {}
    for quote in sorted(quotes, key=lambda quote: quote.seq):
        same = latest.pop((quote.text, quote.question), quote)
        latest[quote.text, quote.question] = same._replace(seq=quote.seq) if same.weight > quote.weight else quote
    quotes = list(latest.values())
    if len(quotes) <= _KEPT:
        return quotes
    kept = set(range(len(quotes))[-_KEPT // 4 :])
    for bundle in islice(bundles(quotes), _KEPT):
        if len(kept | bundle) <= _KEPT:
            kept |= bundle
    return [quotes[at] for at in sorted(kept)]


def _is_short(text: str) -> bool:
    return len(text) <= _SHORT_CHARS and estimate(text) <= _SHORT_CHARS // 3


def _quotes(seq: int, text: str, question: str, *, is_relayed: bool = False) -> Iterator[Quote]:
    text, question = well_formed(text), well_formed(question)
    least = _ANSWER_WEIGHT if is_relayed else 0
    if _is_short(text):
        quote = Quote.of(seq, text, question=question, is_relayed=is_relayed)
        yield quote._replace(weight=max(quote.weight, least))
        return
    yield Quote(seq, fold(text, seq, _LONG_CHARS), least, question=question, is_relayed=is_relayed)
    found = [
        Quote(seq, sentence, weight, is_excerpt=True, role=role)
        for sentence, role, weight in cues.read_long(text)
        if len(sentence) <= 2 * _SHORT_CHARS
    ]
    best = sorted(ranked(found), key=lambda at: found[at].role is not Role.LIFT)[:_EXCERPTS_PER_MESSAGE]
    yield from (found[at] for at in sorted(best))


def _carried(event: Event) -> Iterator[Quote]:
    """What a checkpoint of ours, come back as a message, quoted as the user's. Any other `<said>` in it is escaped."""
    checkpoints = well_formed("\n".join(part.text for part in event.parts if part.kind is Kind.CHECKPOINT))
    said = list(_SAID.finditer(checkpoints))
    end, is_rule = 0, False
    for found in said:
        if heading := checkpoints[end : found.start()].strip():
            is_rule = heading.endswith((ENGLISH.rules, CHINESE.rules))
        end, labels, text = found.end(), found[1], _OLD_POINTER.sub("…", found[2])
        if "&lt;backscroll-checkpoint" in text:  # an earlier release took a whole checkpoint for the user's words
            continue
        question = html.unescape("".join(_QUESTION.findall(labels)))
        # They share one seq, and only one quote may be that event's message.
        is_excerpt = found is not said[-1] or event.origin is Origin.USER
        quote = Quote.of(event.seq, text, is_excerpt=is_excerpt, question=question)
        if is_rule:
            lifts = any(f'note="{say.lifts}"' in labels for say in (ENGLISH, CHINESE))
            quote = quote._replace(role=Role.LIFT if lifts else Role.RULE, weight=max(quote.weight, 2))
        elif len(text) > 2 * _SHORT_CHARS:
            quote = quote._replace(role=Role.NONE)
        yield quote
