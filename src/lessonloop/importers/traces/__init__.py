"""Reads other agents' logs into one neutral form."""

from lessonloop.importers.traces.detection import FORMATS, traces_in
from lessonloop.importers.traces.files import files_in
from lessonloop.importers.traces.otel import traces_in_otlp
from lessonloop.importers.traces.trace import Skip, Trace

__all__ = ["FORMATS", "Skip", "Trace", "files_in", "traces_in", "traces_in_otlp"]
