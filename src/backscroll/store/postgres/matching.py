"""How PostgreSQL holds an entry's terms, and the pieces of SQL that find and score the entries with some phrases.

An entry has a text that is exact, and keys that stay within a tsvector's limits and so may find too much.
`prefix` starts the keys of one session. With none, a piece goes over all sessions.
"""

from collections.abc import Sequence

from backscroll.store.index import LEAST_RARITY, Phrase, strength_sql

OWN_KEYS = "term_keys((id >> 32)::text || ':', coalesce(vocabulary, text))"
BARE_KEYS = "term_keys('', coalesce(vocabulary, text))"
_KEY_CHARS = 100  # a key may take 2 kB
_KEY_OVERHEAD = 12  # bytes, for the session's id
_ALL_KEYS_BYTES = 1_000_000  # a tsvector's keys may take 1 MiB
_MANY_TERMS = 2000  # so many keys of the greatest length still fit
_KEYS_ASKED_FOR = 24
_ANY = "*"  # the one key of an entry with too many to list, for which every search asks


def text_of(terms: Sequence[str]) -> str:
    """Each term has a space of its own on both sides, so that one which is repeated is counted each time."""
    return f" {'  '.join(terms)} "


def needle_of(phrase: Phrase) -> str:
    text = text_of(phrase.terms)
    return text[:-1] if phrase.is_prefix else text


def vocabulary_of(terms: Sequence[str]) -> str | None:
    """What to make an entry's keys from. None if its text will do."""
    if len(terms) < _MANY_TERMS and max(map(len, terms)) < _KEY_CHARS:
        return None
    keys = list({term[:_KEY_CHARS]: None for term in dict.fromkeys(terms)})
    size = len("".join(keys).encode(errors="replace")) + _KEY_OVERHEAD * len(keys)
    return text_of(keys if size <= _ALL_KEYS_BYTES else [_ANY])


def searchable(phrases: Sequence[Phrase]) -> list[Phrase]:
    """The phrases without their empty terms, such as a lone accent leaves."""
    return [Phrase(terms, phrase.is_prefix) for phrase in phrases if (terms := tuple(" ".join(phrase.terms).split()))]


def query_of(phrases: Sequence[Phrase], prefix: str) -> str:
    """A tsquery for the entries that may hold all the phrases."""
    keys: list[str] = []
    for terms, is_prefix in phrases:
        keys += (_quoted(prefix, term) for term in terms)
        keys[-1] += ":*" * is_prefix
    longest = sorted(dict.fromkeys(keys), key=len, reverse=True)[:_KEYS_ASKED_FOR]
    return f"{' & '.join(longest)} | {_quoted(prefix, _ANY)}"


def _quoted(prefix: str, term: str) -> str:
    """Quoted, nothing that a user types is query syntax."""
    return "'" + prefix + term[:_KEY_CHARS].replace("\\", "\\\\").replace("'", "''") + "'"


class Values(list[object]):
    def __call__(self, value: object) -> str:
        """Add a value, and return the parameter that stands for it in SQL."""
        self.append(value)
        return f"?{len(self)}"


def _candidates(put: Values, phrases: Sequence[Phrase], prefix: str) -> str:
    """The subquery hides the terms from the planner, so that the plan is the same whatever its statistics say."""
    keys = OWN_KEYS if prefix else BARE_KEYS
    return f"FROM terms WHERE {keys} @@ (SELECT {put(query_of(phrases, prefix))}::tsquery)"


def matches(put: Values, phrases: Sequence[Phrase], prefix: str) -> str:
    """The id and length of each entry that holds all the phrases, and how often it holds each: `count0` and so on."""
    counts = ", ".join(
        f"(octet_length(text) - octet_length(replace(text, {needle}, ''))) / octet_length({needle}) AS count{at}"
        for at, needle in enumerate(put(needle_of(phrase)) for phrase in phrases)
    )
    held = " AND ".join(f"count{at} > 0" for at in range(len(phrases)))
    # OFFSET keeps each count from being worked out twice.
    return f"SELECT * FROM (SELECT id, length, {counts} {_candidates(put, phrases, prefix)} OFFSET 0) t WHERE {held}"


def holders(put: Values, phrase: Phrase, prefix: str) -> str:
    """How many entries hold it. The text is read only where the keys cannot tell."""
    is_settled = "vocabulary IS NULL" if len(phrase.terms) == 1 else "false"
    holds = f"{is_settled} OR strpos(text, {put(needle_of(phrase))}) > 0"
    return f"(SELECT count(*) FILTER (WHERE {holds}) {_candidates(put, [phrase], prefix)})"


def _rarity(holders: str) -> str:
    odds = f"(entries + 1) / ({holders} + 0.5) - 1"  # (entries - holders + 0.5) / (holders + 0.5)
    return f"(SELECT greatest(ln(greatest({odds}, 1)), {LEAST_RARITY}) FROM totals)"


def score(put: Values, phrases: Sequence[Phrase], prefix: str) -> str:
    """BM25 for a row of `matches`, in a query that also has `totals`."""
    strengths = [strength_sql(f"count{at}", "(SELECT average FROM totals)") for at in range(len(phrases))]
    counts = [holders(put, phrase, prefix) for phrase in phrases] if phrases[1:] else ["(SELECT count(*) FROM matches)"]
    return " + ".join(f"{_rarity(count)} * {strength}" for count, strength in zip(counts, strengths, strict=True))
