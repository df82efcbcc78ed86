"""Giving an event's images and documents back, to a program or with a reply of `lcm_recall`."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field

from backscroll.history.media import Media
from backscroll.history.quoting import well_formed
from backscroll.masking import Mask, Reader
from backscroll.recall.expand import expand
from backscroll.store.session import SessionStore

_MOST_RETURNED = 4
_MOST_BYTES = 8_000_000  # as base64; a request may hold only a few times as much
_WINDOW_SHARE = 4  # what took more of the window would soon be compacted again
_ASSUMED_WINDOW = 128_000


@dataclass(frozen=True, kw_only=True)
class Attachment:
    """An image or a document whose bytes an event holds."""

    seq: int
    media_type: str
    name: str  # "" if it was given none
    data: bytes = field(repr=False)

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"

    @property
    def filename(self) -> str:
        """Its name, or else one made from its seq, since OpenAI refuses a file that has none."""
        return self.name or f"event-{self.seq}.{self.media_type.rpartition('/')[2]}"


@dataclass(frozen=True)
class Recalled:
    """A reply of `lcm_recall`, with the attachments of the event that it expands."""

    text: str
    attachments: tuple[Attachment, ...] = ()


def attachments_of(store: SessionStore, seq: int) -> list[Attachment]:
    """All of an event's attachments but links and uploaded files, whose bytes it does not hold."""
    return [_attachment(seq, media) for media in _held(store, seq)]


def with_attachments(
    text: str, store: SessionStore, seq: int, window: int | None, reader: Reader, first: int = 0
) -> Recalled:
    """Add as many of the event's attachments as one reply may carry, and say what has become of the others."""
    held, given = _held(store, seq), list[Attachment]()
    tokens, size = (window or _ASSUMED_WINDOW) // _WINDOW_SHARE, _MOST_BYTES
    able = [one for one in _permitted(held, store, reader) if one.tokens <= tokens and len(one.encoded) <= size]
    for media in able[first : first + _MOST_RETURNED]:
        tokens, size = tokens - media.tokens, size - len(media.encoded)
        if tokens < 0 or size < 0:
            break
        given.append(_attachment(seq, media))
    if missing := len(held) - len(able):
        text += f"\nAttachments that cannot be shown here: {missing} of {len(held)}."
    if (following := first + len(given)) < len(able):
        offset = expand(store, seq=seq, chars=1, reader=reader).total + following
        text += f'\nMore attachments: {{"action":"expand","seq":{seq},"offset":{offset}}}'
    return Recalled(text, tuple(given))


def later_attachments(
    store: SessionStore, seq: int, offset: int, window: int | None, reader: Reader
) -> Recalled | None:
    """The reply for an offset past an event's text, where each attachment counts as one more character."""
    page = expand(store, seq=seq, chars=1, reader=reader)
    if page.seq is None or offset <= page.total:
        return None
    reply = with_attachments(
        f"Attachments of #{page.seq}, continued.", store, page.seq, window, reader, offset - page.total
    )
    return reply if reply.attachments else None


def _held(store: SessionStore, seq: int) -> list[Media]:
    (event,) = store.whole_events([store.event_row(seq)])
    return [part.media for part in event.parts if part.media.block and part.media.data]


def _permitted(held: Sequence[Media], store: SessionStore, reader: Reader) -> Sequence[Media]:
    """Bytes cannot be masked. So another session's reader gets no document whose text would be masked for it."""
    if not reader.is_foreign or Mask(store, reader).quoted is str:
        return held
    return [] if store.is_redacted else [media for media in held if media.is_image]


def _attachment(seq: int, media: Media) -> Attachment:
    media_type = "application/pdf" if media.is_pdf else media.type if "/" in media.type else "application/octet-stream"
    return Attachment(seq=seq, media_type=media_type, name=well_formed(media.name), data=media.data)
