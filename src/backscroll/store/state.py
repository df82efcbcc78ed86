"""The small values that are kept for a session, each with a type."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")


@dataclass(frozen=True)
class StateKey(Generic[T]):
    """A named value of a session, stored as JSON. The name and the shape are part of the database's format."""

    name: str
    type: Any  # of the value
    default: T  # what a session has until another value is put; it is never stored

    def parse(self, stored: Any) -> T:
        return self.default if stored is None else self._adapter.validate_python(stored)

    def dump(self, value: T) -> Any:
        return None if value == self.default else self._adapter.dump_python(value, mode="json")

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.type)


@dataclass(frozen=True)
class Holding:
    """Who is summarising a session, and when it last said so, by its own clock."""

    holder: str | None
    renewed: float


# The keys that several layers share. Any other key lives beside the code that uses it.
REDACT: StateKey[bool | None] = StateKey("redact", bool, None)  # the setting, as it was last given
TOOL_TOKENS = StateKey("tool tokens", int, 0)  # of the tools' definitions in the last request; figures count them
IS_UNREAD = StateKey("unread", bool, False)  # something is still to be worked out from a log that was away
LEASE: StateKey[Holding | None] = StateKey("lease", Holding, None)
