"""Times: seconds since the epoch inside, aware datetimes in the API, and local dates for people and models."""

from datetime import UTC, datetime, timedelta
from typing import overload

from backscroll.errors import InvalidInput


@overload
def moment(seconds: float) -> datetime: ...
@overload
def moment(seconds: float | None) -> datetime | None: ...
def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def seconds_of(time: datetime | None, name: str) -> float | None:
    """The seconds since the epoch of an API argument, which `name` names if it has no time zone."""
    if time is None:
        return None
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise InvalidInput(f"{name} must be a datetime with a time zone, such as datetime.now(UTC); not {time!r:.60}")
    return time.timestamp()


def plausible(seconds: float | None) -> float | None:
    """The time, or None for one that some platform could not show, as a damaged log may give."""
    return seconds if seconds is not None and 86_400 <= seconds < 32_000_000_000 else None


def parse_bound(text: str | None, name: str) -> float | None:
    """Parse a typed `since` or `until`. With no zone it is local, and a bare date includes all of that day."""
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text := text.strip())
        is_date = len(text) <= len("2000-01-01")
        return (time + timedelta(days=is_date and name == "until")).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(f"{name} must be a date or a time, such as 2026-03-14 or 2026-03-14T09:30") from None


def day(seconds: float) -> str:
    """The local date with its weekday, by which "next Friday" can be worked out."""
    local = datetime.fromtimestamp(seconds)
    return f"{local.date().isoformat()} {local.ctime()[:3]}"


def minute(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "minutes")
