"""Writing a batch's stubs into its messages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from backscroll.compaction.clearing import LONG_TEXT, Batch, Target
from backscroll.compaction.stub_text import StubWriter
from backscroll.formats.base import Format
from backscroll.formats.encoding import message_hash
from backscroll.formats.slots import Replacements, replaced
from backscroll.history.events import Event, Kind, Part
from backscroll.history.tokens import estimate_content


def stubbed(batch: Batch, format: Format, mask: Callable[[str], str] = str) -> list[Event]:
    """The batch's events, as the view shows them from now on. `mask` hides credentials from the stubs."""
    writer, events = StubWriter(batch, mask), []
    for _, run in groupby(batch.targets, key=lambda target: target.event.seq):
        targets = list(run)
        whole = targets[0].event
        message = replaced(whole.message, _replacements(targets, writer))
        content = format.read(message)
        shown = Event(whole.seq, message, content, estimate_content(content), message_hash(message))
        # One that its format does not let shrink is marked too, so that it is not chosen again.
        events.append(replace(shown if shown.tokens < whole.tokens else whole, is_cleared=True))
    return events


def _replacements(targets: Sequence[Target], writer: StubWriter) -> Replacements:
    results = {(t.part.call_id, t.part.text): t for t in targets if t.part.kind is Kind.RESULT}
    calls = {t.part.call_id: t for t in targets if t.part.kind is Kind.CALL}
    images = {t.part: t for t in targets if t.part.kind is Kind.MEDIA}

    def result(call_id: str, parts: list[Part]) -> str | None:
        target = results.get((call_id, parts[0].text))
        return writer.result(target, len(parts) - 1) if target else None

    def argument(call_id: str, value: str) -> str | None:
        return writer.argument(calls[call_id], value) if call_id in calls and len(value) >= LONG_TEXT else None

    return Replacements(result, argument, lambda part: writer.image(images[part]) if part in images else None)
