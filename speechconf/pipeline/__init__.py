"""From recordings to transcripts: windows, batches and the `Recognizer`. Nothing here imports torch."""
