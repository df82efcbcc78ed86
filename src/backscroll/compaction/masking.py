"""Credentials taken out of all that goes into a summary request or a checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from backscroll.compaction.checkpoint.notes import Notes
from backscroll.compaction.plan import Plan
from backscroll.history.events import Event
from backscroll.history.nodes import Node
from backscroll.redaction import redact


def masked_events(events: Sequence[Event], mask: Callable[[str], str] = redact) -> tuple[Event, ...]:
    """Before anything is folded or split: half a key is no longer recognised."""
    return tuple(
        replace(
            event,
            content=event.content._replace(parts=tuple(part._replace(text=mask(part.text)) for part in event.parts)),
        )
        for event in events
    )


def masked_plan(plan: Plan) -> Plan:
    """The old checkpoint too: a host may have written it, or we, before redaction was on."""
    view = plan.view
    if old := view.checkpoint:
        roots = tuple(replace(root, text=redact(root.text)) for root in old.roots)
        view = replace(view, checkpoint=replace(old, roots=roots, summary=redact(old.summary)))
    return replace(plan, view=view, span=masked_events(plan.span))


def masked_marks(node: Node) -> Node:
    """It may have been written before redaction was on."""
    return replace(node, marks=tuple(mark._replace(sentence=redact(mark.sentence)) for mark in node.marks))


def masked_notes(notes: Notes, mask: Callable[[str], str]) -> Notes:
    return replace(
        notes,
        quotes=[quote._replace(text=mask(quote.text), question=mask(quote.question)) for quote in notes.quotes],
        asked=mask(notes.asked),
        deeds=[deed._replace(subject=mask(deed.subject), outcome=mask(deed.outcome)) for deed in notes.deeds],
        names={name: score for name, score in notes.names.items() if mask(name) == name},
        state=notes.state._replace(values=tuple(value._replace(name=mask(value.name)) for value in notes.state.values)),
    )
