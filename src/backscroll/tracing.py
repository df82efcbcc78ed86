"""OpenTelemetry spans, through the API package alone: they go nowhere until the application installs an SDK.

They hold names, fixed words and numbers. An error gives its code and never its message, which may quote a prompt.
"""

import contextvars
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry import context, trace
from opentelemetry.trace import Link, Span, SpanKind, StatusCode

from backscroll.errors import CompactionError

Attributes = Mapping[str, str | int | float | bool | None]

_tracer = trace.get_tracer("backscroll")
_cause: contextvars.ContextVar[Link | None] = contextvars.ContextVar("backscroll_cause", default=None)


@contextmanager
def traced(name: str, attributes: Attributes, kind: SpanKind = SpanKind.INTERNAL) -> Iterator[Span]:
    cause = None if trace.get_current_span().get_span_context().is_valid else _cause.get()
    with _tracer.start_as_current_span(
        name,
        kind=kind,
        attributes=known(attributes),
        links=[cause] if cause else None,
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield current
        except Exception as error:
            code = error.code.value if isinstance(error, CompactionError) else type(error).__name__
            current.set_attribute("error.type", code)
            current.set_status(StatusCode.ERROR)
            raise
        except BaseException:
            current.set_attribute("backscroll.cancelled", True)
            raise


def known(attributes: Attributes) -> dict[str, str | int | float | bool]:
    return {name: value for name, value in attributes.items() if value is not None}


def job_context(*, is_awaited: bool) -> contextvars.Context:
    """A context with nothing of the caller's but its trace.

    Work that the caller awaits is part of its span. Work that outlives it begins a trace, which links to that span.
    """
    fresh = contextvars.Context()
    if is_awaited:
        fresh.run(context.attach, context.get_current())
    elif (caller := trace.get_current_span().get_span_context()).is_valid:
        fresh.run(_cause.set, Link(caller))
    return fresh
