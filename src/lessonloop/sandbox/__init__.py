"""Runs model-written Python against tests, apart from the host."""

from lessonloop.sandbox.runner import Failure, Limits, Report, Sandbox
from lessonloop.sandbox.suite import Suite, read_suite

__all__ = ["Failure", "Limits", "Report", "Sandbox", "Suite", "read_suite"]
