"""Which quotes go last, and which later ones a rule is never kept without."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from backscroll.compaction.checkpoint.cues import Role, read, sentences

_RECENT_LIFTS = 6
_PERMITS = 3
_BARE_LIFT_TERMS = 4  # a lift this short, such as "Forget what I said", may name no subject
_REMARK_CHARS = 160

_NUMBER_OR_NAME = re.compile(r"(?<![!-~])[!-~]*[\d_/][!-~]*")
_TERM = re.compile(r"(?=([\u30a0-\u30ff\u4e00-\u9fff]{2}))|\b([\uac00-\ud7af]{2})|([a-zà-ɏа-яё]{3,5})[a-zà-ɏа-яё]*+")
_COMMON = """the and but for not don you your are was can may now all any our its has have had this that with from into
    what when then than them they there these those will would shoul could must never alway pleas just only also about
    use get make want need like some more way one out how who why been very too under befor after again every anyth
    que los las del por para con una uma não les des pas pour dans der die das und nicht ist
    可以 不要 现在 以后 所有 任何 的时 时候 一下 这个 我们 什么"""
_COMMON_TERMS = frozenset(_COMMON.split())


class Quote(NamedTuple):
    seq: int
    text: str
    weight: float
    is_excerpt: bool = False  # a sentence from a longer message, which has a quote of its own
    role: Role = Role.NONE
    question: str = ""  # the agent's words that it answers
    is_relayed: bool = False  # an answer given through a tool, and so not a request
    is_certain: bool = False  # its role is beyond doubt, by its wording or by the summariser's mark

    @classmethod
    def of(cls, seq: int, text: str, **fields: Any) -> Self:
        """Weighed by its cues."""
        readings = [read(sentence) for sentence in sentences(text)]
        role = max((role for role, _ in readings), key=list(Role).index, default=Role.NONE)
        return cls(seq, text, max((weight for _, weight in readings), default=0), role=role, **fields)

    @classmethod
    def from_json(cls, fields: list[Any]) -> Self:
        quote = cls(*fields)
        return quote._replace(role=Role(quote.role))


def ranked(quotes: Sequence[Quote]) -> list[int]:
    """Places in `quotes`, which are oldest first, by rank. Among equals, the oldest and newest outlast the middle."""
    shapes = [_NUMBER_OR_NAME.sub("#", quote.question[:60] + quote.text[:120]) for quote in quotes]
    repeats = Counter(shapes)

    def rank(age: int) -> tuple[float, float]:
        # What is said again and again with other numbers is the routine of the work, not a rule for it.
        weight = quotes[age].weight if repeats[shapes[age]] <= 3 else quotes[age].weight / 4 - 1
        from_end = len(quotes) - 1 - age
        return -weight - quotes[age].is_certain / 2, min(age, from_end + 0.5) if weight >= 1 else from_end

    return sorted(range(len(quotes)), key=rank)


def bundles(quotes: Sequence[Quote]) -> Iterator[set[int]]:
    """Best first, each quote's place with those of the later quotes that may have ended it. Keep all, or none."""
    terms = [terms_of(f"{quote.text[:640]} {quote.question}") for quote in quotes]
    counts = Counter(term for some in terms for term in some)

    def successors(rule: int) -> set[int]:
        later = range(rule + 1, len(quotes))
        closeness = {at: sum(1 / counts[term] for term in sorted(terms[rule] & terms[at])) for at in later}
        related = sorted((at for at in later if closeness[at]), key=lambda at: (-closeness[at], -at))
        # "Forget that rule" names no subject, so a lift may belong to any rule before it.
        lifts = [at for at in later if quotes[at].role is Role.LIFT]
        permits = [at for at in related if quotes[at].role is Role.PERMIT]
        # With no cue at all, a rare word in common is the only sign.
        remarks = [at for at in related if closeness[at] >= 1 / 3 and _is_remark(quotes[at])]
        named = (at for at in lifts if closeness[at])
        if quotes[rule].role is Role.LIFT:
            return {*named, *remarks[:1]}
        return {*named, *lifts[:1], *lifts[-_RECENT_LIFTS:], *permits[:_PERMITS], *remarks[:1]}

    known: dict[int, set[int]] = {}
    for best in ranked(quotes):
        if quotes[best].is_excerpt and not quotes[best].weight:
            continue  # of use only beside a rule
        bundle, waiting = {best}, [best]
        while waiting:
            if quotes[at := waiting.pop()].role in (Role.RULE, Role.LIFT):
                if at not in known:
                    known[at] = successors(at)
                waiting += known[at] - bundle
                bundle |= known[at]
        yield bundle


def rules_in(bundle: set[int], quotes: Sequence[Quote]) -> set[int]:
    """The standing rules of a bundle, and the later quotes in it that read as changing one of them."""
    rules = {at for at in bundle if quotes[at].is_certain and quotes[at].role is Role.RULE}
    return rules | {at for rule in rules for at in bundle if at > rule and _may_change(quotes[at], quotes[rule])}


def _may_change(later: Quote, rule: Quote) -> bool:
    if not later.role or rule.text in later.text:
        return False
    terms = terms_of(later.text)
    shared = terms & terms_of(rule.text)
    if later.role is Role.LIFT:
        return bool(shared) or later.is_certain or len(terms) <= _BARE_LIFT_TERMS
    return bool(shared) and len(shared) >= len(terms) / 4


def _is_remark(quote: Quote) -> bool:
    return quote.role is Role.RULE or (len(quote.text) <= _REMARK_CHARS and not quote.text.endswith(("?", "？")))


def terms_of(text: str) -> frozenset[str]:
    """The stems of its words; in Chinese and Japanese, its pairs of characters."""
    return frozenset(map("".join, _TERM.findall(text.lower()))) - _COMMON_TERMS
