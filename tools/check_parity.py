"""Imported under this name by tests/real."""

from tools.benchmark.accuracy import compare_with_transformers as compare

__all__ = ["compare"]
