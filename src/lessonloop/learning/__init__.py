"""Draws candidate lessons from finished runs."""
