"""Pieces of SQL that find the entries holding some phrases, and score them by BM25 as FTS5 does.

`prefix` starts the keys of one session. With none, a piece goes over all sessions.
"""

from collections.abc import Sequence

from backscroll.store.index import Phrase
from backscroll.store.postgres import term_keys

OWN_KEYS = "term_keys((id >> 32)::text || ':', coalesce(vocabulary, text))"
BARE_KEYS = "term_keys('', coalesce(vocabulary, text))"
K1, B = 1.2, 0.75
_LEAST_RARITY = 1e-6  # as in FTS5


class Values(list[object]):
    def __call__(self, value: object) -> str:
        """The parameter that stands for it."""
        self.append(value)
        return f"?{len(self)}"


def _candidates(put: Values, phrases: Sequence[Phrase], prefix: str) -> str:
    """The subquery hides the terms from the planner, so that the plan is the same whatever its statistics say."""
    keys = OWN_KEYS if prefix else BARE_KEYS
    return f"FROM terms WHERE {keys} @@ (SELECT {put(term_keys.query_of(phrases, prefix))}::tsquery)"


def matches(put: Values, phrases: Sequence[Phrase], prefix: str) -> str:
    """The id and length of each entry that holds all the phrases, and how often it holds each: `count0` and so on."""
    counts = ", ".join(
        f"(octet_length(text) - octet_length(replace(text, {needle}, ''))) / octet_length({needle}) AS count{at}"
        for at, needle in enumerate(put(term_keys.needle_of(phrase)) for phrase in phrases)
    )
    held = " AND ".join(f"count{at} > 0" for at in range(len(phrases)))
    # OFFSET keeps each count from being worked out twice.
    return f"SELECT * FROM (SELECT id, length, {counts} {_candidates(put, phrases, prefix)} OFFSET 0) t WHERE {held}"


def holders(put: Values, phrase: Phrase, prefix: str) -> str:
    """How many entries hold it. The text is read only where the keys cannot tell."""
    is_settled = "vocabulary IS NULL" if len(phrase.terms) == 1 else "false"
    holds = f"{is_settled} OR strpos(text, {put(term_keys.needle_of(phrase))}) > 0"
    return f"(SELECT count(*) FILTER (WHERE {holds}) {_candidates(put, [phrase], prefix)})"


def _rarity(holders: str) -> str:
    odds = f"(entries + 1) / ({holders} + 0.5) - 1"  # (entries - holders + 0.5) / (holders + 0.5)
    return f"(SELECT greatest(ln(greatest({odds}, 1)), {_LEAST_RARITY}) FROM totals)"


def _frequency(at: int) -> str:
    usual = f"{K1 * (1 - B)}::float8 + length * (SELECT {K1 * B} / average FROM totals)"
    return f"count{at} * {K1 + 1}::float8 / (count{at} + {usual})"


def score(put: Values, phrases: Sequence[Phrase], prefix: str) -> str:
    """For a row of `matches`, in a query that also has `totals`."""
    counts = [holders(put, phrase, prefix) for phrase in phrases] if phrases[1:] else ["(SELECT count(*) FROM matches)"]
    return " + ".join(f"{_rarity(count)} * {_frequency(at)}" for at, count in enumerate(counts))
