"""The user's own words, picked by code so that no model can bend them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.compaction.checkpoint.section import Item, section
from backscroll.history.events import Event, Kind, Origin
from backscroll.history.fold import fold
from backscroll.history.quoting import tagged, well_formed
from backscroll.history.tokens import estimate

_KEPT = 240
_SHORT_CHARS = 320  # a message this short is quoted whole
_LONG_CHARS = 1600
_RULES_PER_MESSAGE = 24

# How strongly a sentence reads as a standing rule or a correction, and what shows it.
_CUES = [
    (
        3,
        r"\b(?:from now on|going forward|in (?:the )?future|under no circumstances|at all times|no matter what"
        r"|for the rest of|whatever (?:you do|happens)|(?:ground |house |one |a |my |the )rules?\b(?: is| for| here|:)"
        r"|rule:|important:|constraint:|remember(?: that| this| to|:|,)|keep in mind|do(?:n['’]t| not) ever"
        r"|(?:must|should|shall|will) (?:always|never))"
        r"|(?:^|[,:;(—-] ?|\b(?:and|but|please|you|we) )(?:always|never)\b(?! mind)"
        r"|从现在|從現在|从今|從今|今后|今後|以后|以後|永远|永遠|始终|始終|一律|绝对不|絕對不|绝不|絕不|千万|千萬"
        r"|任何时候|任何時候|任何情况|无论如何|禁止|严禁|嚴禁|记住|記住|切记|规则[:：是]|規則[:：是]|规矩|务必|務必"
        r"|必ず|絶対に|항상|절대",
    ),
    (
        2,
        r"\b(?:must|mustn['’]t|do not|don['’]t(?! (?:know|think|see|understand|get|have|care))|not allowed|forbidden"
        r"|off[- ]limits|whenever|every time|each time|only (?:ever|use)|shall|may not|should(?:n['’]t| not)"
        r"|i (?:said|told you|meant|prefer)|correction|stop \w+ing)\b"
        r"|^(?:(?:please|also|and|oh,) )*(?:use|keep|leave|stick|avoid|prefer|reply|answer|respond|call me|only)\b"
        r"|必须|必須|不要|不许|不許|不准|不得|不能|不可以|不允许|不允許|别再|别用|别动|别改|勿|只能|只用|只许|每次|都要|都用|统一|統一|更正|我说过"
        r"|改用|请用|請用|请使用|請使用"
        r"|ないで|마세요|반드시",
    ),
    (
        1,
        r"\b(?:always|never|should|only|instead|rather than|make sure|avoid|prefer|actually|wrong|ensure|requir\w+)\b"
        r"|^no\b"
        r"|不对|不對|改成|应该|應該|使用|保持|避免|注意|确保|確保",
    ),
]
_PATTERNS = [(weight, re.compile(cues)) for weight, cues in _CUES]
_SENTENCE = re.compile(r"[^\n]+?(?:[.!?](?=\s|$)|[。！？]|$)", re.MULTILINE)
_CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
_SAID = re.compile(r'^<said seq="\d+"[^<>]*>((?:[^<]|<(?!/?said))*+)</said>$', re.MULTILINE)
_OLD_POINTER = re.compile(r"^\[[\d,]+ characters folded; [^\n]{0,60}\]$", re.MULTILINE)
_NUMBER_OR_NAME = re.compile(r"(?<![!-~])[!-~]*[\d_/][!-~]*")


class Quote(NamedTuple):
    seq: int
    text: str
    weight: float
    is_excerpt: bool = False  # a sentence from a longer message, which has a quote of its own


def collect(earlier: Sequence[Quote], events: Sequence[Event]) -> list[Quote]:
    """The quotes worth keeping, oldest first."""
    quotes = [*earlier, *(quote for event in events for quote in (*_carried(event), *_quotes(event)))]
    if quotes and not earlier:
        quotes[0] = quotes[0]._replace(weight=max(quotes[0].weight, 2))  # the opening request sets the goal
    latest = list({quote.text: quote for quote in quotes}.values())
    newest = sorted(latest, key=lambda quote: quote.seq)[-_KEPT // 4 :]
    return sorted({*ranked(latest)[: _KEPT - len(newest)], *newest})


def ranked(quotes: Sequence[Quote]) -> list[Quote]:
    """Rules and corrections first. Among equals, the oldest and the newest outlast the middle."""
    shapes = {quote: _shape(quote.text) for quote in quotes}
    repeats = Counter(shapes.values())
    by_age = sorted(quotes)

    def rank(item: tuple[int, Quote]) -> tuple[float, float]:
        age, quote = item
        # What is said again and again with other numbers is the routine of the work, not a rule for it.
        weight = quote.weight if repeats[shapes[quote]] <= 3 else quote.weight / 4 - 1
        from_end = len(by_age) - 1 - age
        return -weight, min(age, from_end + 0.5) if weight >= 1 else from_end

    return [quote for _, quote in sorted(enumerate(by_age), key=rank)]


def _carried(event: Event) -> Iterator[Quote]:
    """What a checkpoint of ours, come back as a message, quoted as the user's. Any other `<said>` in it is escaped."""
    checkpoints = "\n".join(part.text for part in event.parts if part.kind is Kind.CHECKPOINT)
    said = [_OLD_POINTER.sub("…", text) for text in _SAID.findall(well_formed(checkpoints))]
    for at, text in enumerate(said, 1):
        if "&lt;backscroll-checkpoint" not in text:  # an earlier release took a whole checkpoint for the user's words
            weight = max(map(_weight, _SENTENCE.findall(text)), default=0)
            # They share one seq, and only one quote may be that event's message.
            yield Quote(event.seq, text, weight, is_excerpt=at < len(said) or event.origin is Origin.USER)


