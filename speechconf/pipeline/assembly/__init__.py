"""The steps of the `Assembler`: retries, language, word times and seams."""
