"""The images and documents that have left the view. No summariser sees them, so a checkpoint lists them by seq."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from backscroll.compaction.checkpoint.phrases import Phrases
from backscroll.compaction.checkpoint.pins import TAG as PINS_TAG
from backscroll.compaction.checkpoint.section import Item, section
from backscroll.history.events import Event, Kind, Origin, Part
from backscroll.history.fold import arguments_in, one_line
from backscroll.history.quoting import inert

_MOST_KEPT = 40
_MOST_SCREENS = 6  # a tool can be asked for a fresh image, and an old one seldom shows how things stand
_MOST_TOKENS = 500
_LABEL_CHARS = 100
_SUBJECT_KEYS = ("file_path", "path", "filename", "url")


class Listed(NamedTuple):
    """The attachments of one event."""

    seq: int
    description: str
    is_users: bool
    has_document: bool


class Attachments(NamedTuple):
    """The events that are most worth listing, best first, and the number of all that had attachments."""

    listed: tuple[Listed, ...] = ()
    total: int = 0

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Self:
        return cls(tuple(Listed(*one) for one in fields[0]), fields[1])

    def masked(self, mask: Callable[[str], str]) -> Self:
        return self._replace(listed=tuple(one._replace(description=mask(one.description)) for one in self.listed))


def collect(known: Attachments, events: Iterable[Event]) -> Attachments:
    """Add these events' attachments. The user's come first, then documents, and among equals the newest."""
    found = list(_listed(events))
    ranked = sorted([*known.listed, *found], key=lambda one: (not one.is_users, not one.has_document, -one.seq))
    lasting = sum(one.is_users or one.has_document for one in ranked)
    return Attachments(tuple(ranked[: min(_MOST_KEPT, lasting + _MOST_SCREENS)]), known.total + len(found))


def write(attachments: Attachments, room: int, say: Phrases) -> str:
    items = [Item(one.seq, f"#{one.seq} {inert(one.description)}") for one in attachments.listed]
    return section("attachments", say.attachments, items, min(room, _MOST_TOKENS), say, total=attachments.total)


def _listed(events: Iterable[Event]) -> Iterator[Listed]:
    """What recall or a pin showed again is listed only where it first came."""
    calls: dict[str, Part] = {}
    for event in events:
        media: list[tuple[str, Part]] = []
        call = Part(Kind.CALL)
        for origin, part in event.content.attributed():
            if part.kind is Kind.CALL:
                calls[part.call_id] = part
            elif part.kind is Kind.RESULT:
                call = calls.pop(part.call_id, Part(Kind.CALL, tool=part.tool))
            elif part.media.block and not (origin is Origin.TOOL and call.is_recall):
                media.append((_source(call) if origin is Origin.TOOL else origin, part))
            elif part.kind is Kind.REMINDER and part.media.is_text:
                media.append((Origin.USER, part._replace(text=f"{part.media.type} {part.media.name}")))
        if media and not (event.origin is Origin.HOST and event.parts[0].text.startswith(f"<{PINS_TAG}>")):
            has_document = not all(part.media.is_image for _, part in media)
            yield Listed(event.seq, _description(media), media[0][0] is Origin.USER, has_document)


def _source(call: Part) -> str:
    arguments = arguments_in(call.text)
    subject = next((value for key in _SUBJECT_KEYS if isinstance(value := arguments.get(key), str)), "")
    return one_line(f"{call.tool or Origin.TOOL} {subject}", _LABEL_CHARS)


def _description(media: Sequence[tuple[str, Part]]) -> str:
    labels = [f"{one_line(part.text, _LABEL_CHARS)} ({source})" for source, part in media]
    distinct = [label + f" x{labels.count(label)}" * (labels.count(label) > 1) for label in dict.fromkeys(labels)]
    return ", ".join(distinct[:4]) + ", …" * (len(distinct) > 4)
