"""Collecting the user's own words. They are cut from the events by code, so that no model can bend them."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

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
_PASTE_CHARS = 400
_REPEATED_LINE_CHARS = 24
_EXCERPTS_PER_MESSAGE = 24
_OPENING_WEIGHT, _ANSWER_WEIGHT, _RULE_WEIGHT, _PASSING_WEIGHT = 2, 1.5, 3, -0.25

_SAID = re.compile(r'^<said seq="\d+"([^<>]*)>((?>(?:[^<]++|<(?!/?said))*))</said>$', re.MULTILINE)
_QUESTION = re.compile(r' agent-asked="([^"]*+)')
_VARYING = re.compile(r"\b\d++\.\d++m?s\b|\d\d:\d\d:\d\d\S*+|\b[0-9a-f]{12,}+\b|\s++")
_RELEASED_RULES_HEADING = re.compile("read as rules|像是规则")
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
    """Add the sentences that the summariser named. Only the sentence is a rule, and not the rest of its message."""
    quotes = list(quotes)
    for seq, sentence, lifts in sorted(marks):
        same = (at for at, quote in enumerate(quotes) if quote.seq == seq and _stands_for(quote, sentence))
        if (at := next(same, len(quotes))) == len(quotes):
            quotes.append(Quote(seq, _as_written(sentence, seq, quotes), 0, is_excerpt=True))
        role = Role.LIFT if lifts or quotes[at].role is Role.LIFT else Role.RULE
        quotes[at] = quotes[at]._replace(role=role, weight=_RULE_WEIGHT, is_certain=True)
    return _best(quotes)


def _stands_for(quote: Quote, sentence: str) -> bool:
    forms = (quote.text, mask_shapes(quote.text))
    return sentence in forms or (quote.is_certain and any(sentence in form for form in forms))


def _as_written(sentence: str, seq: int, quotes: Sequence[Quote]) -> str:
    """The summariser may have read the sentence with a credential masked."""
    written = (one for quote in quotes if quote.seq == seq for one in cues.sentences(quote.text))
    return next((one for one in written if mask_shapes(one) == sentence), sentence)


def is_request(quote: Quote) -> bool:
    return not quote.is_excerpt and not quote.is_relayed and cues.is_request(quote.text)


def text_of(event: Event) -> str:
    return well_formed("\n".join(part.text for part in event.parts if part.kind is Kind.TEXT).strip())


def _best(quotes: Sequence[Quote]) -> list[Quote]:
    latest: dict[tuple[str, str], Quote] = {}
    for quote in sorted(quotes, key=lambda quote: quote.seq):
        same = latest.pop((quote.text, quote.question), quote)
        latest[quote.text, quote.question] = same._replace(seq=quote.seq) if _claim(same) > _claim(quote) else quote
    quotes = _without_repeated_lines(list(latest.values()))
    if len(quotes) <= _KEPT:
        return quotes
    kept = set(range(len(quotes))[-_KEPT // 4 :])
    for bundle in islice(bundles(quotes), _KEPT):
        if len(kept | bundle) <= _KEPT:
            kept |= bundle
    return [quotes[at] for at in sorted(kept)]


def _claim(quote: Quote) -> tuple[bool, float]:
    return quote.is_certain, quote.weight


def _without_repeated_lines(quotes: Sequence[Quote]) -> list[Quote]:
    """Leave what was pasted more than once, such as an error, only in the newest message that has it."""
    seen: set[str] = set()
    kept = []
    for quote in reversed(quotes):
        lines = quote.text.split("\n")
        keys = [_VARYING.sub("", line) if len(line) >= _REPEATED_LINE_CHARS else "" for line in lines]
        if not (quote.is_excerpt or quote.role or quote.question) and seen.intersection(keys):
            left = ("…" if key in seen else line for line, key in zip(lines, keys, strict=True))
            quote = quote._replace(text="\n".join(line for line, _ in groupby(left)))
        if not quote.is_excerpt:
            seen.update(filter(None, keys))
        if quote.text != "…":
            kept.append(quote)
    return kept[::-1]


def _is_short(text: str) -> bool:
    return len(text) <= _SHORT_CHARS and estimate(text) <= _SHORT_CHARS // 3


def _quotes(seq: int, text: str, question: str, *, is_relayed: bool = False) -> Iterator[Quote]:
    """Quote a message, and apart from it each sentence that must outlast it."""
    text, question = well_formed(text), well_formed(question)
    rules = [rule for rule in cues.standing_rules(text) if len(rule) <= 2 * _SHORT_CHARS]
    found = [Quote(seq, rule, _RULE_WEIGHT, True, Role.RULE, is_certain=True) for rule in rules]
    if rules == [text]:
        yield found[0]._replace(is_excerpt=False, question=question, is_relayed=is_relayed)
        return
    if _is_short(text):
        whole = Quote.of(seq, text)
        if rules and whole.role is Role.RULE:
            whole = whole._replace(weight=min(whole.weight, 2))
        elif not (whole.role or whole.weight or question) and cues.is_passing(text):
            whole = whole._replace(weight=_PASSING_WEIGHT)
    else:
        whole = Quote(seq, fold(text, seq, _PASTE_CHARS if cues.is_mostly_pasted(text) else _LONG_CHARS), 0)
        found += [
            Quote(seq, sentence, weight, is_excerpt=True, role=role)
            for sentence, role, weight in cues.read_long(text)
            if len(sentence) <= 2 * _SHORT_CHARS and not any(sentence in rule for rule in rules)
        ]
    weight = max(whole.weight, _ANSWER_WEIGHT) if is_relayed else whole.weight
    yield whole._replace(weight=weight, question=question, is_relayed=is_relayed)
    best = sorted(ranked(found), key=lambda at: found[at].role is not Role.LIFT)[:_EXCERPTS_PER_MESSAGE]
    yield from sorted((found[at] for at in best), key=lambda quote: text.find(quote.text))


def _carried(event: Event) -> Iterator[Quote]:
    """What a checkpoint of ours, come back as a message, quoted as the user's. Any other `<said>` in it is escaped."""
    checkpoints = well_formed("\n".join(part.text for part in event.parts if part.kind is Kind.CHECKPOINT))
    said = list(_SAID.finditer(checkpoints))
    end, is_rule, is_certain = 0, False, False
    for found in said:
        if heading := checkpoints[end : found.start()].strip():
            is_certain = heading.endswith((ENGLISH.rules, CHINESE.rules))
            # Earlier releases called far too much a rule, so theirs are kept first but judged again.
            is_rule = is_certain or bool(_RELEASED_RULES_HEADING.search(heading.rpartition("\n")[2]))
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
        if is_certain or cues.standing_rules(text) == [text]:
            quote = quote._replace(role=quote.role or Role.RULE, weight=_RULE_WEIGHT, is_certain=True)
        yield quote
