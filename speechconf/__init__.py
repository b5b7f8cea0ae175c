"""A small, fast Conformer speech recognition toolkit."""
