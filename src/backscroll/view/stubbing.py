"""Writing a batch's stubs into its messages, and leaving arguments out of calls."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby

from backscroll.compaction.clearing import LONG_TEXT, Batch, Target
from backscroll.compaction.stub_text import StubWriter
from backscroll.formats.base import Format
from backscroll.formats.encoding import message_hash
from backscroll.formats.wire.slots import Replacements, replaced
from backscroll.history.events import Event, Kind, Message, Part
from backscroll.history.stubs import arguments_in, long_arguments
from backscroll.history.tokens import estimate_content


def stubbed(batch: Batch, format: Format, mask: Callable[[str], str] = str, *, is_quoted: bool = False) -> list[Event]:
    """The batch's events, as the view shows them from now on. `mask` hides credentials from the stubs.

    `is_quoted` says that a changed call will be shown as a quote and not as a call, so that stubs can stand in it.
    """
    writer, shown = StubWriter(batch, mask), {}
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


def _replacements(targets: Sequence[Target], writer: StubWriter, is_quoted: bool) -> Replacements:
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
