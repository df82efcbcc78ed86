"""Where a list takes up a session's history, when the app has dropped its oldest messages or summarised them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from backscroll.history.events import Content, Kind, Message
from backscroll.record.reconcile.reconciler import History
from backscroll.record.reconcile.saved_views import content_of
from backscroll.record.record import Record
from backscroll.store.session import SessionStore
from backscroll.store.state import StateKey

_LONGEST_SUMMARY = 2  # messages: some apps keep the request for it too
# A match that is shorter than both may be chance, as "ok" is.
TELLING_MESSAGES, _TELLING_CHARS = 3, 50
OPENING = 1 + _LONGEST_SUMMARY + TELLING_MESSAGES  # how many of a list's messages have their text read
# The last seq that the app's last list left out, and the hashes of that list's lead.
_WINDOW: StateKey[tuple[int, list[str]] | None] = StateKey("window", tuple[int, list[str]], None)
_SUMMARY_OPENINGS = (
    "Here is a summary of the conversation to date",  # LangChain
    "You are in the middle of a conversation that has been summarized",  # deepagents
    "This session is being continued from a previous conversation",  # Claude's agent SDK
)


class Start(NamedTuple):
    """After its first `lead` messages, the list goes on from position `at` of the history."""

    at: int
    lead: int = 0
    is_summary: bool = False  # the lead is new, and stands for all before `at`


class _Match(NamedTuple):
    at: int
    length: int


@dataclass(frozen=True)
class Alignment:
    history: Sequence[bytes]  # hashes
    given: Sequence[bytes]  # likewise
    chars: Sequence[int]  # of each message of the opening
    after_first: int | None  # the position after the opening events for which the first message stands, if it does
    shown_from: int  # where the app's last list took up the history
    last_lead: Sequence[bytes]  # what that list had before it
    marked: Sequence[bool]  # whether each message of the opening says that it is a summary

    def start(self) -> Start | None:
        """None if the list drops nothing: it is the history from its start, edited or not, or another one."""
        lead = len(self.last_lead)
        had_summary = lead > (0 if self.after_first is None else 1)
        if had_summary and self.given[:lead] == self.last_lead:
            match = self._match(lead, 0)
            return Start(match.at if match else self.shown_from, lead)
        return self._trimmed() or self._summarised()

    def _trimmed(self) -> Start | None:
        """The newest messages, alone or after the very first. One message that is missing there is an edit."""
        alone = self._match(0, 0)
        if (floor := self.after_first) is not None and (rest := self._match(1, floor)):
            is_trim = rest.at > floor + 1 and (self.shown_from or self._is_telling(rest, 1))
            if is_trim and not (alone and alone.length > rest.length):
                return Start(rest.at, 1)
        return Start(alone.at) if alone and alone.at else None

    def _summarised(self) -> Start | None:
        """New messages in the place of old ones. They are a summary if they are fewer, and otherwise an edit."""
        first, floor = (0, 0) if self.after_first is None else (1, self.after_first)
        if first == len(self.given) or self.given[first] in self.history:
            return None
        usual, is_marked = max(floor, self.shown_from), self.marked[first]
        for size in range(1, 2 if is_marked else _LONGEST_SUMMARY + 1):
            lead = first + size
            match = self._match(lead, floor, usual + size)
            if is_marked and (at := match.at if match else len(self.history)) > usual:
                return Start(at, lead, is_summary=True)
            if match and match.at - usual <= size:
                return Start(usual, first) if usual > floor else None
            if match and self._is_telling(match, lead):
                return Start(match.at, lead, is_summary=True)
        return None

    def _match(self, lead: int, floor: int, expected: int | None = None) -> _Match | None:
        """The likeliest place, from `floor` on, of the messages after the lead."""
        lengths = match_lengths(self.given[lead:], self.history[floor:])
        matches = [_Match(at, length) for at, length in enumerate(lengths, floor) if length]
        if not matches:
            return None
        expected = max(floor, self.shown_from) if expected is None else expected
        longest = max(matches, key=lambda match: (match.length, match.at == expected, match.at))
        to_the_end = next((match for match in matches if match.at + match.length == len(self.history)), None)
        # Where messages repeat, an app that is known to trim has more likely slid on than gone back.
        if to_the_end and (to_the_end == longest or (self.shown_from and 2 * to_the_end.length >= longest.length)):
            return to_the_end
        is_likely = longest.at in (floor, expected) or (longest.length > 1 and self._is_telling(longest, lead))
        return longest if is_likely else to_the_end

    def _is_telling(self, match: _Match, lead: int) -> bool:
        return match.length >= TELLING_MESSAGES or sum(self.chars[lead : lead + match.length]) >= _TELLING_CHARS


def match_lengths(start: Sequence[bytes], history: Sequence[bytes]) -> list[int]:
    """For each position of the history, how much of `start` is found there. The Z algorithm, which is linear."""
    items = [*start, None, *history]
    lengths = [0] * len(items)
    left = right = 0
    for at in range(1, len(items)):
        length = min(right - at, lengths[at - left]) if at < right else 0
        while at + length < len(items) and items[length] == items[at + length]:
            length += 1
        lengths[at] = length
        if at + length > right:
            left, right = at, at + length
    return lengths[len(start) + 1 :]


def find_start(
    store: SessionStore, history: History, given: Sequence[Message], hashes: Sequence[bytes], after_first: int | None
) -> Start | None:
    """Find where the messages take up the history, if they leave out its start, and remember it for the next list."""
    seqs, window = [seq for seq, _ in history], store.get(_WINDOW)
    last_dropped, last_lead = window if window and window[0] in seqs else (None, [])
    opening = [content_of(store, message) for message in given[:OPENING]]
    start = Alignment(
        history=[hash for _, hash in history],
        given=hashes,
        chars=[len(content.text) for content in opening],
        after_first=after_first,
        shown_from=0 if last_dropped is None else seqs.index(last_dropped) + 1,
        last_lead=[bytes.fromhex(hash) for hash in last_lead],
        marked=[content.text.lstrip().startswith(_SUMMARY_OPENINGS) for content in opening],
    ).start()
    if start and start.is_summary:
        if not all(map(_is_prose, opening[: start.lead])):
            start = None
        elif opening[start.lead - 1].text in store.text(store.event_row(seqs[start.at - 1])):
            start = start._replace(is_summary=False)  # the trim went through a message
    now = (seqs[start.at - 1], [hash.hex() for hash in hashes[: start.lead]]) if start and start.at else None
    if now != window:
        store.put(_WINDOW, now)
    return start


def adopt_lead(record: Record, lead: Sequence[Message], last_seq: int) -> None:
    record.adopt("\n\n".join(content_of(record.store, message).text for message in lead), last_seq)


def _is_prose(content: Content) -> bool:
    return bool(content.text.strip()) and not any(part.kind in (Kind.CALL, Kind.RESULT) for part in content.parts)
