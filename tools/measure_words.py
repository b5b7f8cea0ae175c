"""Imported under this name by tests/real."""

from tools.benchmark.accuracy import time_errors

__all__ = ["time_errors"]
