"""Text files, normalisers and the tokenizer."""
