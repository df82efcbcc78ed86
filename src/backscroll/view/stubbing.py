"""Writing a batch's stubs into its messages, and leaving long arguments out of calls."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, groupby

from backscroll.compaction.calls.actions import attempts_of, patched_files
from backscroll.compaction.calls.endings import ending_of
from backscroll.compaction.checkpoint.names import collect, names_in, names_of, own_names
from backscroll.compaction.clearing import LONG_TEXT, Batch, Target
from backscroll.formats.base import Format
from backscroll.formats.encoding import message_hash
from backscroll.formats.wire.slots import Replacements, replaced
from backscroll.history.events import Event, Kind, Message, Part
from backscroll.history.fold import arguments_in, arguments_note, long_arguments, one_line, stub
from backscroll.history.quoting import well_formed
from backscroll.history.tokens import estimate_content

# Names take up to this share of what they stand for, within these bounds in characters.
_NAMES_SHARE, _LEAST_NAME_CHARS, _MOST_NAME_CHARS = 0.12, 100, 900
_RANDOM_NAME = re.compile(r"^tmp[a-z0-9_]{8}$|(?<!\d)(?:\d++[a-z_]++){4}")  # temporary folders and generated ids
_HEAD_CHARS = 60
_SCANNED_CHARS = 60_000


def stubbed(batch: Batch, format: Format, mask: Callable[[str], str] = str, *, is_quoted: bool = False) -> list[Event]:
    """The batch's events, as the view shows them from now on. `mask` hides credentials from the stubs.

    `is_quoted` says that a changed call will be shown as a quote and not as a call, so that stubs can stand in it.
    """
    writer, shown = _StubWriter(batch, mask), {}
    for _, run in groupby(batch.targets, key=lambda target: target.event.seq):
        targets = list(run)
        whole = targets[0].event
        message = replaced(whole.message, _replacements(targets, writer, is_quoted))
        # One that its format does not let shrink is marked too, so that it is not chosen again.
        shown[whole.seq] = message if estimate_content(format.read(message)) < whole.tokens else whole.message
    for target in batch.targets:
        if target.answer and not is_quoted:
            leave_out_arguments(shown, (target.event, target.part, target.answer), LONG_TEXT, writer.arguments)
    return [_cleared(event, shown[event.seq], format) for event in batch.view.live if event.seq in shown]


def leave_out_arguments(
    shown: dict[int, Message],
    step: tuple[Event, Part, Event | None],
    chars: int,
    note_on: Callable[[Mapping[str, str], int], str],
) -> None:
    """Take the arguments of `chars` or more out of a call, and say so at the end of its result, if it has one yet.

    A model would copy a stub or a fold that stood in their place into its next call. A result that has no room for the
    note leaves the call whole. `shown` holds the messages that differ from their events', by seq, and is changed.
    """
    event, call, answer = step
    if not (gone := long_arguments(arguments_in(call.text), chars)):
        return

    def rest(call_id: str, arguments: Message) -> Message | None:
        kept = {name: value for name, value in arguments.items() if name not in gone}
        return kept if call_id == call.call_id and kept != arguments else None

    calling = shown.get(event.seq, event.message)
    if (shorter := replaced(calling, Replacements(arguments=rest))) == calling:
        return
    if answer:
        result, notes = shown.get(answer.seq, answer.message), {call.call_id: note_on(gone, event.seq)}
        if (noted := replaced(result, Replacements(note=notes.get))) == result:
            return
        shown[answer.seq] = noted
    shown[event.seq] = shorter


def _cleared(whole: Event, message: Message, format: Format) -> Event:
    content = format.read(message)
    return Event(whole.seq, message, content, estimate_content(content), message_hash(message), is_cleared=True)


class _StubWriter:
    """Words the stubs of one batch. It lists each name once, and only if the view would lose it otherwise."""

    def __init__(self, batch: Batch, mask: Callable[[str], str]) -> None:
        view, going = batch.view, {id(target.part) for target in batch.targets}
        self._mask = mask
        self._scores = collect({}, view.live)
        self._shown = set(names_in(view.checkpoint.text)) if view.checkpoint else set()
        for part in (part for event in view.live for part in event.parts):
            if id(part) not in going:
                self._shown.update(names_of(part))
            elif part.kind is Kind.CALL:
                self._shown.update(names_of(_without_long_arguments(part)))

    def result(self, target: Target, media: int) -> str:
        assert target.call
        part, text = target.part, self._mask(target.part.text)
        ending = ending_of(target.call, part._replace(text=text))
        status = ending.status.replace("_", " ")
        # An editor that succeeds only repeats the path that its call shows.
        is_plain_edit = ending.status == "done" and {one.action for one in attempts_of(target.call)} == {"changed"}
        details = [
            f"{media} attached {'file' if media == 1 else 'files'}" if media else "",
            f"{status}: {ending.line}" if ending.line and not is_plain_edit else status,
            self._names(own_names(text), text),
        ]
        return well_formed(stub(f"{target.call.tool} result", len(part.text), target.event.seq, details))

    def arguments(self, gone: Mapping[str, str], seq: int) -> str:
        text = "\n".join(map(self._mask, gone.values()))
        files = " ".join(patched_files(text))
        self._shown.update(names_in(files[:_MOST_NAME_CHARS]))
        head = f"files: {one_line(files, _MOST_NAME_CHARS)}" if files else f"began: {one_line(text, _HEAD_CHARS)}"
        details = [head, self._names(names_in(text), text)]
        return arguments_note(gone, seq, details)

    def image(self, target: Target) -> str:
        return well_formed(stub(self._mask(target.part.text), target.part.size, target.event.seq, unit="bytes"))

    def _names(self, names: Iterable[str], text: str) -> str:
        room = min(max(len(text) * _NAMES_SHARE, _LEAST_NAME_CHARS), _MOST_NAME_CHARS)
        text = text[:_SCANNED_CHARS]
        unseen = (name for name in names if name not in self._shown and not _RANDOM_NAME.search(name))
        mentions = Counter({name: text.count(name) for name in unseen})
        ranked = sorted(mentions, key=lambda name: (-mentions[name], -self._scores.get(name, 0)))
        ends = accumulate(len(name) + 1 for name in ranked)
        best = [name for name, end in zip(ranked, ends, strict=True) if end <= room]
        self._shown.update(best)
        return f"names: {' '.join(best)}" if best else ""


def _replacements(targets: Sequence[Target], writer: _StubWriter, is_quoted: bool) -> Replacements:
    results = {(t.part.call_id, t.part.text): t for t in targets if t.part.kind is Kind.RESULT}
    calls = {t.part.call_id: t.event.seq for t in targets if is_quoted and t.part.kind is Kind.CALL}
    images = {t.part: t for t in targets if t.part.kind is Kind.MEDIA}

    def result(call_id: str, parts: list[Part]) -> str | None:
        target = results.get((call_id, parts[0].text))
        return writer.result(target, len(parts) - 1) if target else None

    def arguments(call_id: str, given: Message) -> Message | None:
        long = long_arguments(given, LONG_TEXT) if call_id in calls else {}
        stubs = {name: writer.arguments({name: text}, calls[call_id]) for name, text in long.items()}
        return given | stubs if stubs else None

    return Replacements(
        result, arguments=arguments, image=lambda part: writer.image(images[part]) if part in images else None
    )


def _without_long_arguments(call: Part) -> Part:
    gone = long_arguments(arguments := arguments_in(call.text), LONG_TEXT)
    kept = {name: value for name, value in arguments.items() if name not in gone}
    return call._replace(text=json.dumps(kept, ensure_ascii=False)) if gone else call
