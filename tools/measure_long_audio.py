"""Imported under this name by tests/real."""

from tools.benchmark.accuracy import in_clip

__all__ = ["in_clip"]
