"""Runs, trials and scheduled learning on Temporal. Extra: `temporal`."""

from lessonloop.core.errors import missing_extra

try:
    from lessonloop.worker.client import Workers
except ImportError as error:
    raise missing_extra("Working with Temporal", "temporal") from error

__all__ = ["Workers"]
