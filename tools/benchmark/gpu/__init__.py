"""Rows for a GPU. They use random weights and synthetic audio, and need no network."""
