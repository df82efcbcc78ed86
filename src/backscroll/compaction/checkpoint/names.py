"""The file names and identifiers most likely to be needed again."""

import re
from collections.abc import Iterable, Mapping, Sequence

from backscroll.compaction.calls.actions import attempts_of
from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.compaction.checkpoint.section import Item, section
from backscroll.history.events import Event, Kind, Origin, Part
from backscroll.history.tokens import estimate

_KEPT = 1500
_MOST_TOKENS = 1300
_FILE_WEIGHT = 6  # a file's name is needed again long after the identifiers that were read in it
_MEMBER_WEIGHT = 0.05  # what only ever follows a dot, such as `strings.ToLower`, is mostly a library's
_HALF_LIFE_EVENTS = 20
_SCANNED_EVENTS = 1600
_MOST_FILES_IN_A_RESULT = 50
_SCANNED_CHARS = 60_000
# Words joined by dots and dashes, as far as their last extension. With none, they are taken whole, and so scanned once.
_TOKEN = re.compile(
    r"[A-Za-z_][A-Za-z0-9_]*+(?:(?:[-.][A-Za-z0-9_]++)*(\.[a-z][a-z0-9]{0,4})\b(?!\()|(?>(?:[-.][A-Za-z0-9_]++)*))"
)
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_UNQUALIFIED = re.compile(r"(?<![\w.])\w++")
_COMPOUND = re.compile(r"[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}|[A-Za-z0-9]_[A-Za-z0-9]")
_FILE = re.compile(
    r"\.(?:py[ix]?|[cm]?[jt]sx?|go|rs|rb|java|kts?|swift|c|h|[ch]pp|cc|cs|php|lua|sh|sql|html?|s?css|vue|md|rst"
    r"|txt|jsonl?|ya?ml|toml|ini|cfg|conf|xml|csv|tsv|log|lock|mod|env|proto|plist|ipynb|pdf|png|jpg|svg|zip|gz|db)$"
)
_VENDORED = re.compile(
    r"(?<![\w.-])(?:node_modules|bower_components|vendor|third_party|site-packages|\.?venv|Pods|dist|__pycache__"
    r"|__generated__|\.next|\.git|target/(?:debug|release))/|\.min\.(?:js|css)\b|\.pb\.go\b|_pb2\.py\b"
    r"|-lock\.(?:json|yaml)\b"
)
_ESCAPE = re.compile(r"\\[nrt]")
_ARGUMENT_NAME = re.compile(r'(?<!\\)"\w+": ?')


def names_in(text: str) -> Iterable[str]:
    for token, extension in dict.fromkeys(match.group(0, 1) for match in _TOKEN.finditer(text[:_SCANNED_CHARS])):
        if extension and _FILE.match(extension):
            if len(token) <= 80:
                yield token
        else:
            yield from (word for word in _WORD.findall(token) if 4 < len(word) <= 60 and _COMPOUND.search(word))


def names_of(part: Part) -> Iterable[str]:
    if part.kind is Kind.CALL:
        return names_in(_ESCAPE.sub(" ", _ARGUMENT_NAME.sub(" ", part.text[:_SCANNED_CHARS])))
    return names_in(part.text)


def collect(earlier: Mapping[str, float], events: Sequence[Event]) -> dict[str, float]:
    """Scores, best first. A mention counts more in a call than in its output, and fades with age."""
    recent = events[-_SCANNED_EVENTS:]
    fade = 0.5 ** (len(recent) / _HALF_LIFE_EVENTS)
    scores = {name: score * fade for name, score in earlier.items()}
    vendored = {part.call_id for event in recent for part in event.parts if _reads_vendored_files(part)}
    for age, event in enumerate(reversed(recent)):
        for part in event.parts:
            if part.kind is Kind.RESULT and part.call_id in vendored:
                continue
            if weight := _weight(part, event) * 0.5 ** (age / _HALF_LIFE_EVENTS):
                unqualified = set(_UNQUALIFIED.findall(_ESCAPE.sub(" ", part.text[:_SCANNED_CHARS])))
                for name in own_names(part.text) if part.kind is Kind.RESULT else names_of(part):
                    worth = _FILE_WEIGHT if "." in name else 1 if name in unqualified else _MEMBER_WEIGHT
                    scores[name] = scores.get(name, 0) + weight * worth
    return dict(sorted(scores.items(), key=lambda item: -item[1])[:_KEPT])


def _reads_vendored_files(part: Part) -> bool:
    if part.kind is not Kind.CALL or not _VENDORED.search(part.text):
        return False
    return all(action == "read" and _VENDORED.search(path) for action, path in attempts_of(part))


def own_names(output: str) -> list[str]:
    """Without the lines about vendored or generated files, or the paths in a listing of a whole tree."""
    text = "\n".join(line for line in output[:_SCANNED_CHARS].split("\n") if not _VENDORED.search(line[:300]))
    found = list(names_in(text))
    if sum("." in name for name in found) <= _MOST_FILES_IN_A_RESULT:
        return found
    return [name for name in names_in(" ".join(word for word in text.split() if "/" not in word)) if "." not in name]


def _weight(part: Part, event: Event) -> float:
    if part.kind is Kind.CHECKPOINT:
        return 1  # all that is left here of another session's work
    if part.is_recall or part.kind in (Kind.REMINDER, Kind.MEDIA) or event.origin is Origin.HOST:
        return 0
    return {Kind.CALL: 4, Kind.TEXT: 3}.get(part.kind, 1)


def write(names: Mapping[str, float], tail: Sequence[Event], written: str, room: int, say: Phrases) -> str:
    """Only those that neither the tail nor the rest of the checkpoint shows, by score for each token that they cost."""
    in_tail = {name for event in tail for part in event.parts for name in names_of(part)}
    unseen = [name for name in names if name not in in_tail and name not in written]
    items = [Item(at, name) for at, name in enumerate(sorted(unseen, key=lambda name: -names[name] / estimate(name)))]
    return section("names", say.names, items, min(room, _MOST_TOKENS), say, joint=" ")
