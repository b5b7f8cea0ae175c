"""Searches that turn a head's output into tokens, and what turns tokens into timed words."""
