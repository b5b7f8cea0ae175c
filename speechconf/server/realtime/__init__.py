"""OpenAI's realtime transcription protocol."""