def _quotes(event: Event) -> Iterator[Quote]:
    text = "\n".join(part.text for part in event.parts if part.kind is Kind.TEXT).strip()
    if event.origin is not Origin.USER or not text:
        return
    text = well_formed(text)
    if len(text) <= _SHORT_CHARS and estimate(text) <= _SHORT_CHARS // 3:
        yield Quote(event.seq, text, max(_weight(sentence) for sentence in _SENTENCE.findall(text)))
        return
    yield Quote(event.seq, fold(text, event.seq, _LONG_CHARS), 0)
    sentences = [sentence.strip() for sentence in _SENTENCE.findall(_CODE_BLOCK.sub("\n", text))]
    # In a long paste, cue words are mostly someone else's.
    discount = 0.25 if len(text) <= 4 * _LONG_CHARS else 0.75
    rules = [
        Quote(event.seq, sentence, weight - discount, is_excerpt=True)
        for sentence in dict.fromkeys(sentences)
        if len(sentence) <= 2 * _SHORT_CHARS and (weight := _weight(sentence))
    ]
    yield from ranked(rules)[:_RULES_PER_MESSAGE]


def _weight(sentence: str) -> int:
    lowered = sentence.strip().lower()
    weight = next((weight for weight, cues in _PATTERNS if cues.search(lowered)), 0)
    return max(weight - 1, 0) if lowered.endswith(("?", "？")) else weight


def _shape(text: str) -> str:
    return _NUMBER_OR_NAME.sub("#", text[:120])


def write(quotes: Sequence[Quote], total: int, tail: Sequence[Event], room: int, say: Phrases) -> str:
    is_current = not any(event.origin is Origin.USER for event in tail)
    items = _items(quotes, room, say.current if is_current else "")
    return section("user-words", say.words, items, room, say, total=total)


def _items(quotes: Sequence[Quote], room: int, current_label: str) -> list[Item]:
    messages = [quote for quote in quotes if not quote.is_excerpt]
    if not messages:
        return []
    best_first = ranked(quotes)
    current = messages[-1] if current_label else None
    if current:
        best_first.sort(key=lambda quote: quote != current)
    items = []
    for quote in best_first:
        text = quote.text
        if not quote.is_excerpt and (over := estimate(text) / (room * (0.35 if quote == current else 0.15))) > 1:
            text = fold(text, quote.seq, max(320 if quote.weight else 80, int(len(text) / over)))
        labels = {"note": current_label} if quote == current else {}
        said = tagged("said", text, seq=quote.seq, **labels)
        items.append(Item(quote.seq + 0.5, said, text) if quote.is_excerpt else Item(quote.seq, said))
    return items
