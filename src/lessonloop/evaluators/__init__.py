"""Evaluators that say why."""
