"""The message that shows pins. It stands beside the checkpoint, so that a pin needs no compaction to come or go."""

from collections.abc import Sequence
from typing import NamedTuple

from backscroll.compaction.checkpoint.phrases import Phrases, phrases_for
from backscroll.history.budget import Budget
from backscroll.history.events import Part, Passage
from backscroll.history.fold import one_line
from backscroll.history.quoting import tagged
from backscroll.history.tokens import MESSAGE_TOKENS, estimate, language_of

TAG = "backscroll-pins"
_LEAST_HISTORY = 400  # for a checkpoint and a folded turn, which come before any pin
_NOTICE_TOKENS = 240  # to name the pins that are left out; as much of it as the window allows


class PinText(NamedTuple):
    id: int
    seq: int | None  # None for a note
    passages: tuple[Passage, ...]
    is_live: bool = False  # the view still holds the event itself
    attachments: tuple[Part, ...] = ()

    @property
    def text(self) -> str:
        return "".join(passage.text for passage in self.passages)


class Shown(NamedTuple):
    text: str  # "" if no message is needed
    fitting: tuple[PinText, ...]
    left_out: tuple[PinText, ...]  # in whole, or only their attachments
    attachments: tuple[Part, ...] = ()  # to follow the text, in the order of their labels in it


def room_for(budget: Budget) -> int:
    """Small enough that the pins, a checkpoint and the tail together do not make the next compaction due."""
    return max(0, min(budget.room // 4, (budget.trigger - budget.tail) // 3, budget.room - _LEAST_HISTORY))


def tokens_of(pins: Sequence[PinText]) -> int:
    """What their text takes once compaction has covered all of their events."""
    return MESSAGE_TOKENS + estimate(_framed([], _phrases(pins))) + sum(map(_cost, pins)) if pins else 0


def attachment_tokens(pin: PinText) -> int:
    return sum(estimate(part.text) + part.media.tokens for part in pin.attachments)


def write(pins: Sequence[PinText], budget: Budget | None) -> Shown:
    """Each pin that fits is whole, the oldest first. Attachments get the room that text leaves. The rest are named."""
    say, fitting, left_out = _phrases(pins), [], []
    room = room_for(budget) if budget else tokens_of(pins) + sum(map(attachment_tokens, pins))
    left = room - MESSAGE_TOKENS - estimate(_framed([], say))
    for pin in pins:
        if (cost := _cost(pin)) <= left:
            fitting.append(pin)
            left -= cost
        else:
            left_out.append(pin)
    attached: list[PinText] = []
    for pin in (pin for pin in fitting if pin.attachments):
        if (cost := attachment_tokens(pin)) <= left and (not budget or _leaves_media_room([*attached, pin], budget)):
            attached.append(pin)
            left -= cost
        else:
            left_out.append(pin)
    parts = tuple(part for pin in attached if not pin.is_live for part in pin.attachments)
    lines = [_quoted(pin) for pin in fitting if not pin.is_live]
    if budget and (missing := [pin for pin in left_out if not pin.is_live]):
        spare = min(_NOTICE_TOKENS, budget.room - _LEAST_HISTORY - room)
        lines += _notice(missing, left + spare, say)
    return Shown(_framed(lines, say) if lines else "", tuple(fitting), tuple(left_out), parts)


def write_as_text(pins: Sequence[PinText], room: int) -> str:
    """For a reader that may have lost any event: each pin that fits `room` is whole, and the rest are named."""
    say, lines, left_out = _phrases(pins), [], []
    notice = 0 if tokens_of(pins) <= room else min(_NOTICE_TOKENS, room // 4)
    left = room - notice - estimate(_framed([], say))
    for pin in pins:
        if (cost := _cost(pin)) <= left:
            lines.append(_quoted(pin))
            left -= cost
        else:
            left_out.append(pin)
    lines += _notice(left_out, left + notice, say)
    return _framed(lines, say) if lines else ""


def _leaves_media_room(pins: Sequence[PinText], budget: Budget) -> bool:
    """Whether the conversation still has half of a request's bytes, and at least one image."""
    parts = [part for pin in pins for part in pin.attachments]
    images = sum(part.media.is_image for part in parts)
    return sum(part.size for part in parts) <= budget.media_bytes // 2 and (
        not images or budget.takes_images(images + 1)
    )


def emptied() -> str:
    """For a host that can replace a message, but not remove one."""
    return f"<{TAG}>\n</{TAG}>"


def _notice(pins: Sequence[PinText], room: int, say: Phrases) -> list[str]:
    names = [f'"{one_line(pin.text, 30)}"' if pin.seq is None else f"#{pin.seq}" for pin in pins]
    for count in range(min(len(names), _NOTICE_TOKENS), 0, -1):
        more = f" (+{len(names) - count})" if count < len(names) else ""
        line = tagged("pinned", say.pins_left_out.format(names=", ".join(names[:count]) + more), origin="host")
        if estimate(line) < room:
            return [line]
    return []


def _quoted(pin: PinText) -> str:
    if pin.seq is None:
        return tagged("pinned", pin.text, origin="note")
    return "".join(tagged("pinned", passage.text, seq=pin.seq, origin=passage.origin) for passage in pin.passages)


def _cost(pin: PinText) -> int:
    return estimate(_quoted(pin)) + 1


def _framed(lines: Sequence[str], say: Phrases) -> str:
    return "\n".join([f"<{TAG}>", say.pins, *lines, f"</{TAG}>"])


def _phrases(pins: Sequence[PinText]) -> Phrases:
    return phrases_for(language_of(" ".join(pin.text[:200] for pin in pins)))
