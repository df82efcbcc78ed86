"""Terms as the index on PostgreSQL holds them: a text that is exact, and keys that stay within a tsvector's limits.

Keys may find too much, and never too little. The text decides.
"""

from collections.abc import Sequence

from backscroll.store.index import Phrase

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
    """Without empty terms, such as a lone accent leaves."""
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
