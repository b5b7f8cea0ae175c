"""The path of a recording: a `Transcription` ties together a `Segmenter`, a `Scheduler` and an `Assembler`."""
