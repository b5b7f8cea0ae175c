"""One trainer, and what feeds, watches and saves it."""
