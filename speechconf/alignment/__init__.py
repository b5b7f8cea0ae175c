"""Times the words of a known text."""
