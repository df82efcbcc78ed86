"""What code remembers of all covered events. Each checkpoint carries it forward, so none is read twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from backscroll.compaction.checkpoint import ledger, names, user_quotes
from backscroll.history.events import Event, Origin
from backscroll.history.language import language_of


@dataclass(frozen=True)
class Notes:
    quotes: list[user_quotes.Quote] = field(default_factory=list)
    deeds: list[ledger.Deed] = field(default_factory=list)
    names: dict[str, float] = field(default_factory=dict)
    user_messages: int = 0

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        quotes = [user_quotes.Quote(*quote) for quote in fields["quotes"]]
        return cls(quotes, [ledger.Deed(*deed) for deed in fields["deeds"]], fields["names"], fields["user_messages"])

    def after(self, events: Sequence[Event]) -> Self:
        return type(self)(
            user_quotes.collect(self.quotes, events),
            ledger.collect(self.deeds, events),
            names.collect(self.names, events),
            self.user_messages + sum(event.origin is Origin.USER for event in events),
        )

    @property
    def language(self) -> str:
        return language_of(" ".join(quote.text[:200] for quote in self.quotes[-40:]))

    @property
    def user_sample(self) -> str:
        recent = (quote.text[:100] for quote in self.quotes[-3:])
        return max(recent, key=len, default="")
