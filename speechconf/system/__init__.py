"""What is not about speech: safe writes, progress, ranks and threads."""
