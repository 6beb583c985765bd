"""A real OpenTelemetry SDK whose spans stay in memory."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from queuecore.otel import Tracing


class Telemetry:
    def __init__(self, **options):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.middleware = [Tracing(self.provider, **options)]
        self.span = self.provider.get_tracer("tests").start_as_current_span

    def spans(self, start):
        return [span for span in self.exporter.get_finished_spans() if span.name.startswith(start)]


def trace_id(span):
    return f"{span.get_span_context().trace_id:032x}"
