"""Finds the lessons for a task."""
