"""Sends spans to a collector, as OTLP over HTTP."""

import os
from collections.abc import Iterable, Iterator
from contextvars import Context
from urllib.parse import urlsplit

from lessonloop.clients.telemetry import Telemetry
from lessonloop.core.errors import Fault, SetupError, missing_extra
from lessonloop.core.events import Event

try:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor, SpanExportResult
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
except ImportError as error:
    raise missing_extra("Sending spans", "otel") from error

# A collector that is down holds up the end of a command for about this long.
_SECONDS = 3.0
_OWN_TIMEOUTS = ("OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_EXPORTER_OTLP_TRACES_TIMEOUT")
_AT_ONCE = 256


def batching_provider(endpoint: str) -> TracerProvider:
    return _provider(BatchSpanProcessor(_exporter(endpoint)))


def send_runs(runs: Iterable[Iterable[Event]], endpoint: str, *, content: bool) -> Iterator[int]:
    """Yields each run's number of spans once they are delivered, or raises Fault.

    It does not use the SDK's batching, which drops what does not fit and reports no failure.
    """
    exporter, made = _exporter(endpoint), InMemorySpanExporter()
    telemetry = Telemetry(_provider(SimpleSpanProcessor(made)), content=content)
    try:
        for events in runs:
            for event in events:
                Context().run(telemetry, event)  # a stored run is no part of the caller's current span
            telemetry.close()
            spans = made.get_finished_spans()
            made.clear()
            for start in range(0, len(spans), _AT_ONCE):
                if exporter.export(spans[start : start + _AT_ONCE]) is not SpanExportResult.SUCCESS:
                    raise Fault(f"The collector at {urlsplit(endpoint).netloc} did not take the spans.")
            yield len(spans)
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]


def _provider(processor: SpanProcessor) -> TracerProvider:
    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
        resource = resource.merge(Resource({SERVICE_NAME: "lessonloop"}))
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(processor)
    return provider


def _exporter(endpoint: str) -> OTLPSpanExporter:
    try:
        url = urlsplit(endpoint)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or "@" in url.netloc:
            raise ValueError(url.scheme)
    except ValueError:
        raise SetupError(
            "An OTLP endpoint is a URL such as http://localhost:4318. "
            "Put credentials in OTEL_EXPORTER_OTLP_HEADERS."
        ) from None
    path = url.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    timeout = None if any(map(os.environ.get, _OWN_TIMEOUTS)) else _SECONDS
    return OTLPSpanExporter(url._replace(path=path).geturl(), timeout=timeout)
