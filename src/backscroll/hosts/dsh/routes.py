"""A routing plugin's word on which models a session really uses."""

from dataclasses import dataclass
from typing import Any, Self

from backscroll.hosts.dsh.settings import PluginSettings


@dataclass(frozen=True)
class Route:
    snapshot: dict[str, Any]  # as the bridge sent it; it compares this with the route of the moment

    @classmethod
    def of(cls, snapshot: dict[str, Any] | None) -> Self | None:
        return cls(snapshot) if snapshot else None

    @property
    def owner(self) -> int:
        return int(self.snapshot["registration"])

    @property
    def context_model(self) -> str:
        return "{provider}/{model}".format_map(self.snapshot["context"])

    @property
    def max_output_tokens(self) -> int | None:
        return self.snapshot.get("maxOutputTokens")

    def applied_to(self, settings: PluginSettings) -> PluginSettings:
        target = self.snapshot["target"]
        changes = {
            "summary_model": "{provider}/{model}".format_map(target),
            "summary_window": None,
            "reasoning_effort": target.get("reasoningEffort"),
        }
        return settings.for_model(self.context_model).model_copy(update=changes)
