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
    """Of an argument of the API."""
    if time is None:
        return None
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise InvalidInput(f"{name} must be a datetime with a time zone, such as datetime.now(UTC); not {time!r:.60}")
    return time.timestamp()


def parse_bound(text: str, name: str) -> datetime:
    """`since` or `until` as it is typed. With no zone it is local, and a bare date includes all of that day."""
    try:
        time = datetime.fromisoformat(text := text.strip())
        is_date = len(text) <= len("2000-01-01")
        return (time + timedelta(days=is_date and name == "until")).astimezone()
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(f"{name} must be a date or a time, such as 2026-03-14 or 2026-03-14T09:30") from None


def day(seconds: float) -> str:
    """With the weekday, by which "next Friday" can be worked out."""
    local = datetime.fromtimestamp(seconds)
    return f"{local.date().isoformat()} {local.ctime()[:3]}"


def minute(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", "minutes")
