"""The spans of one test, collected by the real OpenTelemetry SDK."""

import functools

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


class Traces(InMemorySpanExporter):
    def span(self, name):
        return trace.get_tracer("application").start_as_current_span(name)

    def named(self, start):
        """In the order in which they ended."""
        return [span for span in self.get_finished_spans() if span.name.startswith(start)]


@functools.cache
def _installed():
    """A process can set its provider only once."""
    provider, exporter = TracerProvider(), Traces()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    return exporter


@pytest.fixture
def traces():
    _installed().clear()
    return _installed()
