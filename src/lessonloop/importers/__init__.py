"""Reads the files that people bring, and writes the ones that they take away."""

from lessonloop.importers.export import csv_text
from lessonloop.importers.feedback import FeedbackRow, read_feedback
from lessonloop.importers.tasks import read_tasks

__all__ = ["FeedbackRow", "csv_text", "read_feedback", "read_tasks"]
