"""What code remembers of all covered events. Each checkpoint carries it forward, so none is read twice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from backscroll.compaction.checkpoint import attachments, ledger, names, quote_picking
from backscroll.compaction.checkpoint.attachments import Attachments
from backscroll.compaction.checkpoint.quote_ranks import Quote
from backscroll.history.events import Event, Origin, new_days
from backscroll.history.nodes import Node
from backscroll.history.state_values import WorkingState
from backscroll.history.tokens import language_of
from backscroll.redaction import mask_shapes


@dataclass(frozen=True)
class Notes:
    quotes: list[Quote] = field(default_factory=list)
    deeds: list[ledger.Deed] = field(default_factory=list)
    names: dict[str, float] = field(default_factory=dict)
    user_messages: int = 0
    asked: str = ""  # the end of the agent's last reply, while a question in it waits for its answer
    state: WorkingState = field(default_factory=WorkingState)
    days: list[tuple[int, str]] = field(default_factory=list)  # each seq at which the date changes
    attached: Attachments = field(default_factory=Attachments)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        quotes = [Quote.from_json(quote) for quote in fields["quotes"]]
        deeds = [ledger.Deed(*deed) for deed in fields["deeds"]]
        state = WorkingState.from_json(fields["state"])
        days = [(seq, day) for seq, day in fields["days"]]
        notes = cls(quotes, deeds, fields["names"], fields["user_messages"], fields["asked"], state, days)
        return replace(notes, attached=Attachments.from_json(fields["attached"]))

    def after(self, events: Sequence[Event]) -> Self:
        seen, attached = names.collect(self.names, events), attachments.collect(self.attached, events)
        return replace(self.for_brief_after(events), names=seen, attached=attached)

    def for_brief_after(self, events: Sequence[Event]) -> Self:
        """Without following the names and the attachments, which a brief does not show."""
        quotes, asked = quote_picking.collect(self.quotes, self.asked, events)
        return replace(
            self,
            quotes=quotes,
            deeds=ledger.collect(self.deeds, events),
            user_messages=self.user_messages + sum(event.origin is Origin.USER for event in events),
            asked=asked,
            state=self.state.after(events),
            days=[*self.days, *new_days(events, self.last_day)],
        )

    def with_marks(self, nodes: Iterable[Node]) -> Self:
        """With the rules that the summariser named while it wrote these nodes."""
        marks = [mark for node in nodes for mark in node.marks]
        return replace(self, quotes=quote_picking.marked(self.quotes, marks)) if marks else self

    @property
    def last_day(self) -> str:
        return self.days[-1][1] if self.days else ""

    def date_label(self, seq: int) -> dict[str, str]:
        """For a quote, unless it is of the day that the checkpoint's opening names."""
        day = next((day for first, day in reversed(self.days) if first <= seq), "")
        return {} if day in ("", self.last_day) else {"date": day}

    @property
    def language(self) -> str:
        return language_of(" ".join(quote.text[:200] for quote in self.quotes[-40:]))

    @property
    def user_sample(self) -> str:
        recent = (mask_shapes(quote.text)[:100] for quote in self.quotes[-3:])
        return max(recent, key=len, default="")
