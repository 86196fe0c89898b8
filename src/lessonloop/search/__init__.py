"""Finds the lessons for a task."""

from lessonloop.search.embedder import Embedder, MiniLM, embedder_from
from lessonloop.search.recall import Ranking, Recall

__all__ = ["Embedder", "MiniLM", "Ranking", "Recall", "embedder_from"]
